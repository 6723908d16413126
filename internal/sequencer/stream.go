package sequencer

import (
	"context"
	"errors"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// errLater says that a message cannot be handled yet, and is to be fed again.
var errLater = errors.New("not yet")

// stream is where the replication stream stands. It starts at the slot, which may
// be behind the stored position, so it first replays what is delivered already.
type stream struct {
	// passed is how far the server has sent every transaction.
	passed wal.LSN
	// resume is the stored position.
	resume offsets.Position
	// audited says that the replay must agree with resume.Last, and owed that it has
	// yet to bring that transaction. A restored backup can have the same system,
	// timeline and slot, but other transactions.
	audited, owed bool

	// The open transaction, and the count of its changes so far.
	open    bool
	commit  offsets.Commit
	xid     uint32
	changes uint64

	relations map[uint32]*relation
	// Scratch for the change being emitted, and for one further ahead.
	current, ahead change
	fills          fills
}

func newStream(resume offsets.Position, from wal.LSN, publication string) stream {
	audited := resume.Publication == publication
	return stream{resume: resume, audited: audited, owed: audited && from <= resume.Last.LSN, relations: map[uint32]*relation{}}
}

func (s *stream) resumed() bool { return s.passed >= s.resume.LSN && !s.owed }

// Accepts reports whether Feed would take a message.
func (s *Sequencer) Accepts() bool {
	held := s.control.Paused || s.backfill.holding
	return s.err == nil && !s.full() && (s.stream.open || !held)
}

// Feed takes messages for as long as it Accepts them and need not wait, and returns
// the rest, to be fed again.
func (s *Sequencer) Feed(ctx context.Context, input []wal.Message) []wal.Message {
	s.now = s.Now()
	for len(input) > 0 && s.Accepts() {
		err := s.handle(ctx, input)
		if errors.Is(err, errLater) {
			break
		}
		s.Stop(err)
		input = input[1:]
	}
	if len(input) == 0 {
		s.stream.fills.clear()
		return nil
	}
	return input
}

// handle takes the first message. The others are there to look ahead in.
func (s *Sequencer) handle(ctx context.Context, input []wal.Message) error {
	m, stream := &input[0], &s.stream
	switch m.Kind {
	case wal.Begin:
		stream.open, stream.commit, stream.xid, stream.changes = true, offsets.Commit{LSN: m.LSN, Time: m.Time}, m.XID, 0
		if last := stream.resume.Last; m.LSN == last.LSN && m.Time.Equal(last.Time) {
			stream.owed = false
		}
		return stream.audit(m.LSN + 1)
	case wal.Commit:
		stream.open = false
		return s.pass(ctx, m.LSN)
	case wal.Keepalive:
		if !stream.open {
			return s.pass(ctx, m.LSN)
		}
	case wal.Describe:
		stream.relations[m.Relation.OID] = &relation{Relation: m.Relation}
	case wal.Insert, wal.Update, wal.Delete, wal.Truncate:
		return s.count(ctx, input)
	case wal.Ignored:
	}
	return nil
}

// audit halts if the stream has come to lsn without the last delivered transaction.
func (s *stream) audit(lsn wal.LSN) error {
	if s.owed && lsn > s.resume.Last.LSN {
		return offsets.SourceChanged("the server's WAL lacks the transaction that was delivered from %s: it may be a restored backup", s.resume.Last.LSN)
	}
	return nil
}

// pass notes that every transaction which commits below lsn has come.
func (s *Sequencer) pass(ctx context.Context, lsn wal.LSN) error {
	if err := s.stream.audit(lsn); err != nil {
		return err
	}
	s.stream.passed = max(s.stream.passed, lsn)
	if lsn > s.at.LSN {
		s.at.LSN, s.at.Changes = lsn, 0
	}
	return s.settle(ctx)
}

// count skips a change that is delivered already, and emits any other.
func (s *Sequencer) count(ctx context.Context, input []wal.Message) (err error) {
	stream := &s.stream
	commit, seq := stream.commit.LSN, stream.changes+1
	switch {
	case !stream.open:
		return errProtocol("a change outside a transaction")
	case stream.audited && stream.resume.Last.LSN < commit && commit < stream.resume.LSN:
		return offsets.SourceChanged("the server's WAL has a transaction at %s that was not there before: it may be a restored backup", commit)
	case commit < s.at.LSN || commit == s.at.LSN && seq <= s.at.Changes:
		stream.changes = seq
		return nil
	case input[0].Kind == wal.Truncate:
		err = s.truncate(ctx, &input[0])
	default:
		err = s.change(ctx, input)
	}
	if err == nil {
		stream.changes = seq
		s.at.LSN, s.at.Changes, s.at.Last = commit, seq, stream.commit
	}
	return err
}

func errProtocol(what string) error {
	return fault.New(fault.StreamFailed, "the server sent %s", what).Fix("restart pgsource; if this repeats, report it as a bug")
}
