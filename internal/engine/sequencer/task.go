package sequencer

import (
	"slices"
	"time"

	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/engine/keyrange"
	"github.com/pgsource/pgsource/offsets"
)

// task is an entry of the token that is begun and not finished.
type task struct {
	index int
	entry offsets.Entry
	// spans are the keys that are left, in order. There is at least one.
	spans []*span
	rows  int64

	// table is nil until a job has been started. prepared says that a reader is on it.
	table    *table
	prepared bool
	// These are the table's, when it was last prepared.
	doubts  uint64
	leftOut int64
	// attempts and discards are its failures. A window reset is neither.
	attempts, discards int
	// outdated is snapshot.Job.Outdated.
	outdated int
	activity offsets.Activity
	// progressed is when it was first tried or last sent rows, or zero.
	progressed, logged time.Time
}

// span is a range of a task's keys. Its After moves up with each slice that is emitted.
type span struct {
	keyrange.Range
	// reader is nil while the range is free.
	reader *reader
	// sampled says that this epoch has tried to cut it, or has cut it from another.
	sampled bool
}

// everyKey is the ranges of a task that has sent nothing.
var everyKey = []keyrange.Range{{}}

func (k *task) resume(ranges []keyrange.Range, rows int64) {
	k.spans, k.rows = spansOf(ranges, false), rows
}

func spansOf(ranges []keyrange.Range, sampled bool) []*span {
	spans := make([]*span, len(ranges))
	for i, r := range ranges {
		spans[i] = &span{Range: r, sampled: sampled}
	}
	return spans
}

func (k *task) progress() offsets.Task {
	ranges := make([]keyrange.Range, len(k.spans))
	for i, s := range k.spans {
		ranges[i] = s.Range
	}
	return offsets.Task{Index: k.index, Ranges: ranges, Rows: k.rows}
}

// freeSpan returns the first range that has no reader, or nil.
func (k *task) freeSpan() *span {
	if at := slices.IndexFunc(k.spans, func(s *span) bool { return s.reader == nil }); at >= 0 {
		return k.spans[at]
	}
	return nil
}

// walks reports whether the task goes along the table's key, if it has one, and so can resume.
func (k *task) walks() bool { return !k.entry.Repair && !k.entry.Refill }

// prepare readies a task that no reader is on.
func (b *backfill) prepare(k *task, t *table) error {
	plan, name := t.plan, k.entry.TableName
	k.table, k.prepared, k.doubts, k.leftOut = t, true, t.doubts, t.stored.History.LeftOut.Total
	if parked := t.stored.History.Parked; parked.Ranges != nil && k.walks() && parked.Where == k.entry.Where {
		k.resume(parked.Ranges, parked.Rows)
		b.tables.unpark(t)
		if err := b.saveCursor(); err != nil {
			return err
		}
	}
	if !plan.Keyed() || !k.walks() || slices.ContainsFunc(k.spans, func(s *span) bool { return !s.Fits(len(plan.Identity)) }) {
		k.resume(everyKey, 0)
	}
	if k.progressed.IsZero() {
		k.progressed = b.now
	}
	k.activity, k.logged = offsets.Activity{Table: name, Since: b.now, Rows: k.rows}, b.now
	switch {
	case k.entry.Refill:
		b.log.Info("reading the rows again that went out without their TOAST values", "table", name)
	case k.entry.Repair:
		b.log.Info("repair started", "table", name)
	case k.entry.Where != "":
		b.log.Info("backfill of chosen rows started", "table", name, "rows", k.rows)
	case k.rows > 0:
		b.log.Info("backfill resumed", "table", name, "rows", k.rows, "estimate", plan.Def.Estimate)
	default:
		b.log.Info("backfill started", "table", name, "estimate", plan.Def.Estimate)
	}
	return nil
}

// cut replaces a reader's range with the parts that its sample suggests.
func (b *backfill) cut(r *reader, keys [][]string) error {
	k, whole := r.task, r.span
	b.drop(r)
	at := slices.Index(k.spans, whole)
	if k.spans, k.prepared = slices.Replace(k.spans, at, at+1, spansOf(whole.Cut(keys), true)...), true; len(keys) == 0 {
		return nil
	}
	b.log.Info("the table is read in ranges of its key", "table", k.entry.TableName, "ranges", len(k.spans))
	return b.saveCursor()
}

// finishSpan follows the last chunk of a range.
func (b *backfill) finishSpan(r *reader, done *span) error {
	k := r.task
	if len(k.spans) == 1 {
		b.replay(r)
		return b.finishTable(k, r.job.Repair)
	}
	if k.spans = slices.DeleteFunc(k.spans, func(s *span) bool { return s == done }); r.span == done {
		b.drop(r)
	}
	return b.saveCursor()
}

func (b *backfill) finishTable(k *task, repaired bool) error {
	t, h := k.table, &k.table.stored.History
	switch {
	case k.entry.Refill:
		h.Unfilled = nil
	case repaired:
		b.log.Info("repair finished", "table", t.stored.Name)
	case k.entry.Where != "":
		b.log.Info("backfill of chosen rows finished", "table", t.stored.Name, "rows", k.rows)
	default:
		b.log.Info("backfill finished", "table", t.stored.Name, "rows", k.rows)
		t.stored.Copied, t.stored.Rows = true, k.rows
	}
	if makesWhole(k.entry) && t.wholes == 1 && t.doubts == k.doubts && !t.route.Outbox { // old rows make up for no lost event
		t.stored.NeedsBackfill = ""
		if repaired || !t.keyed() || !t.mirrors() { // only these leave nothing that should not be there
			h.LeftOut.Open = h.LeftOut.Total - k.leftOut
		}
		if h.Audit.Result == history.Different {
			h.Audit.Result = history.Repaired
		}
	}
	if t.entries == 1 {
		h.Retry, t.turns = history.Retry{}, 0
	}
	b.tables.save(t)
	return b.finishEntry(k)
}

// finishEntry moves the token past a task, whose table may be unknown.
func (b *backfill) finishEntry(k *task) error {
	if t := b.tables.byName[k.entry.TableName]; t != nil {
		t.count(k.entry, -1)
	}
	for _, r := range b.readers {
		if r.task == k {
			b.drop(r)
		}
	}
	b.tasks = slices.DeleteFunc(b.tasks, func(other *task) bool { return other == k })
	b.report()
	return b.saveCursor()
}
