package source

import (
	"context"
	"sync"

	"github.com/pgsource/pgsource/internal/compare"
	"github.com/pgsource/pgsource/internal/engine/sequencer"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/run/wait"
)

// leftoverBytes is about the size of one answer to ListLeftovers.
const leftoverBytes = 256 << 10

// leftovers holds the list that the sequencer is taking in parts, or nil.
type leftovers struct {
	sync.Mutex
	list *compare.Leftovers
}

func (l *leftovers) close() {
	if l.list != nil {
		l.list.Close()
		l.list = nil
	}
}

func (s *Source) listLeftovers(ctx context.Context, q *sequencer.ListLeftovers) (err error) {
	l := &s.leftovers
	l.Lock()
	defer l.Unlock()
	if q.First {
		l.close()
		defer wait.Begin(ctx, wait.Wait{For: wait.Backfill, Table: q.Table.String(), Detail: "a read of the shared topic, to delete the table's former rows"}).End()
		topics, err := kafka.DescribeTopics(ctx, s.admin, []string{q.Topic})
		if err != nil || len(topics) == 0 {
			return err
		}
		if l.list, err = compare.FindLeftovers(ctx, s.kafka, s.config, q.Topic, q.Tag); err != nil {
			return err
		}
	}
	if q.Keys, err = l.list.Next(leftoverBytes); len(q.Keys) == 0 {
		l.close()
	}
	return err
}
