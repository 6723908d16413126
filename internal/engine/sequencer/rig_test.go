package sequencer

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// The OIDs of the tables a and b, and of the types of their columns, id and body.
const (
	tableA, tableB   uint32 = 1, 2
	int4OID, textOID uint32 = 23, 25
)

// rigMaxBytes is the largest record that a topic takes.
const rigMaxBytes = 2000

var rigTypes = map[uint32]*sqltype.Type{
	int4OID: {OID: int4OID, Schema: "pg_catalog", Name: "int4"}, textOID: {OID: textOID, Schema: "pg_catalog", Name: "text"},
}

func nameOf(oid uint32) config.TableName {
	return config.TableName{Schema: "public", Table: string('a' + rune(oid-1))}
}

func define(oid uint32) catalog.Table {
	return catalog.Table{
		OID: oid, Name: nameOf(oid), Membership: "1", Leaves: []catalog.Leaf{{OID: oid, File: oid}}, Keys: []catalog.Key{{{Name: "id", Type: int4OID}}},
		Attributes: []catalog.Attribute{{Name: "id", Published: true}, {Name: "body", Published: true}},
		Columns: []catalog.Column{
			{Number: 1, Column: sqltype.Column{Name: "id", Type: rigTypes[int4OID], Modifier: -1}},
			{Number: 2, Column: sqltype.Column{Name: "body", Type: rigTypes[textOID], Modifier: -1}},
		},
	}
}

// rig plays the servers for one sequencer at a time. Nothing happens unless a test says so.
type rig struct {
	*Sequencer
	t       *testing.T
	options Options
	ledger  *offsets.Ledger

	// defs, version and writing go into the next poll.
	defs    []catalog.Table
	version int
	writing map[uint32][]string
	serial  uint64
	// lsn is the end of the WAL. A transaction takes 10 bytes, and its xid is its position.
	lsn  wal.LSN
	time time.Time
}

// newRig has table a, and no sequencer yet.
func newRig(t *testing.T) *rig {
	store, err := offsets.NewStore(config.Kafka{OffsetsTopic: "offsets"}, "c")
	if err != nil {
		t.Fatal(err)
	}
	return &rig{t: t, ledger: store.NewLedger(), defs: []catalog.Table{define(tableA)}, version: 180000, lsn: 100, time: time.Unix(1, 0), options: Options{
		Store: store, Limits: DefaultLimits, Log: hclog.NewNullLogger(),
		Config: &config.Connector{
			Name: "c", Postgres: config.Postgres{Publication: "p"}, Topics: config.Topics{Prefix: "c"},
			Backfill: config.Backfill{ChunkRows: 10, MaxPendingChunks: 2},
			Records:  config.Records{Toast: config.ToastFill, Truncate: config.TruncateEmit},
		},
	}}
}

// open begins an epoch from what is durable.
func (r *rig) open() *rig {
	o := r.options
	if o.State = r.ledger.State(); o.State.Position == nil {
		o.State.Position = &offsets.Position{LSN: r.lsn, Publication: "p"}
	}
	o.StreamFrom, o.Poll, o.Now = o.State.Position.LSN, r.poll(), func() time.Time { return r.time }
	r.Sequencer = New(o)
	return r
}

// start opens an epoch and brings it to where the first job has begun.
func (r *rig) start() *rig {
	r.open().answerAll()
	r.keepalive()
	r.commit()
	return r
}

// copied is start, and then an empty backfill of every table.
func (r *rig) copied() *rig {
	for r.start(); r.Job() != nil; r.commit() {
		r.finishJob()
	}
	return r
}

// Job and GateOpen are the first reader's.
func (r *rig) Job() *Job      { return r.Sequencer.Job(0) }
func (r *rig) GateOpen() bool { return r.Sequencer.GateOpen(0) }

func (r *rig) finishJob() {
	if r.Job().Table == nil {
		r.deliver(snapshot.Chunk{Kind: snapshot.Completion})
	} else {
		r.deliver(snapshot.Chunk{Kind: snapshot.Rows, Snapshot: r.horizon(), Last: true})
	}
}

// horizon sees every transaction so far.
func (r *rig) horizon() snapshot.Snapshot { return snapshot.Snapshot{Xmax: uint64(r.lsn)} }

func (r *rig) poll() *Poll {
	r.serial++
	found := &catalog.Catalog{At: r.lsn, Version: r.version, Types: rigTypes, Names: map[uint32]config.TableName{}, Publication: &wal.Publication{Complete: true, ViaRoot: true}}
	for _, def := range r.defs {
		found.Tables, found.Names[def.OID] = append(found.Tables, &def), def.Name
	}
	return &Poll{Catalog: found, Serial: r.serial, Horizon: r.horizon(), Writers: r.writing}
}

// tick lets the WAL grow, and has a poll applied and its effects committed.
func (r *rig) tick() string {
	r.lsn += 10
	r.Observe(r.poll())
	r.answerAll()
	r.keepalive()
	r.answerAll()
	return r.commit()
}

func (r *rig) keepalive() { r.Feed([]wal.Message{{Kind: wal.Keepalive, LSN: r.lsn}}) }

func (r *rig) answerAll() {
	for questions := r.Questions(); len(questions) > 0; questions = r.Questions() {
		for _, q := range questions {
			r.answer(q)
		}
	}
}

func (r *rig) answer(question Question) {
	switch q := question.(type) {
	case *PollCatalog:
		q.Poll = r.poll()
	case *TakeWatermark:
		q.LSN = r.lsn
	case *ProvideTopics:
		q.Topics = map[string]Provided{}
		for _, spec := range q.Specs {
			q.Topics[spec.Name] = Provided{Topic: kafka.Topic{Name: spec.Name, ID: "id", Partitions: 1, MaxBytes: rigMaxBytes}}
		}
	default:
		r.t.Fatalf("an unexpected question: %T", q)
	}
	r.Answer(question, nil)
}

// asked returns the one question that is new, which must be of that type.
func asked[Q Question](r *rig) Q {
	r.t.Helper()
	questions := r.Questions()
	equal(r.t, "questions", len(questions), 1)
	q, ok := questions[0].(Q)
	if !ok {
		r.t.Fatalf("the question is a %T", questions[0])
	}
	return q
}

func rowOf(id int) row.Packed {
	return row.Pack(nil, [][]byte{[]byte(strconv.Itoa(id)), []byte("text")})
}

func insert(oid uint32, id int) wal.Message {
	return wal.Message{Kind: wal.Insert, Table: oid, New: rowOf(id)}
}

// partialUpdate is of a row of a, and leaves out its body.
func partialUpdate(id int) wal.Message {
	return wal.Message{Kind: wal.Update, Table: tableA, New: row.Tuple{{Kind: row.Text, Text: []byte(strconv.Itoa(id))}, {Kind: row.Unchanged}}.Pack()}
}

// transaction returns the messages of changes to one table.
func (r *rig) transaction(changes ...wal.Message) []wal.Message {
	oid := changes[0].Table
	columns := []wal.Column{{Name: "id", Type: int4OID, Identity: true}, {Name: "body", Type: textOID}}
	messages := append([]wal.Message{
		{Kind: wal.Begin, LSN: r.lsn, XID: uint32(r.lsn)},
		{Kind: wal.Describe, Relation: &wal.Relation{OID: oid, Schema: "public", Name: nameOf(oid).Table, Columns: columns}},
	}, changes...)
	r.lsn += 10
	return append(messages, wal.Message{Kind: wal.Commit, LSN: r.lsn})
}

// chunk returns the rows as a read would find them now.
func (r *rig) chunk(ids ...int) snapshot.Chunk {
	chunk := snapshot.Chunk{Kind: snapshot.Rows, Snapshot: r.horizon(), High: r.lsn}
	for _, id := range ids {
		chunk.Rows, chunk.Bound = append(chunk.Rows, rowOf(id)), []string{strconv.Itoa(id)}
	}
	return chunk
}

func (r *rig) deliver(chunk snapshot.Chunk) { r.deliverFrom(0, chunk) }

func (r *rig) deliverFrom(reader int, chunk snapshot.Chunk) {
	job := r.Sequencer.Job(reader)
	chunk.Generation = job.Generation
	for i := 0; job.Draft != nil && i < len(chunk.Rows); i++ {
		chunk.Drafts = append(chunk.Drafts, job.Draft(chunk.Rows[i], chunk.Time))
	}
	r.Deliver(&chunk)
}

// write commits a batch, and returns its data records as, for instance, "c a1=text, t b".
func (r *rig) write(batch Batch) string {
	var records []string
	for _, record := range batch.Records {
		if r.ledger.Add(record); record.Topic == "offsets" || record.Value == nil {
			continue
		}
		if record.Topic == "c.errors" {
			records = append(records, "notice")
			continue
		}
		var e struct {
			Op    string
			After *struct{ Body string }
		}
		if err := json.Unmarshal(record.Value, &e); err != nil {
			r.t.Fatal(err)
		}
		text := e.Op + " " + strings.TrimPrefix(record.Topic, "c.public.") + strings.Trim(string(record.Key), `{"id:}`)
		if e.After != nil && e.After.Body != "text" {
			text += "=" + e.After.Body
		}
		records = append(records, text)
	}
	return strings.Join(records, ", ")
}

// commit writes and acks all that is ready. A bar separates the batches that have data.
func (r *rig) commit() string {
	var batches []string
	for r.Ready() {
		batch := r.Take()
		if text := r.write(batch); text != "" {
			batches = append(batches, text)
		}
		r.Acked(batch, r.options.Limits.Batch)
	}
	return strings.Join(batches, " | ")
}

func (r *rig) stored(oid uint32) offsets.Table { return r.ledger.State().Tables[nameOf(oid)] }

// remaining returns the durable token's entries as, for instance, "a, repair a".
func (r *rig) remaining() string {
	var entries []string
	for _, e := range r.ledger.State().Token.Remaining() {
		if e.Repair {
			e.Table = "repair " + e.Table
		}
		entries = append(entries, e.Table)
	}
	return strings.Join(entries, ", ")
}

func (r *rig) request(action offsets.Action, oids ...uint32) {
	request := offsets.Request{ID: fmt.Sprint(action, r.lsn), Action: action}
	for _, oid := range oids {
		request.Tables = append(request.Tables, nameOf(oid))
	}
	r.ledger.Add(r.options.Store.Request(request))
	r.Request(request)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
