package replay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Consumer is the judge of every keyed topic, in any format. Like compaction or a KTable, it
// keeps each key's last value, takes a tombstone as a delete, and understands nothing else.
// It may read partitions in any order, so a key that has a value on two of them is there
// twice. The zero value is ready.
type Consumer struct{ last map[placedKey]*kgo.Record }

type placedKey struct {
	partition int32
	key       string
}

// Take takes the next record of a partition.
func (c *Consumer) Take(r *kgo.Record) {
	at := placedKey{r.Partition, string(r.Key)}
	if r.Value == nil {
		delete(c.last, at)
		return
	}
	if c.last == nil {
		c.last = map[placedKey]*kgo.Record{}
	}
	c.last[at] = r
}

// Last returns the last record of each key that has a value, in the order of the keys' bytes.
func (c *Consumer) Last() []*kgo.Record {
	return slices.SortedFunc(maps.Values(c.last), func(a, b *kgo.Record) int {
		return cmp.Or(slices.Compare(a.Key, b.Key), cmp.Compare(a.Partition, b.Partition))
	})
}
