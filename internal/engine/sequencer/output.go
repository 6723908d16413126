package sequencer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/meter"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

const (
	// recordMemory is what a record takes beside its bytes.
	recordMemory = 200
	// recordFraming is the most that Kafka's format adds to a record in a batch of its own.
	recordFraming = 128
)

// Batch is one Kafka transaction.
type Batch struct {
	// Records end with that of the position.
	Records  []*kgo.Record
	Position offsets.Position
	// Manifest is to be counted once the batch is durable.
	Manifest meter.Manifest
	// Sliced says that more of the backfill was left for later, so that changes need not wait.
	Sliced bool

	chunks []sentChunk
	// completes says that it has the token of a complete backfill.
	completes bool
}

// output is the records not yet taken. Those before the mark lead to a position
// that may be stored.
type output struct {
	record.Buffer
	manifest meter.Manifest
	// size is the memory that they take. At limit, input stops.
	size, limit int
	chunks      []sentChunk // all before the mark
	completes   bool        // for the next Batch
	// events has the table of each event that is yet to be counted for its transaction.
	events []config.TableName
	// taken and acked count the batches that were taken, and those of them that are durable.
	taken, acked uint64
	marked       struct {
		extent
		set      bool
		position offsets.Position
	}
}

// extent is how much output there was at some time.
type extent struct{ records, size, events int }

func (o *output) extent() extent { return extent{len(o.Records), o.size, len(o.events)} }

// cut drops the records that came after an extent.
func (o *output) cut(e extent) {
	o.Records, o.size, o.events = o.Records[:e.records], e.size, o.events[:e.events]
	o.manifest.Cut(e.records)
}

func (o *output) mark(p offsets.Position) {
	if p.Counts != nil {
		p.Counts = cloneCounts(p.Counts)
	}
	o.marked.extent, o.marked.set, o.marked.position = o.extent(), true, p
}

func (o *output) unmarked() bool { return len(o.Records) > o.marked.records }

func (o *output) rollBack() { o.cut(o.marked.extent) }

func (o *output) full() bool { return o.size >= o.limit }

// take returns what is before the mark.
func (o *output) take() Batch {
	batch := Batch{Records: o.Records[:o.marked.records], Position: o.marked.position, Manifest: o.manifest.Take(o.marked.records), chunks: o.chunks}
	o.Records, o.size, o.chunks = slices.Clone(o.Records[o.marked.records:]), o.size-o.marked.size, nil
	o.marked.extent, o.marked.set = extent{}, false
	batch.completes, o.completes = o.completes, false
	o.taken++
	return batch
}

// put appends a record that is not a table's.
func (o *output) put(r *kgo.Record) {
	o.Records = append(o.Records, r)
	o.size += kafka.RecordBytes(r) + recordMemory
}

// weigh adds up the records that were appended after an extent. If one is larger than a
// topic's maxBytes, unless that is 0, it drops them all and returns that one's size.
func (o *output) weigh(before extent, maxBytes int) (size int, fits bool) {
	for _, r := range o.Records[before.records:] {
		size = kafka.RecordBytes(r)
		o.size += size + recordMemory
		if size += recordFraming; maxBytes > 0 && size > maxBytes {
			o.cut(before)
			return size, false
		}
	}
	return 0, true
}

// emit appends the records of an event on a table, or none.
func (s *shared) emit(t *table, encoder *record.Encoder, ev *record.Event) error {
	before := s.out.extent()
	ev.Now = s.now
	s.number(t.stored.Name, ev)
	if err := encoder.Append(&s.out.Buffer, ev); err != nil {
		return err
	}
	if size, fits := s.out.weigh(before, t.maxBytes); !fits {
		halt := fault.New(fault.RecordTooLarge, "a record of %s at %s has %d bytes, but topic %q takes %d",
			t.stored.Name, wal.LSN(ev.CommitLSN), size, t.stored.Topic, t.maxBytes).WithRecord(t.stored.Topic, size).
			Fix("raise the topic's max.message.bytes, or add the large column to exclude_columns")
		return &record.ValueError{Halt: halt, Column: encoder.Largest(ev.Before, ev.After), Size: size}
	}
	s.noteRecords(t, ev, before)
	// A truncate is one event, with a record on each partition.
	if len(s.out.Records) > before.records && (ev.Op != record.Truncate || ev.Partition == t.stored.Partitions-1) {
		s.noteEvent(t.stored.Name, ev)
	}
	return nil
}

// noteRecords notes for the metrics that the records after an extent are of an event on a table.
func (s *shared) noteRecords(t *table, ev *record.Event, before extent) {
	if t.metered == nil {
		t.metered = &meter.Table{Name: t.stored.Name}
	}
	s.out.manifest.Add(t.metered, ev, before.records, len(s.out.Records))
}

// emitTruncate appends a truncate record for each partition of the table's topic.
func (s *shared) emitTruncate(t *table, encoder *record.Encoder, ev record.Event) error {
	ev.Op = record.Truncate
	for ev.Partition = range t.stored.Partitions {
		if err := s.emit(t, encoder, &ev); err != nil {
			return err
		}
	}
	return nil
}
