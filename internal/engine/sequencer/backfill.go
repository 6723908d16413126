package sequencer

import (
	"errors"
	"slices"

	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/snapshot"
)

// Job is what a reader should be doing.
type Job struct {
	snapshot.Job
	// Plan is nil for the job that delivers the completion.
	Plan *tables.Plan
}

// backfill is the progress token, the tasks that are made of its entries, and the readers
// that work on them.
type backfill struct {
	*shared
	tables *tableSet
	// windowLimit is Limits.Window.
	windowLimit int

	// token is as it was last stored. tasks and begun are its present progress.
	token offsets.Token
	tasks []*task
	begun int

	readers    []*reader
	generation uint64
	// holders counts the readers that are holding.
	holders int
	// turn is the reader whose chunks are emitted first.
	turn     int
	pace     pace
	activity offsets.Activity
	// waiting says that no job can start before the next answer, and ended that none will.
	waiting, ended bool
}

func newBackfill(s *shared, ts *tableSet, token offsets.Token, limits Limits) backfill {
	b := backfill{shared: s, tables: ts, token: token, windowLimit: limits.Window, pace: newPace(limits.Slice, s.pos.at.Last.LSN)}
	for range max(s.config.Backfill.Readers, 1) {
		b.readers = append(b.readers, new(reader))
	}
	var stored []offsets.Task
	stored, b.begun = token.Tasks()
	for _, progress := range stored {
		k := &task{index: progress.Index, entry: token.Entries()[progress.Index]}
		k.resume(progress.Ranges, progress.Rows)
		b.tasks = append(b.tasks, k)
	}
	b.countEntries()
	return b
}

// Readers is how many readers there are. They are numbered from 0.
func (s *Sequencer) Readers() int { return len(s.backfill.readers) }

// Job returns what a reader should be doing, or nil. The same job is the same pointer.
func (s *Sequencer) Job(reader int) *Job { return s.backfill.readers[reader].job }

// GateOpen reports whether a reader may read another chunk.
func (s *Sequencer) GateOpen(reader int) bool { return s.backfill.gateOpen(s.backfill.readers[reader]) }

// JobFailed says that a reader could not finish a job. Unless the failure is a halt,
// a new job goes on from the token. The stream goes on in either case.
func (s *Sequencer) JobFailed(job *Job, err error) {
	s.step(func() error {
		b, halt := &s.backfill, fault.As(err)
		r := b.readerOf(job.Generation)
		if r == nil {
			return nil
		}
		r.proven = false
		switch k := r.task; {
		case halt == nil && b.blocked(k):
			return b.giveTurn(k)
		case halt == nil:
			b.drop(r)
		case k == nil:
			s.haltLater(err)
		case k.entry.Optional:
			s.tables.report(k.table, "it could not be compared with its topic: "+halt.Detail)
			return b.finishEntry(k)
		case ofConnection(halt, job):
			s.haltLater(err)
		case k.table.route.Outbox && b.config.Isolate: // to set it aside would lose its new events too
			b.log.Error("gave up the outbox's backfill; its new events continue", "table", k.entry.TableName, "error", halt.Error())
			s.tables.stopOldRows(k.table)
			return b.finishEntry(k)
		case k.entry.Where != "" && halt.Reason == fault.SnapshotFailed:
			b.decline(k.table, halt.Detail)
			return b.finishEntry(k)
		default:
			if err = b.setAside(k.table, err); err != nil {
				s.haltLater(err)
			}
		}
		return nil
	})
}

// ofConnection reports whether a job's halt is about the server that it reads or the login
// there, and so would stop the read of any table. A repair can also be denied its own topic.
func ofConnection(halt *fault.Halt, job *Job) bool {
	return halt.Reason == fault.SourceUnsuitable || halt.Reason == fault.AccessDenied && !job.Repair
}

// readerOf returns nil if the job has been dropped.
func (b *backfill) readerOf(generation uint64) *reader {
	if at := slices.IndexFunc(b.readers, func(r *reader) bool { return r.job != nil && r.job.Generation == generation }); at >= 0 {
		return b.readers[at]
	}
	return nil
}

// setAside is that of the tables, and is nil if the table was set aside.
func (b *backfill) setAside(t *table, failure error) error {
	if err := b.tables.setAside(t, failure); !errors.Is(err, errSetAside) {
		return err
	}
	b.tables.retrying = true
	return b.follow()
}

// report stores the activity of a task that waits at the barrier, or else of the first.
func (b *backfill) report() {
	activity := b.activity
	if at := slices.IndexFunc(b.readers, func(r *reader) bool { return r.waitingFor != "" }); at >= 0 {
		activity = b.readers[at].task.activity
		activity.WaitingFor = b.readers[at].waitingFor
	} else if at := slices.IndexFunc(b.tasks, func(k *task) bool { return k.prepared }); at >= 0 {
		activity = b.tasks[at].activity
	}
	if activity != b.activity {
		b.activity = activity
		b.out.put(b.store.Activity(activity))
	}
}
