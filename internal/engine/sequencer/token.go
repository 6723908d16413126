package sequencer

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
)

// follow brings the routes and the backfill in step after tables have changed.
func (b *backfill) follow() error {
	if b.tables.changed {
		b.tables.reroute()
	}
	for _, r := range b.readers {
		if r.task != nil && r.task.table.version != r.version {
			b.drop(r)
		}
	}
	if len(b.tables.wanted) == 0 {
		return nil
	}
	return b.replan(nil)
}

// replan makes a new token of what remains, less the cancelled tables, and of what
// is wanted. A task goes on undisturbed unless it is among these.
func (b *backfill) replan(cancelled map[config.TableName]bool) error {
	added := make(map[offsets.Entry]bool, len(b.tables.wanted))
	wanted := slices.DeleteFunc(b.tables.wanted, func(e offsets.Entry) bool {
		e.Optional = false
		repeated := added[e]
		added[e] = true
		return repeated
	})
	b.tables.wanted = nil
	replaced := func(e offsets.Entry) bool {
		e.Optional = false
		return cancelled[e.TableName] || added[e] || e.Where != "" && added[offsets.Entry{TableName: e.TableName}]
	}
	// Deletes that are under way go on, or a table that is truncated often would get none.
	tasks := slices.DeleteFunc(slices.Clone(b.tasks), func(k *task) bool {
		return replaced(k.entry) && (cancelled[k.entry.TableName] || !k.entry.DeletesOnly)
	})
	pending := append(slices.DeleteFunc(slices.Clone(b.token.Entries()[b.begun:]), replaced), wanted...)
	keyless := func(e offsets.Entry) int {
		if t := b.tables.byName[e.TableName]; t != nil && !t.keyed() {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(pending, func(x, y offsets.Entry) int { return keyless(x) - keyless(y) })
	return b.install(tasks, pending)
}

// giveTurn moves a task's table behind the others.
func (b *backfill) giveTurn(k *task) error {
	t := k.table
	var others, own []offsets.Entry
	var tasks []*task
	for _, other := range b.tasks {
		if other.entry.TableName == t.stored.Name {
			own = append(own, other.entry)
		} else {
			tasks = append(tasks, other)
		}
	}
	for _, e := range b.token.Entries()[b.begun:] {
		if e.TableName == t.stored.Name {
			own = append(own, e)
		} else {
			others = append(others, e)
		}
	}
	b.log.Info("the backfill cannot read the table for now, and goes on with the others", "table", t.stored.Name)
	if t.turns++; len(k.spans) > 1 || k.spans[0].After != nil || k.spans[0].End != nil {
		t.stored.History.Parked = history.Parked{Ranges: k.progress().Ranges, Rows: k.rows, Where: k.entry.Where}
		b.tables.save(t)
	}
	return b.install(tasks, append(others, own...))
}

// unpark forgets how far a table had come when it gave its turn away.
func (ts *tableSet) unpark(t *table) {
	if t.stored.History.Parked.Ranges != nil {
		t.stored.History.Parked = history.Parked{}
		ts.save(t)
	}
}

// blocked reports whether a task, which may be nil, should give its turn away: it has made
// no progress for a while, and keeps another table waiting.
func (b *backfill) blocked(k *task) bool {
	return b.config.Isolate && k != nil && b.now.Sub(k.progressed) >= backoff(k.table.turns) && len(b.token.Remaining()) > k.table.entries
}

// install makes a token of tasks that go on, and of entries to follow them.
func (b *backfill) install(tasks []*task, pending []offsets.Entry) error {
	for _, r := range b.readers {
		if !slices.Contains(tasks, r.task) {
			b.drop(r)
		}
	}
	var entries []offsets.Entry
	for i, k := range tasks {
		k.index, entries = i, append(entries, k.entry)
	}
	b.token, b.tasks, b.begun = offsets.NewToken(b.token.ID()+1, b.pos.at.LSN, append(entries, pending...)), tasks, len(tasks)
	b.pos.at.Token = b.token.ID()
	b.countEntries()
	return cmp.Or(b.saveToken(b.store.Plan(b.token)), b.saveCursor())
}

func (b *backfill) countEntries() {
	for _, t := range b.tables.byName {
		t.entries, t.copies, t.wholes, t.chosen = 0, 0, 0, nil
	}
	for _, entry := range b.token.Remaining() {
		if t := b.tables.byName[entry.TableName]; t != nil {
			t.count(entry, 1)
		}
	}
}

func (t *table) count(e offsets.Entry, n int) {
	if t.entries += n; !e.Repair && !e.Refill {
		t.copies += n
	}
	if makesWhole(e) {
		t.wholes += n
	}
	if e.Where != "" && n > 0 {
		t.chosen = append(t.chosen, e.Where)
	} else if e.Where != "" {
		t.chosen = slices.DeleteFunc(t.chosen, func(conditions string) bool { return conditions == e.Where })
	}
}

// makesWhole reports whether an entry makes every row right.
func makesWhole(e offsets.Entry) bool { return !e.Refill && !e.DeletesOnly && e.Where == "" }

// saveCursor follows each change of the tasks.
func (b *backfill) saveCursor() error {
	progress := make([]offsets.Task, len(b.tasks))
	for i, k := range b.tasks {
		progress[i] = k.progress()
	}
	b.token = b.token.WithTasks(progress, b.begun)
	return b.saveToken(b.store.Cursor(b.token))
}

func (b *backfill) saveToken(part *kgo.Record) error {
	if len(part.Value) > offsets.MaxValueBytes {
		return fault.New(fault.SnapshotFailed, "the progress token has %d bytes, above the limit of %d", len(part.Value), offsets.MaxValueBytes).
			Fix("split the tables over several connectors")
	}
	b.out.put(part)
	return nil
}
