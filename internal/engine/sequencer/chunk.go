package sequencer

import (
	"errors"
	"slices"
	"time"

	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/snapshot"
)

// progressEvery is how often the log shows a backfill's progress.
const progressEvery = 5 * time.Second

// emitChunks emits those that the stream has passed, from each reader in turn. One begins
// only in the first half of a batch, so that changes behind it do not wait long.
func (b *backfill) emitChunks() error {
	if b.token.IsComplete() {
		return nil
	}
	b.pace.observe(b.pos.at.Last.LSN, b.now)
	for passed := 0; passed < len(b.readers) && b.out.size < b.out.limit/2 && b.pace.room() > 0; b.turn = (b.turn + 1) % len(b.readers) {
		r := b.readers[b.turn]
		if passed++; len(r.queue) > 0 && b.pos.reached(r.queue[0].High) && r.hasTopic() {
			if err := b.emitFirst(r); err != nil {
				return err
			}
			passed = 0
		}
	}
	return nil
}

// emitFirst emits a reader's first chunk, or a slice of it, and lets a batch end there.
func (b *backfill) emitFirst(r *reader) error {
	b.tables.mark()
	chunk, k, before := r.queue[0], r.task, b.out.size
	whole, err := b.emitChunk(r, chunk)
	if errors.Is(err, record.ErrStaleType) { // the next poll will have the type
		b.out.rollBack()
		k.table.plan = nil
		b.drop(r)
		return nil
	}
	if err != nil {
		return err
	}
	b.pace.emitted(b.out.size-before, slices.Contains(b.tasks, k))
	sent := sentChunk{r, k, b.out.size - before, whole}
	sent.count(1)
	b.out.chunks = append(b.out.chunks, sent)
	if b.tables.mark(); whole && len(r.queue) > 0 {
		r.pop()
		r.faceNext()
	}
	return nil
}

// emitChunk reports false if there was room for a part only.
func (b *backfill) emitChunk(r *reader, chunk queued) (whole bool, err error) {
	switch chunk.Kind {
	case snapshot.Completion:
		b.drop(r)
		return true, b.complete()
	case snapshot.Start:
		return true, b.emitStart(r)
	default:
		return b.emitRows(r, chunk)
	}
}

func (b *backfill) complete() error {
	// Conditions hold row values, and a plan with them halts the first release.
	if slices.ContainsFunc(b.token.Entries(), func(e offsets.Entry) bool { return e.Where != "" }) {
		if err := b.install(nil, nil); err != nil {
			return err
		}
	}
	b.token, b.out.completes = b.token.MarkComplete(), true
	return b.saveToken(b.store.Cursor(b.token))
}

// emitStart begins an attempt at a table without a key, with a truncate record that
// voids all before it.
func (b *backfill) emitStart(r *reader) error {
	if b.readAgain(r) {
		return nil
	}
	t := r.task.table
	if r.holding = r.task.attempts == maxTries-1 && b.config.Table(t.stored.Name).PauseStream; r.holding {
		b.holders++
		b.log.Warn("the stream waits until the table is read", "table", t.stored.Name)
	} else if r.window.Contended() {
		return b.contend(r)
	}
	r.truncateSent, t.stored.Copied = true, false
	b.tables.save(t)
	if err := b.emitTruncate(t, r.rows.encoder, b.ownEvent()); err != nil {
		return err
	}
	// Inserts need not wait for the rows, and so stay ahead of those that stream next.
	if !r.holding {
		b.replay(r)
	}
	return nil
}

// replay sends again the changes that the truncate record has voided and the read cannot see.
func (b *backfill) replay(r *reader) {
	for _, record := range r.window.Replay() {
		b.out.put(record)
	}
}

// emitRows emits the rows that no change has overtaken, and the token that follows them.
func (b *backfill) emitRows(r *reader, chunk queued) (whole bool, err error) {
	k, first := r.task, r.sent
	// A key that has moved to another partition leaves the old one first.
	if first == 0 {
		if err := b.emitGhosts(r, chunk.Chunk); err != nil {
			return false, err
		}
	}
	if k.entry.DeletesOnly {
		r.sent = len(chunk.Rows)
	} else if err := b.emitSlice(r, chunk.Chunk); err != nil {
		return false, err
	}

	if whole = r.sent == len(chunk.Rows); chunk.Bound != nil && whole {
		chunk.span.After = chunk.Bound
	} else if chunk.Bound != nil {
		chunk.span.After = r.job.BoundOf(chunk.Rows[r.sent-1].Unpack(nil))
	}
	k.rows, k.discards, k.progressed = k.rows+int64(r.sent-first), 0, b.now
	if whole && chunk.Last {
		return true, b.finishSpan(r, chunk.span)
	}
	if b.now.Sub(k.logged) >= progressEvery {
		k.logged = b.now
		b.log.Info("backfill progress", "table", k.entry.TableName, "rows", k.rows, "estimate", r.job.Table.Estimate)
	}
	return whole, b.saveCursor()
}

// emitSlice emits one row or more, for as long as there is room. It encodes the first one
// itself, and so learns the stamp that gives the other rows' drafts their position.
func (b *backfill) emitSlice(r *reader, chunk *snapshot.Chunk) error {
	t, limit := r.task.table, b.out.size+min(b.out.limit-b.out.size, b.pace.room())
	ev := b.ownEvent()
	ev.Op, ev.Time = record.Read, chunk.Time
	if r.rows.outbox != nil {
		return r.rows.outbox.emit(&r.reading, chunk.Rows, &ev, limit)
	}
	var stamp *record.Stamp
	for first := r.sent; r.sent < len(chunk.Rows) && (r.sent == first || b.out.size < limit); r.sent++ {
		var draft record.Draft
		if chunk.Drafts != nil {
			draft = chunk.Drafts[r.sent]
		}
		if draft.Identity != nil && r.window.Overtaken(draft.Identity) || b.emitDraft(t, &ev, draft, stamp) {
			continue
		}
		before := len(b.out.Records)
		identity, err := r.rows.address(&ev, chunk.Rows[r.sent])
		if err == nil && (identity == nil || !r.window.Overtaken(identity)) {
			err = b.emit(t, r.rows.encoder, &ev)
		}
		if err == nil && draft.Record != nil && len(b.out.Records) == before+1 {
			stamp = record.NewStamp(draft.Record, b.out.Records[before])
		}
		if err = b.tables.leaveOutRow(t, r.rows.encoder, &ev, err); err != nil {
			return err
		}
	}
	return nil
}

// emitGhosts deletes keys that are in the topic but not the table. No change reaches
// a key on the wrong partition, so none can overtake its delete.
func (b *backfill) emitGhosts(r *reader, chunk *snapshot.Chunk) error {
	t, encoder := r.task.table, r.rows.encoder
	ev := b.ownEvent()
	ev.Op, ev.Time = record.Delete, chunk.Time
	for _, ghost := range chunk.Ghosts {
		if ghost.Partition == kafka.Partition(ghost.Key, t.stored.Partitions) && r.window.Overtaken(ghost.Key) {
			continue
		}
		ev.Key, ev.Partition = ghost.Key, ghost.Partition
		if err := b.tables.leaveOutRow(t, encoder, &ev, b.emit(t, encoder, &ev)); err != nil {
			return err
		}
	}
	return nil
}
