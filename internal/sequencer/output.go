package sequencer

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/fault"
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
	chunks   int
}

// output is the records not yet taken. Those before the mark lead to a position
// that may be stored.
type output struct {
	record.Buffer
	size   int
	chunks int // all before the mark
	marked struct {
		set           bool
		records, size int
		position      offsets.Position
	}
	partitioner kgo.TopicPartitioner
	probe       kgo.Record
}

func (o *output) mark(p offsets.Position) {
	o.marked.set, o.marked.records, o.marked.size, o.marked.position = true, len(o.Records), o.size, p
}

func (o *output) unmarked() bool { return len(o.Records) > o.marked.records }

func (o *output) rollBack() { o.Records, o.size = o.Records[:o.marked.records], o.marked.size }

// put appends a record that is not a table's.
func (o *output) put(r *kgo.Record) {
	o.Records = append(o.Records, r)
	o.size += len(r.Key) + len(r.Value) + recordMemory
}

// partition places a key as Kafka's Java client does. No key goes to partition 0.
func (o *output) partition(key []byte, partitions int32) int32 {
	if key == nil || partitions == 1 {
		return 0
	}
	if o.partitioner == nil {
		o.partitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")
	}
	o.probe.Key = key
	return int32(o.partitioner.Partition(&o.probe, int(partitions)))
}

// emit appends the records of an event on a table.
func (s *Sequencer) emit(t *table, encoder *record.Encoder, ev *record.Event) error {
	first := len(s.out.Records)
	ev.Now = s.now
	if err := encoder.Append(&s.out.Buffer, ev); err != nil {
		return err
	}
	for _, r := range s.out.Records[first:] {
		size := len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			size += len(h.Key) + len(h.Value)
		}
		s.out.size += size + recordMemory
		if size += recordFraming; t.maxBytes > 0 && size > t.maxBytes {
			return fault.New(fault.RecordTooLarge, "a record of %s at %s has %d bytes, but topic %q takes %d",
				t.stored.Name, wal.LSN(ev.CommitLSN), size, t.stored.Topic, t.maxBytes).
				Fix("raise the topic's max.message.bytes, or add the large column to exclude_columns")
		}
	}
	return nil
}

// emitTruncate appends a t for each partition of the table's topic.
func (s *Sequencer) emitTruncate(t *table, encoder *record.Encoder, ev record.Event) error {
	ev.Op = record.Truncate
	for ev.Partition = range t.stored.Partitions {
		if err := s.emit(t, encoder, &ev); err != nil {
			return err
		}
	}
	return nil
}

// ownEvent is an event that comes from no change. It has the stream's position.
func (s *Sequencer) ownEvent() record.Event {
	return record.Event{CommitLSN: uint64(s.at.LSN), Seq: s.at.Changes, Time: s.now}
}

func (s *Sequencer) full() bool { return s.out.size >= s.Limits.Batch }

// Ready reports whether there is a batch to take.
func (s *Sequencer) Ready() bool { return s.out.marked.set || s.full() }

// Take returns the output up to the last end of a transaction. It splits one only
// if that alone fills a batch. Batches must be committed in order.
func (s *Sequencer) Take() Batch {
	o := &s.out
	if s.full() && o.marked.records == 0 {
		o.mark(s.at)
	}
	rest := slices.Clone(o.Records[o.marked.records:])
	batch := Batch{Records: append(o.Records[:o.marked.records], s.Store.Position(o.marked.position)), Position: o.marked.position, chunks: o.chunks}
	o.Records, o.size, o.chunks = rest, o.size-o.marked.size, 0
	o.marked.set, o.marked.records, o.marked.size = false, 0, 0
	return batch
}

// Acked says that Kafka has committed a batch.
func (s *Sequencer) Acked(ctx context.Context, b Batch) {
	s.durable = b.Position
	s.backfill.unacked -= b.chunks
	s.Settle(ctx)
}

// Settle goes on with what had no room before a Take.
func (s *Sequencer) Settle(ctx context.Context) { s.step(ctx, func() error { return nil }) }
