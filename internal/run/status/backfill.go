package status

import (
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/offsets"
)

// underWay returns the task that is being worked on for each table. The stored token
// learns of a lone one with its first chunk, which may be long after the activity does.
func underWay(stored *offsets.State) map[config.TableName]offsets.Task {
	token := stored.Token
	if next, ok := token.Next().Current(); ok && next.TableName == stored.Activity.Table {
		token = token.Next()
	}
	tasks, _ := token.Tasks()
	current := map[config.TableName]offsets.Task{}
	for _, task := range slices.Backward(tasks) { // a table's later entries wait for its first
		current[token.Entries()[task.Index].TableName] = task
	}
	return current
}

// track fills in the progress of a table that is being backfilled. Only the one that
// the activity is about gets a time left.
func (t *Table) track(f facts, task offsets.Task, moving bool) {
	entry, activity := f.stored.Token.Entries()[task.Index], f.stored.Activity
	if t.Backfill, t.Rows = BackfillCopying, task.Rows; len(task.Ranges) > 1 {
		t.RangesLeft = len(task.Ranges)
	}
	moving = moving && activity.Table == entry.TableName
	if entry.Repair || entry.Refill {
		if t.Backfill = BackfillRepair; moving {
			t.WaitingFor = activity.WaitingFor
		}
		return
	}
	if f.source != nil && f.source.estimates[entry.TableName] > 0 && entry.Where == "" {
		t.EstimatedRows = f.source.estimates[entry.TableName]
		t.Percent = new(float64(min(t.Rows*1000/t.EstimatedRows, 990)) / 10) // only done is 100
	}
	if !moving {
		return
	}
	read, elapsed := t.Rows-activity.Rows, f.now.Sub(activity.Since)
	if activity.WaitingFor != "" {
		t.Backfill, t.WaitingFor = BackfillWaiting, activity.WaitingFor
	} else if read > 0 && elapsed > 0 && t.EstimatedRows > t.Rows {
		t.SecondsLeft = seconds(elapsed.Seconds() * float64(t.EstimatedRows-t.Rows) / float64(read))
	}
}

// withoutConditions returns requests as a report may show them: conditions hold row values.
func withoutConditions(requests []offsets.Request) []offsets.Request {
	requests = slices.Clone(requests)
	for i := range requests {
		requests[i].Where = ""
	}
	return requests
}
