package simulation

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// The two tables start with the same columns. The second has no key, and REPLICA IDENTITY
// FULL, unless a schedule gives it another role.
const (
	keyed   uint32 = 20001
	keyless uint32 = 20002
	keys           = 12
)

// role is what the second table is for.
type role byte

const (
	withoutKey role = iota
	// tenant shares the first table's topic.
	tenant
	// outbox has inserts and deletes only, and no DDL.
	outbox
)

// tuple is a row. Version grows with each write in the database; Big stands for a TOAST
// value, and is the Version at which that was last set.
type tuple struct{ ID, Version, Big int }

type rows map[int]tuple

type write struct {
	kind     wal.Kind
	table    uint32
	version  int
	old, new tuple
	// ddl is set if kind is wal.Ignored. schema is the table's after the write, and nil for a plain one.
	ddl    ddl
	schema *schema
}

func (w write) apply(tables map[uint32]rows) {
	switch w.kind {
	case wal.Truncate:
		clear(tables[w.table])
	case wal.Ignored:
		maps.DeleteFunc(tables[w.table], func(id int, _ tuple) bool { return w.ddl == swapTable && id%2 == 1 })
	case wal.Insert:
		tables[w.table][w.new.ID] = w.new
	default:
		if delete(tables[w.table], w.old.ID); w.kind == wal.Update {
			tables[w.table][w.new.ID] = w.new
		}
	}
}

type lock struct {
	table uint32
	id    int // -1 for the whole table
}

// transaction holds its locks until it is visible. A synchronous commit is flushed
// before that, and can stream meanwhile; an asynchronous one may be flushed after.
type transaction struct {
	xid         uint64
	writes      []write
	locks       []lock
	async       bool
	commit, end wal.LSN
	time        time.Time
}

// server models PostgreSQL.
type server struct {
	rand             *rand.Rand
	role             role
	initial, visible map[uint32]rows
	// first and schemas are the catalog that goes with initial, and with visible.
	first, schemas map[uint32]*schema
	// fleeting says that each table gets one column, and loses it again. Often no poll sees
	// that, and no other DDL has the table reported.
	fleeting bool
	// statements are the DDL that may come, as ddlShare hundredths of the writes.
	statements        []ddl
	ddlShare          int
	open              []*transaction // not yet visible, by xid
	log               []*transaction // by commit
	nextXID, xmax     uint64
	version           int
	lastVersion       int // where the writers stop, since each write can hide a fault
	keylessShare      int // tenths of the writes
	inserted, flushed wal.LSN
	// confirmed is the slot's position, and saved where a crash takes it back to.
	confirmed, saved wal.LSN
	// standby is set if this is what one shows.
	standby *standby
}

func newServer(r *rand.Rand) *server {
	s := &server{rand: r, initial: map[uint32]rows{keyed: {}, keyless: {}}, inserted: 1000, flushed: 1000, confirmed: 1000, saved: 1000}
	s.nextXID = 3<<32 - uint64(1+r.IntN(20)) // the stream's 32 bits wrap soon
	s.xmax, s.keylessShare = s.nextXID, []int{0, 0, 2, 10}[r.IntN(4)]
	for id := range keys {
		for _, table := range []uint32{keyed, keyless} {
			if r.IntN(4) > 0 && (table == keyless || s.keylessShare < 10) { // or its turn would come late
				s.version++
				s.initial[table][id] = tuple{id, s.version, s.version}
			}
		}
	}
	s.first = map[uint32]*schema{keyed: plainSchema(keyed), keyless: plainSchema(keyless)}
	s.schemas = maps.Clone(s.first)
	s.visible, s.lastVersion = copyOf(s.initial), s.version+[]int{15, 50, 1000}[r.IntN(3)]
	if s.keylessShare == 10 {
		s.lastVersion = 1000
	}
	return s
}

// allowDDL picks a few kinds of statement, so that they meet each other often.
func (s *server) allowDDL() {
	for table := range s.first {
		s.first[table] = wideSchema(table, table, uint32(s.nextXID-100), s.role != withoutKey)
	}
	s.schemas, s.ddlShare = maps.Clone(s.first), []int{0, 3, 10, 10, 30}[s.rand.IntN(5)]
	for range 1 + s.rand.IntN(4) {
		s.statements = append(s.statements, everyDDL[s.rand.IntN(len(everyDDL))])
	}
	if s.fleeting = s.rand.IntN(10) == 0; s.fleeting {
		s.statements, s.ddlShare = []ddl{addColumn, dropColumn}, 30
	}
}

func copyOf(tables map[uint32]rows) map[uint32]rows {
	return map[uint32]rows{keyed: maps.Clone(tables[keyed]), keyless: maps.Clone(tables[keyless])}
}

// writers returns the open transactions that hold a lock which conflicts with l.
func (s *server) writers(l lock) []*transaction {
	return slices.DeleteFunc(slices.Clone(s.open), func(t *transaction) bool {
		return !slices.ContainsFunc(t.locks, func(held lock) bool { return held.table == l.table && (held.id == l.id || held.id < 0 || l.id < 0) })
	})
}

// readable reports whether ACCESS SHARE can be had.
func (s *server) readable(table uint32) bool { return len(s.writers(lock{table, keys})) == 0 }

func (s *server) begin() {
	if s.version > s.lastVersion {
		return
	}
	for uint32(s.nextXID) < 3 {
		s.nextXID++
	}
	t := &transaction{xid: s.nextXID, async: s.rand.IntN(3) == 0}
	own, schemas := copyOf(s.visible), maps.Clone(s.schemas)
	for range 1 + s.rand.IntN(3) {
		w, locks := s.invent(own, schemas, uint32(t.xid))
		if w.schema != nil && !slices.ContainsFunc(locks, func(l lock) bool { return len(s.writers(l)) > 0 }) {
			w.apply(own)
			// A commit that removes a file is always synchronous.
			t.async = t.async && w.schema.file == schemas[w.table].file
			t.writes, t.locks, schemas[w.table] = append(t.writes, w), append(t.locks, locks...), w.schema
		}
	}
	if len(t.writes) > 0 {
		s.open = append(s.open, t)
		s.nextXID++
	}
}

// invent returns a write and its locks. One that would fail has no schema.
func (s *server) invent(tables map[uint32]rows, schemas map[uint32]*schema, xid uint32) (write, []lock) {
	s.version++
	w := write{table: keyed, version: s.version}
	if s.rand.IntN(10) < s.keylessShare {
		w.table = keyless
	}
	w.schema = schemas[w.table]
	events := w.table == keyless && s.role == outbox
	if s.rand.IntN(100) < s.ddlShare && !events {
		w.kind, w.ddl = wal.Ignored, s.statements[s.rand.IntN(len(s.statements))]
		w.schema = s.alter(w.schema, w.ddl, xid)
		return w, []lock{{w.table, -1}}
	}
	id, other := s.rand.IntN(keys), s.rand.IntN(keys)
	old, exists := tables[w.table][id]
	_, taken := tables[w.table][other]
	locks := []lock{{w.table, id}}
	w.kind, w.old, w.new = wal.Update, old, tuple{id, s.version, old.Big}
	switch n := s.rand.IntN(40); {
	case n == 0 && !events:
		w.kind, w.schema, locks = wal.Truncate, s.withNewFile(w.schema, xid), []lock{{w.table, -1}}
	case !exists:
		w.kind, w.new.Big = wal.Insert, s.version
	case n < 8 || events:
		w.kind = wal.Delete
	case n < 20 && !taken:
		w.new.ID, locks = other, append(locks, lock{w.table, other})
	case n < 26:
		w.new.Big = s.version
	}
	return w, locks
}

// advance takes one open transaction a step further.
func (s *server) advance() {
	if len(s.open) == 0 {
		return
	}
	i := s.rand.IntN(len(s.open))
	switch t := s.open[i]; t.commit {
	case 0:
		t.commit, t.end, t.time = s.inserted, s.inserted+8, time.UnixMicro(int64(t.xid))
		s.inserted, s.log = t.end, append(s.log, t)
		if !t.async {
			s.flush()
		}
	default:
		s.show(t)
		s.open, s.xmax = slices.Delete(s.open, i, i+1), max(s.xmax, t.xid+1)
	}
}

func (s *server) show(t *transaction) {
	for _, w := range t.writes {
		w.apply(s.visible)
		s.schemas[w.table] = cmp.Or(w.schema, s.first[w.table])
	}
}

func (s *server) flush() { s.flushed = s.inserted }

// crash loses what is not flushed, and makes the rest visible.
func (s *server) crash() {
	s.log = slices.DeleteFunc(s.log, func(t *transaction) bool { return t.end > s.flushed })
	s.open, s.inserted, s.xmax, s.confirmed, s.visible = nil, s.flushed, s.nextXID, s.saved, copyOf(s.initial)
	s.schemas = maps.Clone(s.first)
	for _, t := range s.log {
		s.show(t)
	}
}

func (s *server) snapshot() snapshot.Snapshot {
	if s.standby != nil {
		return s.standby.snapshotSince(s.flushed)
	}
	now := snapshot.Snapshot{Xmax: s.xmax}
	for _, t := range s.open {
		if t.xid < s.xmax {
			now.Running = append(now.Running, t.xid)
		}
	}
	return now
}

// walsender models one replication connection.
type walsender struct {
	server    *server
	sent      wal.LSN
	described map[uint32]*schema
}

// next returns the next flushed transaction, or else a keepalive.
func (w *walsender) next() []wal.Message {
	i := slices.IndexFunc(w.server.log, func(t *transaction) bool { return t.commit >= w.sent && t.end <= w.server.flushed })
	if i < 0 {
		w.sent = w.server.flushed
		return []wal.Message{{Kind: wal.Keepalive, LSN: w.sent}}
	}
	t := w.server.log[i]
	messages := []wal.Message{{Kind: wal.Begin, LSN: t.commit, XID: uint32(t.xid), Time: t.time}}
	for _, change := range t.writes {
		if change.kind == wal.Ignored {
			continue
		}
		schema := cmp.Or(change.schema, w.server.first[change.table])
		if w.described[change.table] != schema {
			w.described[change.table] = schema
			messages = append(messages, wal.Message{Kind: wal.Describe, Relation: schema.relation()})
		}
		messages = append(messages, schema.message(change))
	}
	w.sent = t.end
	return append(messages, wal.Message{Kind: wal.Commit, LSN: t.end})
}

func (s *schema) message(w write) wal.Message {
	m := wal.Message{Kind: w.kind, Table: s.oid}
	if w.kind == wal.Truncate {
		m.Tables = []uint32{s.oid}
		return m
	}
	if w.kind != wal.Delete {
		m.New = s.pack(w.new, row.Unchanged, func(c column) bool {
			return w.kind == wal.Update && w.new.Big == w.old.Big && (c.holds == holdsBig || c.holds == holdsSecret)
		})
	}
	if w.kind == wal.Delete || w.kind == wal.Update && (s.key == "" || w.old.ID != w.new.ID) {
		m.Old, m.OldIsKey = s.pack(w.old, row.Null, func(c column) bool { return s.key != "" && c.name != s.key }), s.key != ""
	}
	return m
}
