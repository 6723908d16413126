package simulation

import (
	"errors"
	"slices"
	"strconv"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/ask"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// errOutage is a failure that is no halt.
var errOutage = errors.New("the connection was lost")

// errand is a question on its way, or with no question a poll by timer. Any steps may
// come between the asking, the reading and the answer.
type errand struct {
	question ask.Question
	poll     *ask.Poll
	done     bool
	err      error
}

// serve takes one errand a step further.
func (w *world) serve() {
	w.collect()
	if len(w.errands) == 0 {
		return
	}
	at := w.rand.IntN(len(w.errands))
	e := w.errands[at]
	if !e.done {
		w.carryOut(e)
		return
	}
	if w.errands = slices.Delete(w.errands, at, at+1); at > 0 {
		w.seen["an answer overtook another"]++
	}
	w.handIn(e)
}

// collect takes the sequencer's new questions. Unless answers are late, it hands in
// each that can be had now.
func (w *world) collect() {
	for _, q := range w.seq.Questions() {
		w.errands = append(w.errands, &errand{question: q})
	}
	if w.late {
		return
	}
	w.errands = slices.DeleteFunc(w.errands, func(e *errand) bool {
		if w.carryOut(e); e.done {
			w.handIn(e)
		}
		return e.done
	})
}

// pollByTimer starts a poll, unless one is on its way.
func (w *world) pollByTimer() {
	if !slices.ContainsFunc(w.errands, func(e *errand) bool { return e.question == nil }) {
		w.errands = append(w.errands, new(errand))
	}
	w.collect()
}

// failQuestion has an answer fail, which ends the epoch.
func (w *world) failQuestion() {
	if at := slices.IndexFunc(w.errands, func(e *errand) bool { return e.question != nil }); at >= 0 {
		w.errands[at].done, w.errands[at].err = true, errOutage
	}
}

func (w *world) handIn(e *errand) {
	if e.poll != nil && e.poll.Serial < w.serial {
		w.seen["a poll came after a later one was made"]++
	}
	if e.question == nil {
		w.seq.Observe(e.poll)
	} else {
		w.seq.Answer(e.question, e.err)
	}
}

func (w *world) carryOut(e *errand) {
	switch q := e.question.(type) {
	case nil:
		e.poll = w.poll()
	case *ask.PollCatalog:
		if q.XID != 0 && !w.config.Postgres.Standby && !w.server.snapshot().Sees(q.XID) {
			w.seen["a poll waited for its transaction"]++
			return
		}
		e.poll = w.poll()
		q.Poll = e.poll
	case *ask.ProvideTopics:
		q.Topics = map[string]ask.Provided{}
		for _, spec := range q.Specs {
			topic := kafka.Topic{Name: spec.Name, ID: spec.Name, Partitions: partitions, Compacted: spec.Name == topics[keyed]}
			if w.widened && w.ledger.State().Topics[spec.Name].Partitions > 0 {
				w.seen["partitions were added"]++
				topic.Partitions++
			}
			if w.poisoned {
				topic.MaxBytes = maxRecordBytes
			}
			q.Topics[spec.Name] = ask.Provided{Topic: topic}
		}
	case *ask.TakeWatermark:
		q.LSN = max(w.source().inserted, w.pollPosition())
	case *ask.FillValues:
		q.Filled, e.err = w.fill(q.Fill)
	default:
		e.err = errors.New("the model has no answer to a question")
	}
	e.done = true
}

func (w *world) pollPosition() wal.LSN {
	if w.config.Postgres.Standby {
		return w.standby.high()
	}
	return w.server.flushed
}

func (w *world) poll() *ask.Poll {
	s := w.source()
	w.serial++
	found := &catalog.Catalog{
		At: w.pollPosition(), Version: 180000, Names: map[uint32]config.TableName{}, Types: types,
		Publication: &wal.Publication{Complete: true, ViaRoot: true, AllTables: s.schemas[keyed].implicit},
	}
	for _, table := range []uint32{keyless, keyed} {
		if table == keyless && w.dropped {
			continue
		}
		found.Names[s.schemas[table].oid], found.Tables = names[table], append(found.Tables, s.schemas[table].definition())
		now := s.schemas[table]
		if at := now.index(excluded); at >= 0 && now.columns[at].holds != holdsSecret && w.ledger.State().Tables[names[table]].Catalog.OID != now.oid {
			w.unprotected[strconv.Itoa(int(now.oid))] = true
		}
	}
	return &ask.Poll{Serial: w.serial, Horizon: s.snapshot(), Catalog: found}
}

// writerOf returns a row's xmin. A third of the transactions write under a savepoint, whose
// id the stream never shows.
func (s *server) writerOf(found tuple) uint32 {
	for _, t := range s.log {
		if t.xid%3 != 0 && slices.ContainsFunc(t.writes, func(w write) bool { return w.version == found.Version }) {
			return uint32(t.xid)
		}
	}
	return 2
}

func (w *world) fill(fill snapshot.Fill) (filled snapshot.Filled, err error) {
	s, table := w.source(), tableOf(fill.Table.Name)
	now, schema := s.snapshot(), s.schemas[table]
	switch {
	case !now.SeesCommit(fill.XIDs[0], fill.Commits[0]):
		return filled, nil
	case !s.readable(table) && w.config.Isolate && w.rand.IntN(2) == 0:
		w.seen["a fill gave up on a lock"]++
		return snapshot.Filled{Locked: true}, nil
	case !s.readable(table):
		w.seen["a fill met a lock"]++
		return filled, nil
	case schema.shape() != fill.Table.Shape:
		w.seen["a fill met DDL"]++
		return filled, snapshot.ErrStale
	}
	for i, key := range fill.Keys[:1+w.rand.IntN(len(fill.Keys))] {
		if !now.SeesCommit(fill.XIDs[i], fill.Commits[i]) {
			break
		}
		var values row.Tuple
		var writer uint32
		if found, ok := s.visible[table][idOf(string(key[0]))]; ok {
			writer = w.server.writerOf(found)
			for _, name := range fill.Columns {
				v := row.Value{Kind: row.Text, Text: schema.columns[schema.index(name)].value(found)}
				if v.Text == nil {
					v.Kind = row.Null
				}
				values = append(values, v)
			}
		}
		filled.Rows, filled.Writers = append(filled.Rows, values), append(filled.Writers, writer)
	}
	s.flush()
	filled.Seen = w.pollPosition()
	return filled, nil
}
