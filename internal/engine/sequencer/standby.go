package sequencer

import (
	"maps"

	"github.com/pgsource/pgsource/wal"
)

// lags reports whether rows are read on a server that may be any way behind the stream.
// What a read misses of the changes is then no fault of the table, and must not halt it.
func (b *backfill) lags() bool { return b.config.Backfill.URL != nil }

// readAgain ends an attempt at a table without a key, and does not count it, if the
// standby is why its snapshot is of no use. It reports whether it did.
func (b *backfill) readAgain(r *reader) bool {
	name := r.task.table.stored.Name
	switch {
	case r.window.Unsure():
		b.log.Info("a change to a table without a key was replayed just as its read began: starting over", "table", name)
	case b.lags() && r.window.Contended() && !b.config.Table(name).PauseStream: // with that, the last attempt cannot fail
		r.task.outdated++
		b.log.Warn("table without a key has changes that the standby had not replayed yet: starting over", "table", name,
			"remedy", `if this repeats, set on_contention = "pause_stream" for the table`)
	default:
		return false
	}
	b.drop(r)
	return true
}

// noteCommit remembers where the open transaction commits, since it has put something in a
// table's history. A standby's snapshot can judge it only by that.
func (ts *tableSet) noteCommit() {
	if !ts.config.Postgres.Standby || !ts.pos.open {
		return
	}
	if ts.noted == nil {
		ts.noted = map[uint32]wal.LSN{}
	}
	ts.noted[ts.pos.xid] = ts.pos.commit.LSN
}

// seenBy returns whether a poll saw a transaction that is in a table's history. One that
// a standby may have seen counts, which at worst has the table compared with its topic.
func (ts *tableSet) seenBy(poll *Poll) func(xid uint32) bool {
	if poll.Horizon.Replay.Before == 0 {
		return poll.Horizon.Sees
	}
	return func(xid uint32) bool {
		commit, recent := ts.noted[xid]
		return !recent || poll.Horizon.MaySee(xid, commit)
	}
}

// forgetSeen drops the commits that an applied poll, and so each later one, has seen.
// Those of an earlier epoch were replayed before this one's first poll.
func (ts *tableSet) forgetSeen(poll *Poll) {
	replayed := poll.Horizon.Replay.Before // 0 on a primary, whose snapshots need no commits
	maps.DeleteFunc(ts.noted, func(_ uint32, commit wal.LSN) bool { return replayed == 0 || commit < replayed })
}
