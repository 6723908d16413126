package record

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/postgres/row"
)

// One live record keeps its whole slab alive, and with it the bytes of every
// other record there. So a slab ends at a count or a size, whichever is first.
// The count starts small and doubles, since each table of a backfill has its own Buffer.
const (
	slabRecords = 128
	slabBytes   = 512 << 10
)

// Buffer collects records, taking their memory from shared blocks that are
// never reused. The zero value is ready.
type Buffer struct {
	// Records is the caller's to append to and re-slice.
	Records []*kgo.Record

	arena   row.Arena
	slab    []kgo.Record
	count   int // records that the current slab was made for
	pinned  int // bytes that the current slab's records point to
	headers []kgo.RecordHeader
}

// add appends a record for the event, with copies of key, value and headers.
func (b *Buffer) add(topic string, ev *Event, key, value []byte, headers []kgo.RecordHeader) {
	if len(b.slab) == 0 || b.pinned > slabBytes {
		b.count = min(max(2*b.count, 2), slabRecords)
		b.slab, b.pinned, b.headers = make([]kgo.Record, b.count), 0, nil
	}
	r := &b.slab[0]
	b.slab = b.slab[1:]
	r.Topic, r.Partition, r.Timestamp = topic, ev.Partition, ev.Now
	r.Key, r.Value = b.clone(key), b.clone(value)
	if n := len(headers); n > 0 {
		if len(b.headers) < n {
			b.headers = make([]kgo.RecordHeader, n*(len(b.slab)+1))
		}
		r.Headers, b.headers = b.headers[:n:n], b.headers[n:]
		for i, h := range headers {
			r.Headers[i] = kgo.RecordHeader{Key: h.Key, Value: b.clone(h.Value)}
		}
	}
	b.Records = append(b.Records, r)
}

func (b *Buffer) clone(data []byte) []byte {
	b.pinned += len(data)
	return b.arena.Clone(data)
}
