package sequencer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/wal"
)

// maxTries is how many attempts a table without a key gets, and how often tracking
// may be discarded with no progress between.
const maxTries = 3

// track shows a change to the window of each reader of its table: the keys of a table that
// has them, and else its records. Each window has every key, since only the server knows
// which range a key is in.
func (b *backfill) track(t *table, kind wal.Kind, oldKey, newKey []byte, records []*kgo.Record) error {
	if t.entries == 0 {
		return nil
	}
	for _, r := range b.readers {
		if r.window != nil && r.task != nil && r.task.table == t {
			if err := b.show(r, kind, oldKey, newKey, records); err != nil {
				return err
			}
		}
	}
	return b.limitWindows()
}

func (b *backfill) show(r *reader, kind wal.Kind, oldKey, newKey []byte, records []*kgo.Record) error {
	t, xid := r.task.table, b.pos.xid
	if r.window.SetCommit(b.pos.commit.LSN); !r.window.Unseen(xid) {
		return nil
	}
	switch {
	case t.keyed() && kind == wal.Truncate:
		r.window.ObserveTruncate(xid)
	case t.keyed():
		for _, key := range [][]byte{oldKey, newKey} {
			if key != nil {
				r.window.Observe(key, xid)
			}
		}
	case !r.truncateSent:
		for _, record := range records {
			if record.Topic == t.stored.Topic { // and not a notice
				r.window.Keep(record, xid, kind != wal.Insert)
			}
		}
	case kind != wal.Insert:
		return b.contend(r)
	}
	return nil
}

// limitWindows discards windows, the last reader's first, until all fit into the limit.
// Only one that outgrows it alone counts as a failure, so more readers halt no sooner than one.
func (b *backfill) limitWindows() error {
	total := 0
	for _, r := range b.readers {
		total += r.tracked()
	}
	for _, r := range slices.Backward(b.readers) {
		if total <= b.windowLimit {
			break
		}
		size := r.tracked()
		if size == 0 {
			continue
		}
		t := r.task.table
		if size == total {
			if r.task.discards++; r.task.discards == maxTries && !b.lags() {
				return b.setAside(t, fault.New(fault.SnapshotTableContended, "%s changes too fast to be backfilled: tracking its changes took more than %d MB, %d times in a row",
					t.stored.Name, b.windowLimit>>20, maxTries).Fix("restart pgsource when fewer of its rows are being changed"))
			}
		}
		b.log.Warn("too many changes to track: the pending chunks will be read again", "table", t.stored.Name)
		b.drop(r)
		total -= size
	}
	return nil
}

func (r *reading) tracked() int {
	if r.window == nil {
		return 0
	}
	return r.window.Size()
}

// contend ends an attempt at a table without a key.
func (b *backfill) contend(r *reader) error {
	k := r.task
	name := k.table.stored.Name
	if k.attempts++; k.attempts == maxTries {
		return b.setAside(k.table, fault.New(fault.SnapshotTableContended, "%s has no key, and was updated, deleted from or truncated during each of %d attempts to read it", name, maxTries).
			Fix(`give it a primary key and REPLICA IDENTITY DEFAULT; or have the stream wait for it: table %q { on_contention = "pause_stream" }`, name.String()))
	}
	b.log.Warn("table without a key changed while it was read: starting over", "table", name, "attempt", k.attempts+1)
	b.drop(r)
	return nil
}
