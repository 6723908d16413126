package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Extent counts a topic's offsets, over all partitions.
type Extent struct {
	// Dropped are those that retention or an operator has removed from the start.
	// Kept is the rest, which compaction may have thinned out.
	Dropped, Kept int64
}

// Measure returns the extent of a topic, or ErrNoTopic.
func Measure(ctx context.Context, cl *kgo.Client, topic string) (e Extent, err error) {
	cursors, err := open(ctx, cl, topic, nil)
	for _, c := range cursors {
		e.Dropped, e.Kept = e.Dropped+c.offset, e.Kept+c.end-c.offset
	}
	return e, err
}
