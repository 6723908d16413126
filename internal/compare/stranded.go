package compare

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/compare/diff"
	"github.com/pgsource/pgsource/internal/kafka"
)

// OnlyBefore counts the keys of a topic whose last record lies before an offset of its partition.
func (c *Comparer) OnlyBefore(ctx context.Context, topic string, before map[int32]int64) (keys int64, err error) {
	e := evidence{suspects: new(pile)}
	defer e.close()
	c.Progress.Begin(topic, "looking for keys with no newer record", 0)
	_, err = kafka.Read(ctx, c.Kafka, topic, nil, func(r *kgo.Record) error {
		entry := diff.Entry{Partition: r.Partition, Key: r.Key}
		if r.Offset < before[r.Partition] && r.Key != nil {
			entry.Count = 1
		}
		return e.records.add(entry)
	})
	if err != nil {
		return 0, err
	}
	err = e.fold(ctx, diff.Rules{}, new(Progress), func(diff.Entry) error {
		keys++
		return nil
	})
	return keys, err
}
