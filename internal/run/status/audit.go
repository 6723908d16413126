package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/offsets"
)

// An audit is overdue once it is a whole interval late, and at least minAuditGrace:
// it waits for the other tables' audits, and takes time itself.
const minAuditGrace = time.Hour

// NotAudited is the result of a table that waits for its first audit.
const NotAudited health.AuditResult = "none"

// Audit is the last audit of a table.
type Audit struct {
	Result health.AuditResult `json:"result"`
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
// state of the backfill is known, since an audit waits for that. busy says that audits are
// getting on at the pace that keeps them to their share of the time.
func (t *Table) noteAudit(c *config.Connector, stored offsets.Table, now time.Time, busy bool) {
	last, interval := stored.Audit, c.Audit.Every()
	if c.Audit.Disabled || stored.Idle() || last.At.IsZero() || t.TopicExpires {
		return
	}
	age := max(now.Sub(last.At), 0)
	t.Audit = &Audit{
		Result: cmp.Or(last.Result, NotAudited), At: last.At, AgeSeconds: *seconds(age.Seconds()),
		Overdue: t.Backfill == BackfillDone && age > interval+max(interval, minAuditGrace) && !busy,
		Missing: last.Missing, Stale: last.Stale, Ghosts: last.Ghosts, Failure: last.Failure,
	}
}

// pacingAudits reports whether audits have no interval to keep, and one is under way or has just been made.
func pacingAudits(c *config.Connector, f facts, moving bool) bool {
	busy := slices.ContainsFunc(f.stored.Token.All(), func(j *job.Job) bool { return j.Origin == job.Audit })
	for _, t := range f.stored.Tables {
		busy = busy || t.Audit.Took > 0 && f.now.Before(t.Audit.RestsUntil().Add(minAuditGrace))
	}
	return busy && moving && c.Audit.Interval == 0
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
	counts := map[health.AuditResult]int{}
	for _, t := range r.Tables {
		if t.Audit != nil {
			counts[t.Audit.Result]++
		}
	}
	var parts []string
	for _, result := range []health.AuditResult{health.Failed, health.Different, health.Repaired, health.Equal} {
		if n := counts[result]; n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", result))
		}
	}
	if n := counts[NotAudited]; n > 0 {
		parts = append(parts, fmt.Sprint(n, " not yet audited"))
	}
	return strings.Join(parts, ", ")
}
