// Package sequencer owns the order of output. It merges the stream, the chunks of a
// backfill, catalog polls and requests into batches of records, each of which is one
// Kafka transaction with the offsets that it leads to.
//
// It has no socket, clock or goroutine, and never blocks. What it must know of a server
// it returns as a Question, and the answer is another input. One goroutine calls a
// Sequencer, which lives for one epoch.
//
// The work is split among small state machines. Each uses only those above it:
//
//	position  where the stream stands, and what is a replay
//	output    the records not yet taken, and where a batch may end
//	polls     the catalog polls, which take effect when the stream reaches them
//	topics    the topics, and encoders the registered schemas
//	tableSet  the state of each table, by the rules of package tables
//	backfill  the progress token, the readers' jobs and their chunks
//	checks    the comparisons of tables with their topics
//	removals  the deletes of rows that tables have left in shared topics
//	changes   from a change in the stream to its records
//	messages  the same for a logical message
//
// Around those two, transactions counts the events, and writes the begin and end records.
package sequencer

import (
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

var (
	// ErrDrained ends a sequencer that has delivered all there was to drain.
	ErrDrained = errors.New("drained")
	// ErrReconnect ends a sequencer that needs a new stream, and is no failure.
	ErrReconnect = errors.New("restarting the stream, since this release of PostgreSQL can miss a table that joins the publication")

	// errLater says that a step has asked a question, and is to be taken again after the answer.
	errLater = errors.New("not yet")
)

// Limits bound a sequencer's memory, in bytes.
type Limits struct {
	// Batch is the output at which input stops, and a transaction is split.
	Batch int
	// Window is what the tracking of changes may take.
	Window int
	// Slice is what a batch takes of the backfill while changes flow. Below the default, the
	// fixed cost of a Kafka transaction slows the backfill more than it speeds the changes.
	Slice int
}

// DefaultLimits keep the process under 200 MB.
var DefaultLimits = Limits{Batch: 8 << 20, Window: 32 << 20, Slice: 3 << 20}

// Options are what a Sequencer starts from.
type Options struct {
	Config *config.Connector
	Store  *offsets.Store
	// State is what is durable. Its Position is not nil.
	State *offsets.State
	// StreamFrom is where the slot stands, at or below the position.
	StreamFrom wal.LSN
	// Poll is the first one.
	Poll   *Poll
	Limits Limits
	// Reconnected says that this process has run an epoch before, and Refused is the halt
	// with which a data topic ended that one, or nil. Its Topic is set.
	Reconnected bool
	Refused     *fault.Halt
	// Drain asks for ErrDrained once the backfill is complete and the stream has
	// passed all that was committed by then.
	Drain bool
	Now   func() time.Time
	Log   hclog.Logger
}

// shared is what all the state machines use.
type shared struct {
	config *config.Connector
	store  *offsets.Store
	log    hclog.Logger
	now    time.Time
	// control is what the operator has paused.
	control   offsets.Control
	pos       position
	out       output
	tally     tally
	questions []Question
}

// Sequencer is the state of one epoch. After each input, the caller looks at Ready,
// Questions, Job, Check and Err.
type Sequencer struct {
	shared
	clock        func() time.Time
	polls        polls
	topics       topics
	encoders     encoders
	tables       tableSet
	backfill     backfill
	checks       checks
	removals     removals
	changes      changes
	messages     messages
	transactions transactions
	requests     []offsets.Request
	ending       ending
	// err is why no more input is taken.
	err error
}

// New returns a sequencer that resumes from the state.
func New(o Options) *Sequencer {
	s := &Sequencer{clock: o.Now, requests: o.State.Requests, ending: ending{drain: o.Drain}}
	s.shared = shared{
		now: o.Now(), config: o.Config, store: o.Store, log: o.Log, control: o.State.Control, out: output{limit: o.Limits.Batch},
		pos: newPosition(*o.State.Position, o.StreamFrom, o.Config.Postgres.Publication),
	}
	s.polls = polls{shared: &s.shared, arrived: s.observe}
	s.topics = newTopics(&s.shared)
	s.encoders = newEncoders(&s.shared)
	s.tables = newTableSet(&s.shared, &s.topics, &s.encoders, o.State, o.Poll, o.StreamFrom)
	if s.tables.reconnected = o.Reconnected; o.Refused != nil {
		s.tables.refuse(o.Refused)
		s.tables.reroute()
	}
	s.backfill = newBackfill(&s.shared, &s.tables, o.State.Token, o.Limits)
	s.checks = checks{shared: &s.shared, tables: &s.tables, drain: o.Drain}
	s.removals = removals{shared: &s.shared, tables: &s.tables, backfill: &s.backfill}
	s.changes = newChanges(&s.shared, &s.polls, &s.tables, &s.backfill)
	s.messages = messages{shared: &s.shared, topics: &s.topics, encoders: &s.encoders}
	s.transactions = newTransactions(&s.shared, &s.encoders)
	if o.State.Halt != nil {
		s.out.put(o.Store.Halt(nil))
	}
	if s.control.Paused {
		s.log.Warn("paused until `pgsource resume`: the slot retains WAL meanwhile")
	}
	if s.control.BackfillPaused {
		s.log.Info("the backfill is paused until `pgsource resume --backfill`")
	}
	s.Observe(o.Poll)
	return s
}

// Err is why the sequencer has stopped, or nil. What is Ready is still to be delivered.
func (s *Sequencer) Err() error { return s.err }

// Stop takes no more input, and drops the output of a transaction that is not whole.
func (s *Sequencer) Stop(err error) {
	if s.err == nil && err != nil {
		s.err, s.questions, s.checks.current = err, nil, nil
		s.out.rollBack()
		s.backfill.dropJobs()
	}
}

// Durable returns the position to confirm to the slot. It is 0 until the stream has
// shown that the stored position is of this server's history.
func (s *Sequencer) Durable() wal.LSN { return s.pos.confirmable() }

// Started reports whether the tables of the first poll have their topics and schemas.
func (s *Sequencer) Started() bool { return s.polls.started }

// NeedsPolls reports whether something waits for the next polls, even if nothing is written.
func (s *Sequencer) NeedsPolls() bool {
	return s.tables.joining() || s.checks.busy() || s.tables.retrying || s.ending.drain && s.polls.latest.unpublished
}

// Accepts reports whether Feed would take a message.
func (s *Sequencer) Accepts() bool {
	held := s.control.Paused || s.backfill.holders > 0
	return s.err == nil && s.polls.started && !s.changes.waiting && !s.out.full() && (s.pos.open || !held)
}

// Feed takes messages for as long as it Accepts them, and returns the rest, to be fed again.
func (s *Sequencer) Feed(input []wal.Message) []wal.Message {
	s.now = s.clock()
	for len(input) > 0 && s.Accepts() {
		between, err := s.take(input)
		if errors.Is(err, errLater) {
			s.changes.waiting = true
			s.Stop(s.settle())
			break
		}
		if err == nil && between {
			err = s.settle()
		}
		s.Stop(err)
		input = input[1:]
	}
	if len(input) == 0 {
		return nil
	}
	return input
}

// Ready reports whether there is a batch to take.
func (s *Sequencer) Ready() bool { return s.out.marked.set || s.err == nil && s.out.full() }

// Take returns the output up to the last end of a transaction. It splits one only
// if that alone fills a batch. Batches must be committed in order.
func (s *Sequencer) Take() Batch {
	if s.err == nil && s.out.full() && s.out.marked.records == 0 {
		s.tables.mark()
	}
	batch := s.out.take()
	batch.Sliced = s.backfill.pace.taken()
	batch.Records = append(batch.Records, s.store.Position(batch.Position))
	s.step(func() error { return nil }) // there is room again
	return batch
}

// Acked says that Kafka has committed a batch, and sets Limits.Batch.
func (s *Sequencer) Acked(b Batch, limit int) {
	s.pos.durable, s.out.limit, s.out.acked = b.Position, limit, s.out.acked+1
	for _, chunk := range b.chunks {
		chunk.count(-1)
	}
	if b.completes {
		s.log.Info("backfill complete")
	}
	s.step(func() error { return nil })
}

// step takes one input, and then does all that it has made possible.
func (s *Sequencer) step(input func() error) {
	if s.err != nil {
		return
	}
	s.now = s.clock()
	if s.Stop(input()); s.err == nil {
		s.Stop(s.settle())
	}
}

// settle does what was waiting for an answer, for the end of a transaction, or for the
// stream to reach a position.
func (s *Sequencer) settle() error {
	if err := s.reviewUrgent(); err != nil || !s.polls.started {
		return err
	}
	between := !s.pos.open
	if between {
		if err := s.applyPolls(); err != nil {
			return err
		}
	}
	// A request does not wait for a change that waits. That may split a transaction.
	serving := between || s.changes.waiting && len(s.requests) > 0
	if serving {
		if err := s.serveRequests(); err != nil {
			return err
		}
	}
	onlyBackfill := s.out.extent() == s.backfill.pace.gathered
	if between {
		if err := s.backfill.emitChunks(); err != nil {
			return err
		}
		if err := s.removals.steer(); err != nil {
			return err
		}
	}
	if s.checks.steer(len(s.polls.queue) == 0); len(s.tables.wanted) > 0 {
		if err := s.backfill.follow(); err != nil {
			return err
		}
	}
	if err := s.backfill.startJobs(); err != nil {
		return err
	}
	s.tables.endOldRows()
	if serving && (s.out.unmarked() || len(s.tables.unsaved) > 0) {
		s.tables.mark()
	}
	if onlyBackfill {
		s.backfill.pace.gathered = s.out.extent()
	}
	if !between {
		return nil
	}
	return s.checkEnd()
}
