package sequencer

import (
	"bytes"
	"time"

	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/record"
)

// stampGrowth is more than a stamp adds to a record. One within that of its topic's limit
// is encoded again, and measured.
const stampGrowth = 256

// rowEncoder prepares a table's backfill rows for its encoder. It uses nothing of the
// sequencer, so a reader's goroutine can have one of its own.
type rowEncoder struct {
	encoder *record.Encoder
	// keyed says that the rows have an identity, and hasKey that their records have a key.
	keyed, hasKey bool
	partitions    int32
	scratch       []byte
	// outbox takes the place of all that for an outbox.
	outbox *oldRows
}

func (b *backfill) newRowEncoder(t *table, format *record.Format) (*rowEncoder, error) {
	if t.route.Outbox {
		old, err := b.tables.oldRowsOf(t)
		return &rowEncoder{outbox: old}, err
	}
	encoder, err := b.tables.encoders.compileFor(format, t.plan.Layout())
	return &rowEncoder{encoder: encoder, keyed: t.keyed(), hasKey: t.plan.MessageKey != nil, partitions: t.stored.Partitions}, err
}

// address puts a row into the event, with its key and partition. It returns what a
// window knows the row by, or nil. All this holds until the next call.
func (e *rowEncoder) address(ev *record.Event, packed row.Packed) (identity []byte, err error) {
	if ev.After = packed.Unpack(ev.After); e.hasKey {
		if ev.Key, err = e.encoder.AppendKey(ev.Key[:0], ev.After); err != nil {
			return nil, err
		}
	}
	if ev.Partition = kafka.Partition(ev.Key, e.partitions); e.keyed {
		identity = e.encoder.RowID(&e.scratch, ev.Key, ev.After)
	}
	return identity, nil
}

// drafter encodes rows on a reader's goroutine, so that the sequencer's is not the limit.
type drafter struct {
	*rowEncoder
	// event has the position at which the job began. As a rule the final one is as long.
	event      record.Event
	out        record.Buffer
	identities row.Arena
}

// newDrafter returns a snapshot.Job's Draft.
func (b *backfill) newDrafter(t *table) (func(row.Packed, time.Time) record.Draft, error) {
	rows, err := b.newRowEncoder(t, b.tables.encoders.format.Fork())
	d := &drafter{rowEncoder: rows, event: record.Event{Op: record.Read, CommitLSN: uint64(b.pos.at.LSN)}}
	return d.draft, err
}

// draft leaves a row that fails to the sequencer, which knows what to do about it.
func (d *drafter) draft(packed row.Packed, readAt time.Time) record.Draft {
	d.event.Time, d.event.Now, d.out.Records = readAt, readAt, d.out.Records[:0]
	identity, err := d.address(&d.event, packed)
	if err != nil || d.encoder.Append(&d.out, &d.event) != nil || len(d.out.Records) != 1 {
		return record.Draft{}
	}
	r := d.out.Records[0]
	draft := record.Draft{Record: r, Identity: r.Key, Bytes: kafka.RecordBytes(r)}
	if identity == nil || !bytes.Equal(identity, r.Key) {
		draft.Identity = d.identities.Clone(identity)
	}
	return draft
}

// emitDraft reports false if the row must be encoded again instead.
func (s *shared) emitDraft(t *table, ev *record.Event, draft record.Draft, stamp *record.Stamp) bool {
	if draft.Record == nil || t.maxBytes > 0 && draft.Bytes+recordFraming+stampGrowth > t.maxBytes || !stamp.Apply(draft.Record) {
		return false
	}
	before := s.out.extent()
	s.out.Records, s.out.size = append(s.out.Records, draft.Record), s.out.size+draft.Bytes+recordMemory
	s.noteRecords(t, ev, before)
	return true
}
