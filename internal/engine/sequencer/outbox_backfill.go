package sequencer

import (
	"errors"
	"slices"

	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
)

// An outbox is backfilled at most once, from the moment that it is first delivered. A row
// that the backfill reads is then an old one unless streamedRows has it: its chunk waits
// until the stream has passed all that the read saw. The window plays no part, since an
// update or delete of a row takes nothing back.

func (t *table) sendsOldRows() bool {
	h := t.stored.History.Outbox
	return h != nil && h.Backfilling
}

// wantOldRows has the backfill go before the others that are new, as memory grows meanwhile.
func (ts *tableSet) wantOldRows(t *table) {
	t.stored.History.Parked = history.Parked{}
	ts.changeOutbox(t, func(h *history.Outbox) { h.Backfilling = true })
	ts.outboxes.backfilling = append(ts.outboxes.backfilling, t)
	ts.wanted = slices.Insert(ts.wanted, 0, offsets.Entry{TableName: t.stored.Name})
}

// stopOldRows ends an outbox's backfill, if it has one, and reports one that has not finished.
func (ts *tableSet) stopOldRows(t *table) {
	if !t.sendsOldRows() {
		return
	}
	ts.changeOutbox(t, func(h *history.Outbox) { h.Backfilling = false })
	if t.version++; !t.stored.Copied {
		ts.report(t, tables.OutboxUnfinished)
	}
}

// noteStreamed puts a streamed row on record. If that cannot be done, the backfill ends.
func (ts *tableSet) noteStreamed(t *table, identity []int, r row.Tuple) {
	if s := &ts.outboxes.streamed; identity != nil && len(s.all) < maxStreamed {
		s.add(s.hash(t.stored.Name, identity, r))
		return
	}
	ts.log.Error("cannot keep track of the events that are streamed during the outbox's backfill", "table", t.stored.Name, "limit", maxStreamed)
	ts.stopOldRows(t)
}

// endOldRows notes which outboxes have no backfill left, and then forgets their rows.
func (ts *tableSet) endOldRows() {
	o := &ts.outboxes
	if len(ts.wanted) > 0 || len(o.backfilling) == 0 && len(o.streamed.all) == 0 {
		return
	}
	o.backfilling = slices.DeleteFunc(o.backfilling, func(t *table) bool {
		if t.copies == 0 {
			ts.stopOldRows(t)
		}
		return !t.sendsOldRows()
	})
	if len(o.backfilling) == 0 {
		o.streamed.erase(ts.store, &ts.out)
	}
}

// oldRows emits the rows of an outbox's backfill.
type oldRows struct {
	tables   *tableSet
	table    *table
	encoder  *record.OutboxEncoder
	identity []int
	tuple    row.Tuple // scratch
}

func (ts *tableSet) oldRowsOf(t *table) (*oldRows, error) {
	layout := t.plan.Layout()
	encoder, err := ts.encoders.format.CompileOutbox(layout)
	return &oldRows{tables: ts, table: t, encoder: encoder, identity: layout.Key}, err
}

func (o *oldRows) streamed(r row.Tuple) bool {
	s := &o.tables.outboxes.streamed
	return len(s.all) > 0 && s.has(s.hash(o.table.stored.Name, o.identity, r))
}

// waits reports whether a row's topic has yet to be provided, and asks for it.
func (o *oldRows) waits(packed row.Packed) bool {
	if o.tuple = packed.Unpack(o.tuple); o.streamed(o.tuple) {
		return false
	}
	_, err := o.tables.eventTopic(o.table, o.encoder, o.tuple)
	return errors.Is(err, errLater)
}

// hasTopic is false while the next row of an outbox waits for its topic. The topics of
// the chunk's other rows are asked for in the same question.
func (r *reading) hasTopic() bool {
	rows := r.queue[0].Rows[r.sent:]
	if r.rows == nil || r.rows.outbox == nil || len(rows) == 0 || !r.rows.outbox.waits(rows[0]) {
		return true
	}
	for i := 1; i < len(rows) && r.rows.outbox.tables.topics.next != nil; i++ {
		r.rows.outbox.waits(rows[i])
	}
	return false
}

// emit is backfill.emitSlice for an outbox. It also ends at a row that waits for its topic.
func (o *oldRows) emit(r *reading, rows []row.Packed, ev *record.Event, limit int) error {
	for first := r.sent; r.sent < len(rows) && (r.sent == first || o.tables.out.size < limit); r.sent++ {
		if ev.After = rows[r.sent].Unpack(ev.After); o.streamed(ev.After) {
			continue
		}
		if err := o.tables.emitEvent(o.table, o.encoder, ev); errors.Is(err, errLater) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// clearOutbox serves a request to cancel that names an outbox with no backfill: the
// operator has seen to the events that were not sent.
func (ts *tableSet) clearOutbox(t *table) {
	ts.log.Info("cleared the reports on the outbox", "table", t.stored.Name)
	t.stored.NeedsBackfill, t.stored.History.LeftOut.Open = "", 0
	ts.save(t)
}
