package offsets

import (
	"slices"

	"github.com/pgsource/pgsource/internal/engine/keyrange"
)

// Task is the progress of an entry that is begun and not finished.
type Task struct {
	// Index is the entry's place in the plan.
	Index int `json:"index"`
	// Ranges are the keys that are left. There is at least one.
	Ranges []keyrange.Range `json:"ranges"`
	Rows   int64            `json:"rows,omitempty"`
}

// Entries returns the whole plan. The caller must not change it.
func (t Token) Entries() []Entry { return slices.Clip(t.plan.Entries) }

// Tasks returns those that are under way, in the plan's order, and how many entries have
// been begun. The caller must not change their ranges.
func (t Token) Tasks() (tasks []Task, begun int) {
	switch c := t.cursor; {
	case c.extended():
		return slices.Clone(c.Tasks), c.Begun
	case c.Started:
		return []Task{{Index: c.Done, Ranges: []keyrange.Range{{After: c.Bound}}, Rows: c.Rows}}, c.Done + 1
	default:
		return nil, c.Done
	}
}

// WithTasks is the reverse of Tasks. The token has the first release's form if that can
// say the progress. It keeps the tasks, which the caller must not change.
func (t Token) WithTasks(tasks []Task, begun int) Token {
	t.cursor = cursor{Plan: t.plan.ID, Done: begun}
	if len(tasks) == 0 {
		return t
	}
	first := tasks[0]
	t.cursor.Done, t.cursor.Started = first.Index, true
	if first.Index == begun-1 && len(first.Ranges) == 1 && first.Ranges[0].End == nil {
		t.cursor.Bound, t.cursor.Rows = first.Ranges[0].After, first.Rows
	} else {
		t.cursor.Tasks, t.cursor.Begun = tasks, begun
	}
	return t
}

func (t Token) withCurrentAt(bound []string, rows int64) Token {
	tasks, begun := t.Tasks()
	tasks[0].Ranges, tasks[0].Rows = []keyrange.Range{{After: bound}}, rows
	return t.WithTasks(tasks, begun)
}

func (c cursor) extended() bool { return len(c.Tasks) > 0 }

func (p plan) extended() bool {
	return slices.ContainsFunc(p.Entries, func(e Entry) bool { return e.Where != "" })
}

func (t Token) validTasks() bool {
	c := t.cursor
	if len(c.Tasks) == 0 || c.Tasks[0].Index != c.Done || c.Begun > len(t.plan.Entries) || !c.Started || c.Complete || c.Bound != nil || c.Rows != 0 {
		return false
	}
	last := -1
	for _, task := range c.Tasks {
		if task.Index <= last || task.Index >= c.Begun || len(task.Ranges) == 0 || task.Rows < 0 {
			return false
		}
		last = task.Index
	}
	return true
}
