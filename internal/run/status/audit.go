package status

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/pgsource/pgsource/config"
	tablehistory "github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/offsets"
)

// An audit is overdue once it is a whole interval late, and at least minAuditGrace:
// it waits for the other tables' audits, and takes time itself.
const minAuditGrace = time.Hour

// NotAudited is the result of a table that waits for its first audit.
const NotAudited tablehistory.AuditResult = "none"

// Audit is the last audit of a table.
type Audit struct {
	Result tablehistory.AuditResult `json:"result"`
	// At is when it ended, or with NotAudited when the schedule began.
	At         time.Time `json:"at"`
	AgeSeconds float64   `json:"age_seconds"`
	Overdue    bool      `json:"overdue,omitempty"`

	Missing int64 `json:"missing,omitempty"`
	Stale   int64 `json:"stale,omitempty"`
	Ghosts  int64 `json:"ghosts,omitempty"`
	// Failure says why it failed.
	Failure string `json:"failure,omitempty"`
}

// noteAudit leaves out a result that no later audit would replace. It comes after the
// state of the backfill is known, since an audit waits for that.
func (t *Table) noteAudit(c *config.Connector, stored offsets.Table, now time.Time) {
	last := stored.History.Audit
	if c.Audit == nil || stored.Idle || last.At.IsZero() {
		return
	}
	age := max(now.Sub(last.At), 0)
	t.Audit = &Audit{
		Result: cmp.Or(last.Result, NotAudited), At: last.At, AgeSeconds: *seconds(age.Seconds()),
		Overdue: t.Backfill == BackfillDone && age > c.Audit.Interval+max(c.Audit.Interval, minAuditGrace),
		Missing: last.Missing, Stale: last.Stale, Ghosts: last.Ghosts, Failure: last.Failure,
	}
}

func (a *Audit) cell() string {
	switch {
	case a == nil:
		return "-"
	case a.Result == NotAudited:
		return "not yet"
	}
	return fmt.Sprintf("%s, %s ago", a.Result, duration(a.AgeSeconds))
}

// audits counts the tables by their last result, the worst first.
func (r Report) audits() string {
	counts := map[tablehistory.AuditResult]int{}
	for _, t := range r.Tables {
		if t.Audit != nil {
			counts[t.Audit.Result]++
		}
	}
	var parts []string
	for _, result := range []tablehistory.AuditResult{tablehistory.Failed, tablehistory.Different, tablehistory.Repaired, tablehistory.Equal} {
		if n := counts[result]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", result))
		}
	}
	if n := counts[NotAudited]; n > 0 {
		parts = append(parts, fmt.Sprint(n, " not yet audited"))
	}
	return strings.Join(parts, ", ")
}
