package sequencer

import (
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/snapshot"
)

// maxUnfilledBytes bounds the keys that are stored for a table. Past it, all rows are read again.
const maxUnfilledBytes = 64 << 10

// refillLater has rows read again that are about to go out with a TOAST placeholder, as
// their table is locked. The keys are stored with those records, so a crash loses none.
func (b *backfill) refillLater(t *table, keys [][][]byte) error {
	if t.stored.Idle {
		return nil
	}
	h, name := &t.stored.History, t.stored.Name
	if !slices.ContainsFunc(b.token.Remaining(), func(e offsets.Entry) bool { return e.TableName == name && (e.Refill || e.Repair) }) {
		b.log.Warn("the table is locked, so its changes go out without their TOAST values; those rows are sent again once the lock is gone", "table", name)
	}
	unfilled := slices.Clone(h.Unfilled)
	for _, key := range keys {
		texts := make([]string, len(key))
		for i, text := range key {
			texts[i] = string(text)
		}
		unfilled = append(unfilled, texts)
	}
	slices.SortFunc(unfilled, slices.Compare)
	unfilled = slices.CompactFunc(unfilled, slices.Equal)
	size := 0
	for _, key := range unfilled {
		for _, text := range key {
			size += len(text) + len(`[""],`)
		}
	}
	// Even with no keys to read, this entry has the table reported if an operator cancels the work.
	b.tables.wanted = append(b.tables.wanted, offsets.Entry{TableName: name, Refill: true})
	// A repair takes a placeholder for a difference only if values are meant to be filled.
	fills := b.config.Records.Toast == config.ToastFill && t.mirrors()
	switch {
	case h.Parked.Ranges == nil && slices.Contains(b.token.Entries()[b.begun:], offsets.Entry{TableName: name, Repair: fills}):
		// A repair or backfill that has yet to begin sends these rows too.
	case size <= maxUnfilledBytes:
		h.Unfilled = unfilled
	case !b.config.Backfills(name):
		b.tables.report(t, "too many rows went out without their TOAST values while it was locked")
	default:
		b.tables.want(t, !fills, fills)
		h.Unfilled = nil
	}
	b.tables.save(t)
	return b.follow()
}

// refill selects the stored keys that have the right number of columns.
func refill(keys [][]string, columns int) *snapshot.Selection {
	return &snapshot.Selection{
		AppendKey: func(dst []byte, _ row.Tuple) ([]byte, error) { return dst, nil }, // no key is deleted
		Suspects: func(yield func(snapshot.Suspect, error) bool) {
			for _, key := range keys {
				if len(key) == columns && !yield(snapshot.Suspect{Text: key}, nil) {
					return
				}
			}
		},
	}
}
