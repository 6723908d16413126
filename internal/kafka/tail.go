package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// markerWait is ample for the markers of a commit that was just acknowledged.
const markerWait = time.Second

// Tail reads a topic from its start, a piece at a time. After an error, open another.
type Tail struct{ cursors []*cursor }

// OpenTail returns a tail of the records that are wanted, or ErrNoTopic.
func OpenTail(ctx context.Context, cl *kgo.Client, topic string, wanted Filter) (*Tail, error) {
	cursors, err := open(ctx, cl, topic, nil)
	if err != nil {
		return nil, err
	}
	for _, c := range cursors {
		c.wanted = wanted
	}
	return &Tail{cursors}, nil
}

// Read passes on the records committed since the last call. It waits for the
// open transactions that have written any of them.
func (t *Tail) Read(ctx context.Context, each func(*kgo.Record) error) (err error) {
	for _, c := range t.cursors {
		if c.end, err = c.list(ctx, logEnd); err != nil {
			return err
		}
		if c.offset > c.end {
			return c.failed(kerr.OffsetOutOfRange)
		}
		if err := c.readAll(ctx, each); err != nil {
			return err
		}
	}
	return nil
}

// Next returns the offsets to go on from.
func (t *Tail) Next() map[int32]int64 {
	next := make(map[int32]int64, len(t.cursors))
	for _, c := range t.cursors {
		next[c.partition] = c.reached()
	}
	return next
}

// Poll is Read for reports: it stops short of a transaction that stays open.
func (t *Tail) Poll(ctx context.Context, each func(*kgo.Record) error) error {
	for _, c := range t.cursors {
		if err := c.readToEnd(ctx, markerWait, each); err != nil {
			return err
		}
		c.end = c.reached() // wait only once for the same transaction
		if err := c.catchUp(ctx, each); err != nil {
			return err
		}
	}
	return nil
}
