package sequencer

import (
	"context"
	"errors"
	"time"

	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/internal/row"
	"github.com/pgsource/pgsource/snapshot"
)

// progressEvery is how often the log shows a backfill's progress.
const progressEvery = 5 * time.Second

// Deliver takes a chunk from the reader. It is pending until the stream, between
// transactions, has passed its high watermark.
func (s *Sequencer) Deliver(ctx context.Context, chunk *snapshot.Chunk) {
	s.step(ctx, func() error {
		b := &s.backfill
		if b.job == nil || chunk.Generation != b.job.Generation {
			return nil
		}
		if chunk.Kind == snapshot.Horizon && chunk.WaitingFor != b.activity.WaitingFor {
			b.activity.WaitingFor = chunk.WaitingFor
			s.out.put(s.Store.Activity(b.activity))
		}
		if b.window == nil {
			b.window = snapshot.NewWindow(chunk.Snapshot)
		}
		if b.queue = append(b.queue, chunk); len(b.queue) == 1 {
			b.faceNext()
		}
		return nil
	})
}

// faceNext moves the window's horizon up to the first chunk that has something to emit.
func (r *reading) faceNext() {
	for ; len(r.queue) > 0; r.pop() {
		chunk := r.queue[0]
		if chunk.Kind != snapshot.Completion && !r.voided {
			r.window.Advance(chunk.Snapshot)
		}
		if chunk.Kind != snapshot.Horizon {
			return
		}
	}
}

func (r *reading) pop() { r.queue[0], r.queue = nil, r.queue[1:] }

// emitChunks emits those that the stream has passed. They take no more than half a
// batch and a chunk, so that changes behind them do not wait long.
func (s *Sequencer) emitChunks() error {
	b := &s.backfill
	for len(b.queue) > 0 && s.reached(b.queue[0].High) && s.out.size < s.Limits.Batch/2 {
		s.out.mark(s.at)
		chunk := b.queue[0]
		b.pop()
		var err error
		switch chunk.Kind {
		case snapshot.Completion:
			s.Log.Info("backfill complete")
			s.token = s.token.MarkComplete()
			s.leaveTable()
			err = s.saveCursor()
		case snapshot.Start:
			err = s.emitStart()
		case snapshot.Rows, snapshot.Horizon:
			err = s.emitRows(chunk)
		}
		if errors.Is(err, record.ErrStaleType) { // the next look will have the type
			s.out.rollBack()
			b.table.def = nil
			s.dropJob()
			return nil
		}
		if err != nil {
			return err
		}
		s.out.chunks++
		b.unacked++
		s.out.mark(s.at)
		b.faceNext()
	}
	return nil
}

// emitStart begins an attempt at a table without a key, with a t that voids all before it.
func (s *Sequencer) emitStart() error {
	b := &s.backfill
	b.holding = b.attempts == maxTries-1 && s.Config.Overrides[b.table.stored.Name].PauseStream
	if b.holding {
		s.Log.Warn("the stream waits until the table is read", "table", b.table.stored.Name)
	} else if b.window.Contended() {
		return s.contend()
	}
	b.voided, b.table.stored.Copied = true, false
	s.save(b.table)
	if err := s.emitTruncate(b.table, b.encoder, s.ownEvent()); err != nil {
		return err
	}
	// Inserts need not wait for the rows, and so stay ahead of those that stream next.
	if !b.holding {
		s.replay()
	}
	return nil
}

// replay sends again the changes that the t has voided and the read cannot see.
func (s *Sequencer) replay() {
	for _, r := range s.backfill.window.Replay() {
		s.out.put(r)
	}
}

// emitRows emits the rows that no change has overtaken, and the token that follows them.
func (s *Sequencer) emitRows(chunk *snapshot.Chunk) (err error) {
	// A key that has moved to another partition leaves the old one first.
	if err := s.emitGhosts(chunk); err != nil {
		return err
	}
	b, t := &s.backfill, s.backfill.table
	ev := s.ownEvent()
	ev.Op, ev.Time = record.Read, chunk.Time
	var tuple row.Tuple
	for _, packed := range chunk.Rows {
		tuple = packed.Unpack(tuple)
		if t.key != nil {
			if ev.Key, err = b.encoder.AppendKey(ev.Key[:0], tuple); err != nil {
				return err
			}
			if b.window.Overtaken(ev.Key) {
				continue
			}
		}
		ev.After, ev.Partition = tuple, s.out.partition(ev.Key, t.stored.Partitions)
		if err := s.emit(t, b.encoder, &ev); err != nil {
			return err
		}
	}

	bound := chunk.Bound
	if bound == nil {
		bound = s.token.Bound()
	}
	s.token, b.discards = s.token.Advance(bound, int64(len(chunk.Rows))), 0
	if chunk.Last {
		return s.finishTable()
	}
	if s.now.Sub(b.logged) >= progressEvery {
		b.logged = s.now
		s.Log.Info("backfill progress", "table", t.stored.Name, "rows", s.token.Rows(), "estimate", t.def.Estimate)
	}
	return s.saveCursor()
}

// emitGhosts deletes keys that are in the topic but not the table. No change reaches
// a key on the wrong partition, so none can overtake its delete.
func (s *Sequencer) emitGhosts(chunk *snapshot.Chunk) error {
	b, t := &s.backfill, s.backfill.table
	ev := s.ownEvent()
	ev.Op, ev.Time = record.Delete, chunk.Time
	for _, ghost := range chunk.Ghosts {
		if ghost.Partition == s.out.partition(ghost.Key, t.stored.Partitions) && b.window.Overtaken(ghost.Key) {
			continue
		}
		ev.Key, ev.Partition = ghost.Key, ghost.Partition
		if err := s.emit(t, b.encoder, &ev); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sequencer) finishTable() error {
	b, t := &s.backfill, s.backfill.table
	s.replay()
	if b.job.Repair {
		s.Log.Info("repair finished", "table", t.stored.Name)
	} else {
		s.Log.Info("backfill finished", "table", t.stored.Name, "rows", s.token.Rows())
		t.stored.Copied, t.stored.Rows = true, s.token.Rows()
	}
	if t.entries == 1 {
		t.stored.NeedsBackfill = ""
	}
	s.save(t)
	return s.finishEntry(t)
}
