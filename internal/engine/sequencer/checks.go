package sequencer

import (
	"fmt"
	"slices"
	"time"

	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
)

// With on_schema_change = "repair", repairs wait until no poll has found DDL for
// quietTime, so that a series of migrations causes one for each table. None waits
// longer than maxQuietWait.
const (
	quietTime    = 10 * time.Second
	maxQuietWait = 5 * time.Minute
)

// Check asks whether a table equals its topic. It runs beside the backfill, and sends nothing.
type Check struct {
	Plan       *tables.Plan
	Partitions int32
	// Audit says that the schedule asks for it, not DDL.
	Audit bool

	table *table
	// These are the table's, when the check began.
	version, doubts uint64
	leftOut         int64
}

// Differences counts the rows that a topic lacks, has with other values, and alone has.
type Differences struct{ Missing, Stale, Ghosts int64 }

// checks compares tables with their topics, one at a time: first those that DDL has put
// in doubt, and then those that are due for an audit.
type checks struct {
	*shared
	tables *tableSet
	// drain is Options.Drain, which runs no audit and waits for no quiet.
	drain   bool
	current *Check
	// due are the tables to audit, longest due first, as of the last poll.
	due []*table
}

// Check returns the comparison that should be running, or nil. The same one is the same pointer.
func (s *Sequencer) Check() *Check { return s.checks.current }

// Checked takes the result of a comparison. Unless a failure is a halt, it is made again.
func (s *Sequencer) Checked(c *Check, found Differences, err error) {
	s.step(func() error {
		s.checks.finish(c, found, err)
		return nil
	})
}

func (cs *checks) busy() bool { return len(cs.tables.doubted) > 0 && !cs.paused() }

// settled reports whether a table is delivered, and has nothing left to send.
func settled(t *table) bool { return !t.stored.Idle && t.entries == 0 && t.plan != nil }

// steer drops a check whose result would be out of date, and starts the next. caughtUp
// says that every poll has been applied.
func (cs *checks) steer(caughtUp bool) {
	if c := cs.current; c != nil {
		if t := c.table; t.version != c.version || t.doubts != c.doubts || c.Audit == (t.stored.Check != "") || t.entries > 0 || cs.paused() {
			cs.current = nil
		}
	}
	if cs.busy() {
		cs.steerDoubted(caughtUp)
	}
	for ; cs.current == nil && len(cs.due) > 0 && !cs.paused(); cs.due = cs.due[1:] {
		if t := cs.due[0]; cs.isDue(t) {
			cs.start(t, true)
		}
	}
}

func (cs *checks) steerDoubted(caughtUp bool) {
	ts, repairs := cs.tables, cs.config.RepairSchemaChanges
	quiet := caughtUp && (cs.drain || cs.now.Sub(ts.altered) >= quietTime)
	// This runs after each transaction, so it must be quick while there is nothing to do.
	if repairs && !quiet && cs.now.Sub(ts.doubted[0].doubted) < maxQuietWait || !repairs && cs.current != nil && !cs.current.Audit {
		return
	}
	ts.doubted = slices.DeleteFunc(ts.doubted, func(t *table) bool {
		switch {
		case t.stored.Check == "" || !settled(t):
		case repairs && !quiet && cs.now.Sub(t.doubted) < maxQuietWait:
		case repairs && t.keyed(): // a repair makes the comparison by itself
			cs.log.Info("table will be repaired", "table", t.stored.Name, "cause", t.stored.Check)
			ts.repair(t)
		case cs.current == nil || cs.current.Audit:
			cs.start(t, false)
		}
		return t.stored.Check == ""
	})
}

func (cs *checks) start(t *table, audit bool) {
	cs.current = &Check{
		Plan: t.plan, Partitions: t.stored.Partitions, Audit: audit,
		table: t, version: t.version, doubts: t.doubts, leftOut: t.stored.History.LeftOut.Total,
	}
}

// isDue leaves out a table that has had no backfill, as its topic need not have every row.
func (cs *checks) isDue(t *table) bool {
	last, interval := t.stored.History.Audit.At, cs.config.Audit.Interval
	if t.stored.History.Audit.Result == history.Failed {
		interval = min(interval, maxRetry)
	}
	return settled(t) && t.mirrors() && t.stored.Copied && t.stored.Check == "" && !last.IsZero() && cs.now.Sub(last) >= interval
}

// schedule finds the tables that are due for an audit, after a poll has been applied.
func (cs *checks) schedule() {
	if cs.config.Audit == nil || cs.drain {
		return
	}
	cs.due = nil
	for _, t := range cs.tables.inOrder() {
		if audit := &t.stored.History.Audit; audit.At.IsZero() && t.stored.Copied && t.mirrors() && !t.stored.Idle {
			audit.At = cs.timestamp()
			cs.tables.save(t)
		} else if cs.isDue(t) {
			cs.due = append(cs.due, t)
		}
	}
	slices.SortStableFunc(cs.due, func(a, b *table) int { return a.stored.History.Audit.At.Compare(b.stored.History.Audit.At) })
}

// timestamp is now as it will be stored.
func (s *shared) timestamp() time.Time { return s.now.UTC().Truncate(time.Millisecond) }

func (cs *checks) finish(c *Check, found Differences, err error) {
	if c != cs.current {
		return
	}
	t, ts, halt := c.table, cs.tables, fault.As(err)
	if cs.current = nil; err != nil && halt == nil { // the other tables go first
		if c.Audit {
			cs.due = append(cs.due, t)
		} else {
			ts.doubted = append(slices.DeleteFunc(ts.doubted, func(other *table) bool { return other == t }), t)
		}
		return
	}
	why, repairs := t.stored.Check, cs.config.RepairSchemaChanges
	if c.Audit {
		t.stored.History.Audit = auditOf(cs.timestamp(), found, halt)
		why, repairs = auditCause(t.stored.History.Audit), cs.config.Audit.Repair
	}
	unlikely := t.stored.History.Unlikely
	t.stored.Check, t.stored.History.Unlikely = "", false
	ts.save(t)
	switch {
	case halt != nil:
		if cs.log.Warn("could not compare the table with its topic", "table", t.stored.Name, "error", halt.Error(), "remedy", halt.Remedy); !c.Audit && !unlikely {
			ts.report(t, why)
		}
	case found == Differences{}:
		cs.log.Info("table equals its topic", "table", t.stored.Name, "audit", c.Audit)
		leftOut := &t.stored.History.LeftOut
		t.stored.NeedsBackfill, leftOut.Open = "", leftOut.Total-c.leftOut
	case repairs:
		cs.log.Warn("table will be repaired", "table", t.stored.Name, "cause", why)
		ts.repair(t)
	default:
		ts.report(t, why)
	}
}

func auditCause(a history.Audit) string {
	return fmt.Sprintf("an audit found %d missing rows, %d stale rows and %d ghosts", a.Missing, a.Stale, a.Ghosts)
}

func auditOf(at time.Time, found Differences, failure *fault.Halt) history.Audit {
	switch {
	case failure != nil:
		return history.Audit{At: at, Result: history.Failed, Failure: failure.Error()}
	case found == Differences{}:
		return history.Audit{At: at, Result: history.Equal}
	}
	return history.Audit{At: at, Result: history.Different, Missing: found.Missing, Stale: found.Stale, Ghosts: found.Ghosts}
}
