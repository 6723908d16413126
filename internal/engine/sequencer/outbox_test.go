package sequencer

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/ask"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// outboxRig has table a as an outbox, whose body names the topic and whose id is the payload.
type outboxRig struct{ *rig }

func newOutboxRig(t *testing.T, backfill bool) outboxRig {
	r := newRig(t)
	r.options.Config.Overrides = map[config.TableName]config.Table{
		nameOf(tableA): {Outbox: &config.Outbox{Topic: "{body}", Payload: "id", MaxTopics: 2}, SkipBackfill: !backfill},
	}
	return outboxRig{r}
}

func eventRow(id int, topic string) row.Packed {
	return row.Pack(nil, [][]byte{[]byte(strconv.Itoa(id)), []byte(topic)})
}

func event(id int, topic string) wal.Message {
	return wal.Message{Kind: wal.Insert, Table: tableA, New: eventRow(id, topic)}
}

// stream feeds a transaction, and returns what is then committed.
func (r outboxRig) stream(changes ...wal.Message) string {
	for input := r.transaction(changes...); input != nil && r.Err() == nil; r.answerAll() {
		input = r.Feed(input)
	}
	return r.events()
}

// read delivers a chunk of rows, each for a topic by its id.
func (r outboxRig) read(last bool, ids ...int) string {
	chunk := r.chunk(ids...)
	for i, id := range ids {
		chunk.Rows[i] = eventRow(id, fmt.Sprint("t", id%2))
	}
	chunk.Last = last
	r.deliver(chunk)
	r.answerAll()
	return r.events()
}

// events commits all that is ready, and returns each record as topic:value. A notice
// stands for itself and for the copy of its event.
func (r outboxRig) events() string {
	var all []string
	for r.Ready() {
		batch := r.Take()
		for _, record := range batch.Records {
			if r.ledger.Add(record); record.Topic == "c.errors" {
				all = append(all, "notice")
			} else if record.Topic != "offsets" && record.Topic != "c.undelivered" {
				all = append(all, record.Topic+":"+string(record.Value))
			}
		}
		r.Acked(batch, r.options.Limits.Batch)
	}
	return strings.Join(all, " ")
}

func TestOutboxBackfillRepeatsNoStreamedEvent(t *testing.T) {
	r := newOutboxRig(t, true)
	r.start()
	var many []wal.Message // more than a page
	for id := 100; id < 200; id++ {
		many = append(many, event(id, "t0"))
	}
	r.stream(many...)
	equal(t, "streamed", r.stream(event(3, "t1"), partialUpdate(2), wal.Message{Kind: wal.Truncate, Tables: []uint32{tableA}}), "t1:3")
	equal(t, "the first chunk", r.read(false, 1, 2, 3), "t1:1 t0:2")

	r.start()
	equal(t, "where it resumes", fmt.Sprint(r.task().After), "[3]")
	r.request(offsets.Prune, tableA)
	equal(t, "streamed after a restart", r.stream(event(6, "t0")), "t0:6")
	r.start()
	equal(t, "the last chunk", r.read(true, 4, 5, 6, 100, 199, 200), "t0:4 t1:5 t0:200")
	equal(t, "stored pages", len(r.ledger.State().Streamed), 0)
	equal(t, "report", r.report(tableA), "")

	r.request(offsets.Backfill, tableA)
	r.defs[0].Leaves[0].File, r.defs[0].Columns[1].Version = 9, 9
	r.tick()
	equal(t, "entries after a request and a rewrite", r.remaining(), "")
}

func TestOutboxBackfillWaitsForItsTopics(t *testing.T) {
	r := newOutboxRig(t, true)
	r.options.Config.Isolate = true
	r.start()
	equal(t, "streamed", r.stream(event(9, "t1"), event(10, "no name")), "t1:9 notice")
	chunk := r.chunk(1, 2, 3)
	chunk.Last = true
	chunk.Rows = []row.Packed{eventRow(1, "t1"), eventRow(2, "t0"), eventRow(3, "t1")}
	r.deliver(chunk)
	q := asked[*ask.ProvideTopics](r.rig)
	equal(t, "before the answer", r.events(), "t1:1")
	equal(t, "streamed meanwhile", r.stream(event(11, "t1")), "t1:11")
	r.answer(q)
	equal(t, "after it", r.events(), "t0:2 t1:3")
	equal(t, "events that the backfill has not made up for", r.stored(tableA).Count(health.RowLeftOut), 1)
}

func TestOutboxBackfillStopsRatherThanRepeat(t *testing.T) {
	for name, disturb := range map[string]func(outboxRig){
		"too many events": func(r outboxRig) {
			const limit = 500_000
			hashes := make([]byte, limit*offsets.RowHashSize)
			for i := range limit {
				binary.BigEndian.PutUint64(hashes[i*offsets.RowHashSize:], uint64(i))
			}
			r.ledger.Add(r.options.Store.Streamed(0, hashes))
			r.start()
			equal(t, "the event that is one too many", r.stream(event(8, "t0")), "t0:8")
		},
		"another order of the key": func(r outboxRig) { r.defs[0].Keys[0][0].Descending = true },
		"a cancel":                 func(r outboxRig) { r.request(offsets.Cancel, tableA) },
	} {
		r := newOutboxRig(t, true)
		r.start()
		r.stream(event(7, "t1"))
		r.read(false, 1)
		disturb(r)
		r.tick()
		equal(t, name+": entries", r.remaining(), "")
		equal(t, name+": report", r.report(tableA), health.OldRowsMissed)
		equal(t, name+": stored pages", len(r.ledger.State().Streamed), 0)
		r.request(offsets.Cancel, tableA)
		r.commit()
		equal(t, name+": cleared", r.report(tableA), "")
	}
}

func TestOutboxTopicsAreLimitedAcrossRestarts(t *testing.T) {
	r := newOutboxRig(t, false)
	r.options.Config.Isolate = true
	r.defs = append(r.defs, define(tableB))
	r.copied()
	equal(t, "first", r.stream(event(1, "offsets"), event(2, "c_public.b"), event(3, "c.errors"), event(4, "_schemas"), event(5, "c.public.c"), event(6, "c.public_c")),
		"notice notice notice notice c.public.c:5 notice")
	r.start()
	equal(t, "after a restart", r.stream(event(7, "y"), event(8, "z"), event(9, "c.public.c")), "y:7 notice c.public.c:9")

	r.defs = append(r.defs, define(tableB+1))
	r.tick()
	equal(t, "a table that comes later to the topic", r.stored(tableB+1).Flow.Problem.Reason, fault.TopicInvalid)
}

func TestTopicOfAnEventThatIsLeftOutCounts(t *testing.T) {
	r := newOutboxRig(t, false)
	r.options.Config.Isolate = true
	// The event has the id five times, and is too large. Its copy has it twice.
	r.options.Config.Overrides[nameOf(tableA)].Outbox.Headers = map[string]string{"a": "id", "b": "id", "c": "id", "d": "id"}
	r.copied()
	id := strings.Repeat("1", rigMaxBytes/5)
	large := wal.Message{Kind: wal.Insert, Table: tableA, New: row.Pack(nil, [][]byte{[]byte(id), []byte("x")})}
	equal(t, "too large", r.stream(large), "notice")
	r.start()
	equal(t, "after a restart", r.stream(event(1, "y"), event(2, "z")), "y:1 notice")
}

func TestOutboxThatCannotBeDelivered(t *testing.T) {
	for _, isolate := range []bool{false, true} {
		r := newOutboxRig(t, true)
		r.options.Config.Isolate = isolate
		r.copied()
		r.defs[0].Columns = r.defs[0].Columns[:1]
		r.tick()
		equal(t, "halt", fault.Is(r.Err(), fault.TableUnsupported), true) // although no entry of `tables` names it
	}
}

func TestEventOfAnOutboxThatIsRefusedHalts(t *testing.T) {
	r := newOutboxRig(t, false)
	r.options.Config.Isolate = true
	r.defs[0].Columns = r.defs[0].Columns[:1]
	r.copied()
	equal(t, "delivered", r.stream(event(1, "t")), "")
	equal(t, "halt", fault.Is(r.Err(), fault.TableUnsupported), true)
}

func TestRenamedOutboxIsNotBackfilledAgain(t *testing.T) {
	r := newOutboxRig(t, true)
	overrides := r.options.Config.Overrides
	overrides[nameOf(tableB)] = overrides[nameOf(tableA)]
	r.copied()
	r.defs[0].Name = nameOf(tableB)
	r.tick()
	equal(t, "delivered", r.stored(tableB).Idle(), false)
	equal(t, "backfilled", r.remaining(), "")
}

func TestOutboxOutlivesTheFailureOfItsBackfill(t *testing.T) {
	r := newOutboxRig(t, true)
	r.options.Config.Isolate = true
	r.start()
	r.TaskFailed(r.task(), unreadable)
	equal(t, "streamed", r.stream(event(1, "t1")), "t1:1")
	equal(t, "failure", r.summary(tableA).Failing.Failure.Reason, unreadable.Reason)
	r.wait(job.Backoff(0))
	equal(t, "the next try", r.read(true, 1, 2), "t0:2")
	equal(t, "report", r.report(tableA), "")
}

func TestOutboxThatIsRefusedAtFirstReportsWhatItMissed(t *testing.T) {
	r := newOutboxRig(t, false)
	r.options.Config.Isolate = true
	whole := r.defs[0]
	whole.Unreadable = unreadable // an outbox needs no grant
	r.defs[0].Columns = whole.Columns[:1]
	r.copied()
	equal(t, "until it has an event", r.Err(), nil)
	r.defs[0] = whole
	r.lsn += 100
	r.Observe(r.poll()) // which the stream has yet to reach
	equal(t, "delivered at once", r.roster.Named(nameOf(tableA)).Stored().Idle(), false)
	r.tick()
	equal(t, "report", r.report(tableA), health.EventsMissed)
}

func TestOutboxIsNotRefusedForTheFormOfOtherKeys(t *testing.T) {
	r := newOutboxRig(t, false)
	r.options.Config.Records.Debezium, r.options.Config.Records.BareKey = true, true
	r.defs[0].Keys[0] = append(r.defs[0].Keys[0], catalog.KeyColumn{Name: "body", Type: textOID})
	r.start()
	equal(t, "streamed", r.stream(event(1, "t")), "t:1")
}

func TestCompactedTopicForMessagesHalts(t *testing.T) {
	r := newRig(t)
	r.options.Config.Messages = &config.Messages{Prefixes: []string{"audit"}, Topic: "messages"}
	q := asked[*ask.ProvideTopics](r.open())
	q.Topics = map[string]ask.Provided{}
	for _, spec := range q.Specs {
		q.Topics[spec.Name] = ask.Provided{Topic: kafka.Topic{Name: spec.Name, ID: "id", Partitions: 1, Compacted: true}}
	}
	r.Answer(q, nil)
	equal(t, "halt", fault.Is(r.Err(), fault.TopicInvalid), true)
}
