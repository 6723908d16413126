package schedule

import (
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/fault"
)

// maxTries is how many attempts a table without a key gets, and how often tracking
// may be discarded with no progress between.
const maxTries = 3

// emitStart begins an attempt at a table without a key, with a truncate record that
// voids all before it.
func (s *Scheduler) emitStart(r *reader) error {
	k := r.run
	if s.readAgain(r) {
		return nil
	}
	r.holding = k.attempts == maxTries-1 && s.config.Table(k.job.Table).PauseStream
	if r.holding {
		s.holders++
		s.log.Warn("the stream waits until the table is read", "table", k.job.Table)
	} else if r.window.Contended() {
		return s.contend(r)
	}
	if err := r.rows.emitTruncate(); err != nil {
		return err
	}
	r.truncateSent = true
	s.roster.Apply(k.table, health.Voided{Job: k.job})
	// Inserts need not wait for the rows, and so stay ahead of those that stream next.
	if !r.holding {
		s.replay(r)
	}
	return nil
}

// replay sends again the changes that the truncate record has voided and the read cannot see.
func (s *Scheduler) replay(r *reader) {
	for _, record := range r.window.Replay() {
		s.out.Put(record)
	}
}

// contend ends an attempt. After the last it returns the job's failure.
func (s *Scheduler) contend(r *reader) error {
	k := r.run
	name := k.job.Table
	k.attempts++
	if k.attempts == maxTries {
		return fault.New(fault.SnapshotTableContended, "%s has no key, and was updated, deleted from or truncated during each of %d attempts to read it", name, maxTries).
			Fix(`give it a primary key and REPLICA IDENTITY DEFAULT; or have the stream wait for it: table %q { on_contention = "pause_stream" }`, name.String())
	}
	s.log.Warn("table without a key changed while it was read: starting over", "table", name, "attempt", k.attempts+1)
	s.drop(r)
	return nil
}

// lags reports whether rows are read on a server that may be any way behind the stream.
// What a read misses of the changes is then no fault of the table, and must not halt it.
func (s *Scheduler) lags() bool { return s.config.Backfill.URL != nil }

// readAgain ends an attempt, and does not count it, if the standby is why its snapshot is
// of no use. It reports whether it did.
func (s *Scheduler) readAgain(r *reader) bool {
	name := r.run.job.Table
	switch {
	case r.window.Unsure():
		s.log.Info("a change to a table without a key was replayed just as its read began: starting over", "table", name)
	case s.lags() && r.window.Contended() && !s.config.Table(name).PauseStream: // with that, the last attempt cannot fail
		r.run.outdated++
		s.log.Warn("table without a key has changes that the standby had not replayed yet: starting over", "table", name,
			"remedy", `if this repeats, set on_contention = "pause_stream" for the table`)
	default:
		return false
	}
	s.drop(r)
	return true
}
