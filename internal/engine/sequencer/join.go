package sequencer

import (
	"slices"

	"github.com/pgsource/pgsource/offsets"
)

// On a server that MissesJoins, a transaction that was open when a table joined the
// publication can make the walsender take the table for unpublished from then on. So
// pgsource waits until those transactions are behind the slot, starts a new walsender,
// and then repairs the table.

// join is how far a table has come with that in this epoch.
type join struct {
	// poll is the first one to have listed the writers, or 0.
	poll    uint64
	writers []string
	// ended says that they have all ended, and confirmed counts the polls since SafeFrom
	// became durable.
	ended     bool
	confirmed int
}

// noteJoin looks at a table that has just been admitted.
func (ts *tableSet) noteJoin(t *table, old offsets.Table, poll *Poll) {
	// A first run, also after `recover`, makes its slot after the publication.
	newSlot := ts.firstRun || old.Topic != "" && old.Catalog.OID == 0
	if poll.MissesJoins() == "" || newSlot || poll.Publication.AllTables || old.Catalog.Membership == t.stored.Catalog.Membership {
		return
	}
	t.stored.History.Joining, t.stored.History.SafeFrom, t.join = true, 0, join{}
	if ts.save(t); !slices.Contains(ts.joiners, t) {
		ts.joiners = append(ts.joiners, t)
	}
}

func (ts *tableSet) joining() bool { return len(ts.joiners) > 0 }

// followJoins takes each joining table a step further, after a poll has been applied.
func (ts *tableSet) followJoins(poll *Poll) {
	ts.joiners = slices.DeleteFunc(ts.joiners, func(t *table) bool {
		h := &t.stored.History
		switch {
		case t.poll > poll.Serial:
			return false
		case t.stored.Idle: // it is pruned if it comes back
		case h.SafeFrom != 0 && ts.streamFrom >= h.SafeFrom:
			ts.afterJoin(t)
		default:
			ts.awaitWriters(t, poll)
			return false
		}
		h.Joining, h.SafeFrom = false, 0
		ts.save(t)
		return true
	})
}

func (ts *tableSet) awaitWriters(t *table, poll *Poll) {
	j, h := &t.join, &t.stored.History
	var open []string
	for oid := range t.stored.Catalog.Files {
		open = append(open, poll.Writers[oid]...)
	}
	switch {
	case h.SafeFrom != 0:
		if ts.pos.durable.LSN >= h.SafeFrom {
			j.confirmed++
		}
	case j.ended: // this poll began after their end, so the stream has passed their commits
		h.SafeFrom = ts.pos.at.LSN
		ts.save(t)
	default:
		if j.poll == 0 {
			j.poll, j.writers = poll.Serial, open
		}
		j.writers = slices.DeleteFunc(j.writers, func(w string) bool { return !slices.Contains(open, w) })
		j.ended = len(j.writers) == 0
	}
}

func (ts *tableSet) afterJoin(t *table) {
	const why = "it joined the publication on a PostgreSQL release with a bug that can omit its first changes"
	if ts.config.Backfills(t.stored.Name) && t.mirrors() {
		ts.repair(t)
	} else {
		ts.report(t, why)
	}
}

// mustReconnect reports whether a new walsender would start where it cannot miss a table.
func (ts *tableSet) mustReconnect() bool {
	return slices.ContainsFunc(ts.joiners, func(t *table) bool { return t.join.confirmed > 0 })
}
