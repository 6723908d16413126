// Package replay reads a topic as a consumer would, and folds it into rows. It
// shares no code with pgsource, so that it can judge it. The entry points are
// Read, Consumer, Fold and Diff.
package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Read calls visit for each record that a read_committed consumer can see now,
// in order within each partition. A missing topic has none.
func Read(ctx context.Context, brokers []string, topic string, visit func(*kgo.Record)) error {
	return ReadAll(ctx, brokers, []string{topic}, visit)
}

// ReadAll is Read for many topics at once, which must exist.
func ReadAll(ctx context.Context, brokers, topics []string, visit func(*kgo.Record)) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // the last offset is usually a transaction marker
		kgo.FetchMaxWait(100*time.Millisecond),
		kgo.MetadataMinAge(100*time.Millisecond),
	)
	if err != nil {
		return err
	}
	defer client.Close()

	ends, err := stableOffsets(ctx, kadm.NewClient(client), topics)
	if err != nil {
		return fmt.Errorf("find the end of %s: %w", topics, err)
	}
	starts := map[string]map[int32]kgo.Offset{}
	for p := range ends {
		if starts[p.topic] == nil {
			starts[p.topic] = map[int32]kgo.Offset{}
		}
		starts[p.topic][p.number] = kgo.NewOffset().AtStart()
	}
	client.AddConsumePartitions(starts)
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", topics, err)
		}
		for record := range fetches.RecordsAll() {
			p := partition{record.Topic, record.Partition}
			end := ends[p]
			if record.Offset < end && !record.Attrs.IsControl() {
				visit(record)
			}
			if record.Offset+1 >= end {
				delete(ends, p)
			}
		}
	}
	return nil
}

type partition struct {
	topic  string
	number int32
}

// stableOffsets returns the last stable offset of each partition that has records.
func stableOffsets(ctx context.Context, admin *kadm.Client, topics []string) (map[partition]int64, error) {
	for {
		listed, err := admin.ListCommittedOffsets(ctx, topics...)
		if err == nil {
			err = listed.Error()
		}
		switch {
		case errors.Is(err, kerr.UnknownTopicOrPartition) && len(topics) == 1:
			return map[partition]int64{}, nil
		case kerr.IsRetriable(err) && ctx.Err() == nil: // a leader is being elected
			time.Sleep(100 * time.Millisecond)
			continue
		case err != nil:
			return nil, err
		}
		ends := map[partition]int64{}
		listed.Each(func(o kadm.ListedOffset) {
			if o.Offset > 0 {
				ends[partition{o.Topic, o.Partition}] = o.Offset
			}
		})
		return ends, nil
	}
}
