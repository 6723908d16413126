package sequencer

import (
	"errors"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// changes turns the messages of the stream into records.
type changes struct {
	*shared
	polls    *polls
	tables   *tableSet
	backfill *backfill

	relations map[uint32]*relation
	typeNames map[uint32]wal.TypeName
	// described is the last relation to be described since the last change, or 0.
	described uint32
	// Scratch for the change being emitted, and for one further ahead.
	current, ahead change
	fills          fills
	// waiting says that the next message cannot be taken before the next answer or poll.
	waiting bool
}

func newChanges(s *shared, p *polls, ts *tableSet, b *backfill) changes {
	return changes{shared: s, polls: p, tables: ts, backfill: b, relations: map[uint32]*relation{}, typeNames: map[uint32]wal.TypeName{}}
}

// take takes the first message, and reports whether the stream now stands between
// transactions. The other messages are there to look ahead in.
func (cs *changes) take(input []wal.Message) (between bool, err error) {
	switch m := &input[0]; m.Kind {
	case wal.Begin:
		return false, cs.pos.begin(m)
	case wal.Commit:
		cs.fills.expire(m.LSN)
		return true, cs.pos.pass(m.LSN)
	case wal.Keepalive:
		if !cs.pos.open {
			return true, cs.pos.pass(m.LSN)
		}
	case wal.Describe:
		cs.relations[m.Relation.OID], cs.described = &relation{Relation: m.Relation}, m.Relation.OID
	case wal.Insert, wal.Update, wal.Delete, wal.Truncate:
		return false, cs.count(input)
	case wal.Ignored:
		if m.Type != nil {
			cs.typeNames[m.Type.OID] = *m.Type
		}
	}
	return false, nil
}

// count skips a change that is delivered already, and emits any other.
func (cs *changes) count(input []wal.Message) error {
	m := &input[0]
	if cs.described != 0 {
		// A partition that streams under its root's OID is described after the root.
		if r := cs.relations[m.Table]; r != nil && m.Kind != wal.Truncate && cs.described != m.Table {
			r.leaves, r.revision = append(r.leaves, cs.described), 0
		}
		cs.described = 0
	}
	skipped, err := cs.pos.skip()
	switch {
	case skipped || err != nil:
		return err
	case m.Kind == wal.Truncate:
		err = cs.truncate(m)
	default:
		err = cs.change(input)
	}
	if err == nil {
		cs.pos.advance()
	}
	return err
}

// change emits the first message, an insert, update or delete.
func (cs *changes) change(input []wal.Message) error {
	m, c := &input[0], &cs.current
	r, err := cs.bind(m.Table)
	if err != nil || r.table == nil || r.table.ignores(m.Kind) {
		return err
	}
	if r.outbox != nil {
		return cs.event(r, m)
	}
	before := cs.out.extent()
	if err := cs.emitWhole(r, input); err != nil {
		if cs.out.cut(before); r.retype(err, cs.pos.commit.LSN) {
			return cs.change(input)
		}
		if err = cs.failed(r, m, err); err != nil || r.table.stored.Idle {
			return err
		}
	}
	if r.table.route.Operations != nil && len(cs.out.Records) == before.records {
		return nil // a change that is not sent must not overtake a backfill row
	}
	oldID, newID := c.rowIDs(r)
	if err := cs.backfill.track(r.table, m.Kind, oldID, newID, cs.out.Records[before.records:]); err != nil {
		return err
	}
	if cs.notePublished(r, c); cs.tables.changed {
		return cs.backfill.follow()
	}
	return nil
}

// ignores reports whether `operations` leaves out a kind of change. An outbox sends only inserts.
func (t *table) ignores(kind wal.Kind) bool {
	switch r := &t.route; {
	case r.Outbox:
		return kind != wal.Insert
	case r.Operations == nil:
		return false
	case kind == wal.Insert:
		return !r.Sends(config.OperationInsert)
	case kind == wal.Update:
		return !r.Sends(config.OperationUpdate)
	case kind == wal.Delete:
		return !r.Sends(config.OperationDelete)
	default:
		return !r.Sends(config.OperationTruncate)
	}
}

// failed leaves out a change, or sets its table aside, if the failure allows.
func (cs *changes) failed(r *relation, m *wal.Message, failure error) error {
	if _, ofRow := errors.AsType[*record.ValueError](failure); !ofRow {
		return cs.backfill.setAside(r.table, failure)
	}
	c, ev := &cs.current, cs.pos.changeEvent(m)
	ev.Op, ev.Before, ev.After = operation(m.Kind), c.before, c.after
	// Of a change of key, the half that can be delivered is.
	if cs.config.Isolate && c.moved() {
		return cs.emitMove(r, m, c, true)
	}
	err := cs.tables.leaveOutRow(r.table, r.encoder, &ev, failure)
	if halt := fault.As(err); halt != nil && m.Oversized {
		halt.WithGap().Remedy = "add the column to exclude_columns; or shrink the row, and then run `pgsource recover`" + tables.IsolateHint
	}
	return err
}

func operation(kind wal.Kind) record.Op {
	switch kind {
	case wal.Insert:
		return record.Create
	case wal.Delete:
		return record.Delete
	default:
		return record.Update
	}
}

// emitWhole unpacks the first message into the current change, fills it, and emits it.
func (cs *changes) emitWhole(r *relation, input []wal.Message) error {
	m, c := &input[0], &cs.current
	if err := c.unpack(r, m); err != nil {
		return err
	}
	if cs.needsFill(r, m, c) {
		if err := cs.fill(r, input); err != nil {
			return err
		}
	}
	if c.moved() {
		return cs.emitMove(r, m, c, false)
	}
	ev := cs.pos.changeEvent(m)
	if ev.Op, ev.Key, ev.Before, ev.After = operation(m.Kind), c.newKey, c.before, c.after; m.Kind == wal.Delete {
		ev.Key = c.oldKey
	}
	return cs.emitKeyed(r, &ev)
}

// emitMove emits a change of key as a delete and a create. With leaveOut, one that fails
// is left out.
func (cs *changes) emitMove(r *relation, m *wal.Message, c *change, leaveOut bool) error {
	events := [2]record.Event{cs.pos.changeEvent(m), cs.pos.changeEvent(m)}
	old, now := &events[0], &events[1]
	old.Op, old.Key, old.OtherKey, old.Before = record.Delete, c.oldKey, c.newKey, c.before
	now.Op, now.Key, now.OtherKey, now.After = record.Create, c.newKey, c.oldKey, c.after
	for i, op := range [...]config.Operation{config.OperationDelete, config.OperationInsert} {
		if !r.table.route.Sends(op) {
			continue
		}
		err := c.keyErrs[i]
		if err == nil {
			err = cs.emitKeyed(r, &events[i])
		}
		if leaveOut {
			err = cs.tables.leaveOutRow(r.table, r.encoder, &events[i], err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (cs *changes) emitKeyed(r *relation, ev *record.Event) error {
	ev.Partition, ev.Lenient = kafka.Partition(ev.Key, r.table.stored.Partitions), r.retyped == cs.pos.commit.LSN
	err := cs.emit(r.table, r.encoder, ev)
	if err == nil || !cs.config.Isolate || ev.Before == nil || r.key == nil || errors.Is(err, record.ErrStaleType) {
		return err
	}
	// The change that shrinks or deletes a row must get through, so it gives up the old row.
	brief := *ev
	brief.Before = make(row.Tuple, len(ev.Before))
	for i, v := range ev.Before {
		if brief.Before[i].Kind = row.Absent; slices.Contains(r.key, i) || slices.Contains(r.messageKey, i) {
			brief.Before[i] = v
		}
	}
	return cs.emit(r.table, r.encoder, &brief)
}

// notePublished notes in the table's history what a change's record was made from.
func (cs *changes) notePublished(r *relation, c *change) {
	t, xid, commit := r.table, cs.pos.xid, cs.pos.commit.LSN
	// The backfill that is to come will replace the record.
	replaced := t.entries > 0 && commit < t.stored.History.Published.Before
	noted := false
	if !r.noted {
		r.noted = true
		noted = !replaced && tables.NoteRelation(&t.stored, r.Relation, r.columns, xid)
		if r.OID != t.stored.Catalog.OID {
			r.leaves = append(r.leaves, r.OID)
		}
		for _, leaf := range r.leaves {
			noted = tables.NoteLeaf(&t.stored, leaf, xid, commit) || noted
			cs.tables.hideLeaf(t, leaf)
		}
		r.leaves = nil
	}
	if r.enums != nil && c.after != nil && !replaced {
		noted = r.enums.Note(&t.stored, c.after, xid) || noted
	}
	if noted {
		cs.tables.save(t)
	}
}

// truncate emits a TRUNCATE of one or more tables.
func (cs *changes) truncate(m *wal.Message) error {
	// All are bound first, since any may have to wait, and one may change another.
	for revision := uint64(0); revision != cs.tables.revision; {
		revision = cs.tables.revision
		for _, oid := range m.Tables {
			if _, err := cs.bind(oid); err != nil {
				return err
			}
		}
	}
	emptied := map[*table]int{}
	for _, oid := range m.Tables {
		r := cs.relations[oid]
		t := r.table
		if t == nil || t.ignores(wal.Truncate) {
			continue
		}
		// Where partitions stream under their own OIDs, it takes them all to empty the
		// table. A poll reports the loss of fewer.
		if emptied[t]++; oid != t.stored.Catalog.OID && emptied[t] != len(t.stored.Catalog.Files) {
			continue
		}
		first := len(cs.out.Records)
		switch cs.config.Records.Truncate {
		case config.TruncateHalt:
			return fault.New(fault.TableTruncated, "%s was truncated at %s", t.stored.Name, cs.pos.commit.LSN).
				Fix(`to deliver it, set truncate = "emit" in the records block; to ignore it and leave the old rows in the topic, set it to "skip"`)
		case config.TruncateEmit, config.TruncateDelete:
			if t.keyed() && t.mirrors() && (t.route.Shared() || cs.config.Records.Truncate == config.TruncateDelete) {
				cs.tables.wanted = append(cs.tables.wanted, offsets.Entry{TableName: t.stored.Name, Repair: true, DeletesOnly: true})
			} else if err := cs.emitTruncate(t, r.encoder, cs.pos.changeEvent(m)); err != nil {
				return err
			}
		case config.TruncateSkip:
		}
		if err := cs.backfill.track(t, wal.Truncate, nil, nil, cs.out.Records[first:]); err != nil {
			return err
		}
		tables.NoteTruncate(&t.stored, cs.pos.xid)
		cs.tables.save(t)
	}
	return cs.backfill.follow()
}
