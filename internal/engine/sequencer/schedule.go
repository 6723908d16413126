package sequencer

import (
	"errors"
	"slices"

	"github.com/pgsource/pgsource/snapshot"
)

// startJobs finds work for the free readers, once the token's plan is durable. Earlier
// tasks come first, and the next entry is begun when those have no range to give.
func (b *backfill) startJobs() (err error) {
	for err == nil && !b.token.IsComplete() && b.pos.durable.Token == b.token.ID() && !b.waiting && !b.ended && !b.paused() {
		r := b.freeReader()
		if r == nil {
			break
		}
		switch k, t := b.nextTask(); {
		case k != nil && t == nil:
			err = b.finishEntry(k)
		case k != nil:
			err = b.setAside(t, b.start(r, k, t))
		case b.mayBegin():
			err = b.begin()
		default:
			if len(b.tasks) == 0 && !b.busy() {
				b.assign(r, &Job{}, nil)
			}
			return nil
		}
	}
	if errors.Is(err, errLater) {
		b.waiting, err = true, nil
	}
	return err
}

func (b *backfill) busy() bool {
	return slices.ContainsFunc(b.readers, func(r *reader) bool { return r.job != nil })
}

// nextTask returns one that a reader can start on, or one with no table if there is
// nothing left to do for it. A table's entries are done in order.
func (b *backfill) nextTask() (*task, *table) {
	for i, k := range b.tasks {
		if k.freeSpan() == nil || slices.ContainsFunc(b.tasks[:i], func(earlier *task) bool { return earlier.entry.TableName == k.entry.TableName }) {
			continue
		}
		switch t := b.tables.byName[k.entry.TableName]; {
		case t == nil || t.stored.Idle, k.entry.Refill && len(t.stored.History.Unfilled) == 0, k.entry.Repair && !t.mirrors():
			return k, nil
		case t.route.Outbox && !t.sendsOldRows():
			return k, nil
		case t.plan == nil: // the stream has yet to reach a poll of it
		case k.entry.Repair && (t.unacked > 0 || b.repairing()): // a repair reads what was sent before it
		default:
			return k, t
		}
	}
	return nil, nil
}

// repairing reports whether a repair runs. There is memory for one comparison only.
func (b *backfill) repairing() bool {
	return slices.ContainsFunc(b.readers, func(r *reader) bool { return r.job != nil && r.job.Repair })
}

// mayBegin reports whether the next entry can become a task. One reader works on one at a
// time. Several may also have some that wait, but the cursor must stay small.
func (b *backfill) mayBegin() bool {
	aboutToCut := func(r *reader) bool {
		return r.job != nil && r.job.CutFor > 0 && r.job.Table.Estimate >= 2*int64(b.config.Backfill.ChunkRows)
	}
	return b.begun < len(b.token.Entries()) && len(b.tasks) < 2*len(b.readers)-1 && !slices.ContainsFunc(b.readers, aboutToCut)
}

func (b *backfill) begin() error {
	k := &task{index: b.begun, entry: b.token.Entries()[b.begun]}
	k.resume(everyKey, 0)
	if b.tasks, b.begun = append(b.tasks, k), b.begun+1; len(b.tasks) == 1 {
		return nil // the activity shows it
	}
	return b.saveCursor()
}

// start gives a reader a free range of a task.
func (b *backfill) start(r *reader, k *task, t *table) error {
	plan := t.plan
	rows, err := b.newRowEncoder(t, b.tables.encoders.format)
	if err != nil {
		return err
	}
	job := &Job{plan.Job(t.stored.Partitions), plan}
	if job.Where, err = chosenRows(k.entry, plan); err != nil {
		b.decline(t, err.Error())
		return b.finishEntry(k)
	}
	// An outbox's rows are encoded where their topics are known, and in the order of their keys.
	plain := k.walks() && !t.route.Outbox
	if plain {
		if job.Draft, err = b.newDrafter(t); err != nil {
			return err
		}
	}
	if !k.prepared {
		if err := b.prepare(k, t); err != nil {
			return err
		}
	}
	job.Outdated = k.outdated
	span := k.freeSpan()
	switch {
	case k.entry.Refill:
		job.Only = refill(t.stored.History.Unfilled, len(plan.Identity))
	case k.entry.Repair:
		job.Repair = plan.Keyed()
	case plain && plan.Keyed() && !span.sampled && len(k.spans) < len(b.readers):
		job.CutFor, job.NoBarrier = len(b.readers), true
	}
	if r.reading = (reading{task: k, version: t.version, rows: rows}); r.lastTask != k {
		r.lastTask, r.unacked = k, 0
	}
	b.assign(r, job, span)
	b.report()
	return nil
}

// goOn gives a reader that has read its range to the end another of the same task. It
// need not wait until its chunks are emitted, nor pass the barrier again.
func (b *backfill) goOn(r *reader) {
	if span := r.task.freeSpan(); span != nil {
		job := *r.job
		job.Continues = true
		b.assign(r, &job, span)
	}
}

func (b *backfill) assign(r *reader, job *Job, span *span) {
	b.generation++
	if job.Generation, r.job, r.span = b.generation, job, span; span != nil {
		job.After, job.End, span.reader = span.After, span.End, r
	}
}

// Deliver takes a chunk from a reader. It is pending until the stream, between
// transactions, has passed its high watermark.
func (s *Sequencer) Deliver(chunk *snapshot.Chunk) {
	s.step(func() error {
		b := &s.backfill
		r := b.readerOf(chunk.Generation)
		if r == nil {
			return nil
		}
		if r.proven = r.proven || chunk.Kind != snapshot.Horizon && chunk.Kind != snapshot.Start; chunk.Kind == snapshot.Cuts {
			return b.cut(r, chunk.Cuts)
		}
		if b.enqueue(r, chunk); chunk.Last {
			b.goOn(r)
		}
		if chunk.WaitingFor != r.waitingFor {
			r.waitingFor = chunk.WaitingFor
			b.report()
		}
		if chunk.WaitingFor != "" && b.blocked(r.task) {
			return b.giveTurn(r.task)
		}
		return nil
	})
}
