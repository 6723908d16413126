package status

import (
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/offsets"
)

// scanned returns the tables whose scans have begun.
func scanned(stored *offsets.State) (names []config.TableName) {
	for _, j := range stored.Token.All() {
		if j.Begun && j.Select == job.Scan {
			names = append(names, j.Table)
		}
	}
	return names
}

// track fills in the progress of a table whose job has begun. Only the one that the
// activity is about gets a time left.
func (t *Table) track(f facts, j *job.Job, moving bool) {
	activity := f.stored.Activity
	t.Backfill, t.Rows = BackfillCopying, j.Cursor.Rows
	if len(j.Cursor.Ranges) > 1 {
		t.RangesLeft = len(j.Cursor.Ranges)
	}
	moving = moving && activity.Table == j.Table
	if j.Select != job.Scan || j.Origin == job.Migration {
		t.Backfill = BackfillRepair
	}
	if j.Select != job.Scan {
		if moving {
			t.WaitingFor = activity.WaitingFor
		}
		return
	}
	if f.source != nil && f.source.estimates[j.Table] > 0 && j.Where == "" {
		t.EstimatedRows = f.source.estimates[j.Table]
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
