package kafka_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/kafka"
)

// batchSizes is a hook that notes the batches that a consumer fetches.
type batchSizes chan kgo.FetchBatchMetrics

func (b batchSizes) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	b <- m
}

func TestBatchesStaySmallInATopicForLargeRecords(t *testing.T) {
	for _, compression := range []string{"none", "snappy"} {
		t.Run(compression, func(t *testing.T) {
			f := newFixture(t, map[string]string{"max.message.bytes": fmt.Sprint(80 << 20)})
			f.cfg.Compression = compression
			values := make([]string, 7000)
			for i := range values {
				values[i] = fmt.Sprintf("%1000d", i)
			}
			values[3500] = string(make([]byte, 3<<20))
			producer := f.fence(80 << 20)
			for range 2 { // the first finds the client without the topic's metadata
				f.must(producer.Commit(t.Context(), f.records(values...)))
			}

			batches := make(batchSizes, 2*len(values))
			consumer := f.connect(kgo.ConsumeTopics(f.topic), kgo.WithHooks(batches))
			for read := 0; read < 2*len(values); {
				fetches := consumer.PollFetches(t.Context())
				f.must(fetches.Err())
				read += fetches.NumRecords()
			}
			for range len(batches) {
				if b := <-batches; b.NumRecords > 1 && b.UncompressedBytes > 1<<20 {
					t.Errorf("a batch has %d records and %d bytes", b.NumRecords, b.UncompressedBytes)
				}
			}
		})
	}
}

func TestManyTopicsOfManyPartitions(t *testing.T) {
	f := newFixture(t, nil)
	specs := make([]kafka.TopicSpec, 101)
	for i := range specs {
		specs[i] = kafka.TopicSpec{Name: fmt.Sprint(f.topic, "-", i), Partitions: 100, ReplicationFactor: -1, Wishes: kafka.Compaction}
	}
	forecasts, err := kafka.CanCreate(t.Context(), f.cl, specs)
	f.must(err)
	if len(forecasts) != 1 || len(forecasts[0].Topics) != len(specs) || len(forecasts[0].Shortfalls) > 0 {
		t.Errorf("got %+v", forecasts)
	}
}

func TestExpiresIsWhetherRetentionDeletesRecords(t *testing.T) {
	for name, c := range map[string]struct {
		settings map[string]string
		expires  bool
	}{
		"defaults":       {nil, true},
		"by size":        {map[string]string{"retention.ms": "-1", "retention.bytes": "1000000"}, true},
		"both policies":  {map[string]string{"cleanup.policy": "compact,delete"}, true},
		"compacted":      {map[string]string{"cleanup.policy": "compact", "retention.ms": "1000"}, false},
		"largest number": {map[string]string{"retention.ms": "9223372036854775807"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.settings)
			topics, err := kafka.DescribeTopics(t.Context(), f.cl, []string{f.topic})
			if err != nil || topics[f.topic].Expires != c.expires {
				t.Errorf("got %+v, %v", topics, err)
			}
		})
	}
}

// The first wave's broker holds back its answer until the other has the second wave.
func TestWavesDoNotWaitForAcknowledgements(t *testing.T) {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.NumBrokers(2), kfake.SeedTopics(2, "t"))
	t.Cleanup(cluster.Close)
	f := &fixture{T: t, cfg: config.Kafka{Brokers: cluster.ListenAddrs()}, topic: "t"}
	for partition := range int32(2) {
		f.must(cluster.MoveTopicPartition("t", partition, partition))
	}
	arrived := make(chan struct{})
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if cluster.CurrentNode() == 1 {
			close(arrived)
		} else {
			cluster.SleepControl(func() { <-arrived })
		}
		return nil, nil, false
	})
	padding := string(make([]byte, 600_000))
	records := f.records("a"+padding, "b"+padding, "c")
	records[2].Partition = 1
	f.must(f.fence(80<<20).Commit(t.Context(), records))
}
