package snapshot

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// What an entry costs beside its bytes.
const (
	keyOverhead    = 64
	recordOverhead = 256
)

// Window tracks the streamed changes of one table that a chunk may not have seen.
// It has no socket, clock or goroutine.
//
// Chunks are reconciled in the order of their snapshots, so a change that the
// oldest snapshot still to come can see is forgotten, or never noted.
type Window struct {
	horizon Snapshot
	// latest has the last transaction to change each key. A writer waits until the
	// one before it is visible, so a snapshot that sees this one sees them all.
	latest map[string]uint32
	// truncates are the transactions that truncated the table.
	truncates []uint32
	// sent are, for a table without a key, the records of the changes, in order.
	sent []sentChange
	size int
}

type sentChange struct {
	xid       uint32
	conflicts bool
	record    *kgo.Record
}

// NewWindow starts tracking. No chunk will be older than horizon.
func NewWindow(horizon Snapshot) *Window {
	return &Window{horizon: horizon, latest: map[string]uint32{}}
}

// Size is the memory in use, in bytes.
func (w *Window) Size() int { return w.size }

// Unseen reports whether the horizon misses a transaction.
func (w *Window) Unseen(xid uint32) bool { return !w.horizon.Sees(xid) }

// Observe notes that a transaction changed a key.
func (w *Window) Observe(key []byte, xid uint32) {
	if !w.Unseen(xid) {
		return
	}
	before := len(w.latest)
	w.latest[string(key)] = xid
	w.size += (len(w.latest) - before) * (len(key) + keyOverhead)
}

// ObserveTruncate notes that a transaction changed every key.
func (w *Window) ObserveTruncate(xid uint32) {
	if w.Unseen(xid) && !slices.Contains(w.truncates, xid) {
		w.truncates = append(w.truncates, xid)
	}
}

// Keep notes a record of a table without a key. All but an insert's conflict.
func (w *Window) Keep(r *kgo.Record, xid uint32, conflicts bool) {
	if !w.Unseen(xid) {
		return
	}
	kept := &kgo.Record{Topic: r.Topic, Partition: r.Partition, Timestamp: r.Timestamp, Value: slices.Clone(r.Value)}
	for _, h := range r.Headers {
		kept.Headers = append(kept.Headers, kgo.RecordHeader{Key: h.Key, Value: slices.Clone(h.Value)})
	}
	w.sent = append(w.sent, sentChange{xid, conflicts, kept})
	w.size += len(r.Value) + recordOverhead
}

// Advance moves the horizon to the next chunk's snapshot, and forgets what it sees.
func (w *Window) Advance(horizon Snapshot) {
	w.horizon = horizon
	maps.DeleteFunc(w.latest, func(_ string, xid uint32) bool { return horizon.Sees(xid) })
	w.truncates = slices.DeleteFunc(w.truncates, horizon.Sees)
	w.sent = slices.DeleteFunc(w.sent, func(c sentChange) bool { return horizon.Sees(c.xid) })
	w.size = 0
	for key := range w.latest {
		w.size += len(key) + keyOverhead
	}
	for _, c := range w.sent {
		w.size += len(c.record.Value) + recordOverhead
	}
}

// Overtaken reports whether the stream has sent something newer for a key than
// the chunk at the horizon has read.
func (w *Window) Overtaken(key []byte) bool {
	_, changed := w.latest[string(key)]
	return changed || len(w.truncates) > 0
}

// Contended reports whether a kept record that the horizon misses conflicts.
func (w *Window) Contended() bool {
	return slices.ContainsFunc(w.sent, func(c sentChange) bool { return c.conflicts })
}

// Replay hands over the kept records that the horizon misses, in order.
func (w *Window) Replay() (records []*kgo.Record) {
	for _, c := range w.sent {
		records = append(records, c.record)
	}
	w.sent, w.size = nil, 0
	return records
}
