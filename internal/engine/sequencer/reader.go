package sequencer

import (
	"slices"

	"github.com/pgsource/pgsource/snapshot"
)

// reader is what the sequencer knows of one of the backfill's connections.
type reader struct {
	reading
	// proven says that it has delivered since it last failed. Such a reader gets work first,
	// so that one which the server has no connection for cannot keep the last range.
	proven bool
	// unackedBytes is the memory of its records that are emitted but not yet durable.
	// unacked counts the chunks of lastTask among them.
	unackedBytes, unacked int
	lastTask              *task
}

// reading is a reader's work on one task, and is dropped as a whole. It can outlast a job:
// the reader goes on from one range to the next with the same window.
type reading struct {
	job *Job
	// task is nil for the completion. span is the job's range.
	task *task
	span *span
	// version is the table's, when the reading began.
	version uint64
	rows    *rowEncoder
	// window is nil until the reader has turned tracking on. It is never shared: it forgets
	// what the next chunk can see, and another reader's chunk may have seen less.
	window *snapshot.Window
	// queue has the chunks that wait for the stream. The window's horizon is the first one's.
	queue       []queued
	queuedBytes int
	// sent counts the rows of the first chunk that have been emitted or dropped.
	sent int
	// waitingFor names the transactions that its barrier waits for.
	waitingFor string
	// truncateSent is set once this attempt at a table without a key has emitted its truncate record.
	truncateSent bool
	// holding keeps the stream waiting for the rest of such a table.
	holding bool
}

type queued struct {
	*snapshot.Chunk
	span *span
}

// sentChunk is a chunk in a batch, or a slice of one.
type sentChunk struct {
	reader *reader
	task   *task
	bytes  int
	// last says that nothing of the chunk is left.
	last bool
}

// gateOpen counts the chunks of the present table only, so that many small tables can be
// in one batch. It counts the bytes of all.
func (b *backfill) gateOpen(r *reader) bool {
	return len(r.queue)+r.unacked < b.config.Backfill.MaxPendingChunks && r.queuedBytes+r.unackedBytes < snapshot.PendingBytes/len(b.readers)
}

// count notes a chunk as emitted, with 1, or as durable, with -1.
func (c sentChunk) count(n int) {
	if c.reader.unackedBytes += n * c.bytes; c.last && c.reader.lastTask == c.task {
		c.reader.unacked += n
	}
	if c.task != nil {
		c.task.table.unacked += n
	}
}

// enqueue takes a chunk. The first one turns tracking on.
func (b *backfill) enqueue(r *reader, chunk *snapshot.Chunk) {
	if r.window == nil {
		r.window = snapshot.NewWindow(chunk.Snapshot)
	}
	r.queuedBytes += chunk.Bytes
	if r.queue = append(r.queue, queued{chunk, r.span}); len(r.queue) == 1 {
		r.faceNext()
	}
}

// faceNext moves the window's horizon up to the first chunk that has something to emit.
func (r *reading) faceNext() {
	for ; len(r.queue) > 0; r.pop() {
		chunk := r.queue[0]
		if chunk.Kind != snapshot.Completion && !r.truncateSent {
			r.window.Advance(chunk.Snapshot)
		}
		if chunk.Kind != snapshot.Horizon {
			return
		}
	}
}

func (r *reading) pop() {
	r.queuedBytes -= r.queue[0].Bytes
	r.queue[0], r.queue, r.sent = queued{}, r.queue[1:], 0
}

// drop throws away a reader's window and its chunks that are not yet emitted, and frees
// its ranges for any reader.
func (b *backfill) drop(r *reader) {
	k := r.task
	if r.holding {
		b.holders--
	}
	if r.reading = (reading{}); k == nil {
		return
	}
	for _, s := range k.spans {
		if s.reader == r {
			s.reader = nil
		}
	}
	k.prepared = slices.ContainsFunc(b.readers, func(other *reader) bool { return other.task == k })
}

// dropJobs drops those of all readers.
func (b *backfill) dropJobs() {
	for _, r := range b.readers {
		b.drop(r)
	}
}

// freeReader returns nil if all have a job.
func (b *backfill) freeReader() (free *reader) {
	for _, r := range b.readers {
		if r.job == nil && (free == nil || r.proven && !free.proven) {
			free = r
		}
	}
	return free
}
