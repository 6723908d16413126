package status

import (
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
)

// LeftOut counts the changes and backfill rows of a table that could not be delivered.
type LeftOut struct {
	// Total only grows. Open counts those that the topic may still lack.
	Total int64 `json:"total"`
	Open  int64 `json:"open"`
	// Reason is the latest one's.
	Reason fault.Reason `json:"reason"`
	// Notices is the topic that has a notice for each.
	Notices string `json:"notices"`
}

// Retry says when a table that was set aside is tried again.
type Retry struct {
	Failures int       `json:"failures"`
	At       time.Time `json:"at"`
	// Seconds is the time until then, or 0 if that has passed.
	Seconds float64 `json:"seconds"`
}

// noteTrouble fills in what on_error = "isolate" has stored of a table.
func (t *Table) noteTrouble(c *config.Connector, stored offsets.Table, now time.Time) {
	h := stored.History
	t.WhereFailed = h.Declined
	if h.LeftOut.Total > 0 {
		t.LeftOut = &LeftOut{h.LeftOut.Total, h.LeftOut.Open, h.LeftOut.Reason, tables.ErrorsTopic(c).Name}
	}
	if c.Isolate && stored.Problem != nil && h.Retry.Failures > 0 {
		t.Retry = &Retry{h.Retry.Failures, h.Retry.At, *seconds(max(h.Retry.At.Sub(now), 0).Seconds())}
	}
	if t.RowsToReread = len(h.Unfilled); h.Outbox != nil {
		t.Outbox = &Outbox{h.Outbox.Topics}
	}
}

// PartialRepair is a repair that leaves most of a table's rows alone.
type PartialRepair string

// The partial repairs.
const (
	RepairDeletes PartialRepair = "deletes" // of the keys that a truncate or a swap has removed
	RepairToast   PartialRepair = "toast"   // of the rows that went out with a placeholder
	RepairWhere   PartialRepair = "where"   // of the rows that --where has chosen
)

// partialRepair returns "" for an entry that makes every row right.
func partialRepair(e offsets.Entry) PartialRepair {
	switch {
	case e.Refill:
		return RepairToast
	case e.DeletesOnly:
		return RepairDeletes
	case e.Where != "":
		return RepairWhere
	}
	return ""
}

func (p PartialRepair) sentence() string {
	switch p {
	case RepairToast:
		return "rows that lack their large values"
	case RepairWhere:
		return "rows chosen by --where"
	default:
		return "deletes for keys that are gone"
	}
}
