package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture is a fresh topic on the real broker. Its name is also the transactional id.
type fixture struct {
	*testing.T
	cfg   config.Kafka
	cl    *kgo.Client
	topic string
}

func newFixture(t *testing.T, settings map[string]string) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{T: t, cfg: config.Kafka{Brokers: testenv.SharedKafka(t).Brokers, Compression: "snappy"}, topic: testenv.UniqueName()}
	f.cl = f.connect()
	_, err := kafka.EnsureTopics(t.Context(), f.cl, []kafka.TopicSpec{{Name: f.topic, Partitions: 1, ReplicationFactor: -1, Config: settings}})
	f.must(err)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) connect(opts ...kgo.Opt) *kgo.Client {
	f.Helper()
	cl, err := kafka.Connect(f.cfg, opts...)
	f.must(err)
	f.Cleanup(cl.Close)
	return cl
}

func (f *fixture) fence(maxBytes int32) *kafka.Producer {
	f.Helper()
	p, err := kafka.Fence(f.Context(), f.cfg, f.topic, func(string) int32 { return maxBytes })
	f.must(err)
	f.Cleanup(p.Close)
	return p
}

func (f *fixture) records(values ...string) []*kgo.Record {
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: f.topic, Key: []byte("k"), Value: []byte(value)}
	}
	return records
}

// leaveOpen writes values in a transaction that it does not end.
func (f *fixture) leaveOpen(txnID string, values ...string) *kgo.Client {
	f.Helper()
	cl := f.connect(kgo.TransactionalID(txnID), kgo.TransactionTimeout(5*time.Minute))
	f.must(cl.BeginTransaction())
	f.must(cl.ProduceSync(f.Context(), f.records(values...)...).FirstErr())
	return cl
}

func (f *fixture) read(ctx context.Context, from map[int32]int64) (values string, next map[int32]int64, err error) {
	next, err = kafka.Read(ctx, f.cfg, f.topic, from, func(r *kgo.Record) error {
		values += string(r.Value)
		return nil
	})
	return values, next, err
}

func (f *fixture) holds(from map[int32]int64, want string) map[int32]int64 {
	f.Helper()
	got, next, err := f.read(f.Context(), from)
	if err != nil || got != want {
		f.Fatalf("read %.40q, %v; want %q", got, err, want)
	}
	return next
}

func TestReadStepsOverMarkersAndAbortedRecords(t *testing.T) {
	f := newFixture(t, nil)
	next := f.holds(nil, "")
	p := f.fence(0)
	f.must(p.Commit(t.Context(), f.records("a", "b")))
	f.must(p.Commit(t.Context(), nil))
	next = f.holds(next, "ab")
	f.must(f.leaveOpen(f.topic+"-other", "x").EndTransaction(t.Context(), kgo.TryAbort))
	next = f.holds(next, "")
	f.must(kafka.Write(t.Context(), f.cfg, f.records("c")...))
	f.holds(next, "c")
	f.holds(nil, "abc")
	if _, _, err := f.read(t.Context(), map[int32]int64{0: 1000}); err == nil {
		t.Error("an offset past the end was taken for the end")
	}
}

func TestReadWaitsForAnOpenTransaction(t *testing.T) {
	f := newFixture(t, nil)
	other := f.leaveOpen(f.topic+"-other", "a")
	f.must(f.fence(0).Commit(t.Context(), f.records("b")))
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if got, _, err := f.read(ctx, nil); err == nil {
		t.Fatalf("read stopped short with %q", got)
	}
	f.must(other.EndTransaction(t.Context(), kgo.TryCommit))
	f.holds(nil, "ab")
}

func TestReadOfACompactedTopic(t *testing.T) {
	f := newFixture(t, map[string]string{"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"})
	p := f.fence(0)
	for _, value := range []string{"x", "x", "a"} {
		f.must(p.Commit(t.Context(), f.records(value)))
	}
	// An aborted record starts the last segment, which frees the rest for the cleaner.
	f.must(f.leaveOpen(f.topic+"-other", "y").EndTransaction(t.Context(), kgo.TryAbort))
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		got, _, err := f.read(t.Context(), nil)
		if err != nil || !strings.HasSuffix(got, "a") || time.Now().After(deadline) {
			t.Fatalf("read %q, %v", got, err)
		}
		if got == "a" {
			return
		}
	}
}

func TestReadOfAMissingTopic(t *testing.T) {
	f := newFixture(t, nil)
	f.topic += "-missing"
	if _, _, err := f.read(t.Context(), nil); !errors.Is(err, kafka.ErrNoTopic) {
		t.Fatalf("got %v", err)
	}
}

func TestFollowEndsWhenItsTopicIsDeleted(t *testing.T) {
	f := newFixture(t, nil)
	values, ended := make(chan string, 2), make(chan error, 1)
	go func() {
		ended <- kafka.Follow(t.Context(), f.cfg, f.topic, nil, nil, func(r *kgo.Record) error {
			values <- string(r.Value)
			return nil
		})
	}()
	for _, want := range []string{"a", "b"} {
		f.must(kafka.Write(t.Context(), f.cfg, f.records(want)...))
		select {
		case got := <-values:
			if got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		case err := <-ended:
			t.Fatal(err)
		}
	}
	_, err := kadm.NewClient(f.cl).DeleteTopic(t.Context(), f.topic)
	f.must(err)
	if err := <-ended; err == nil || fault.As(err) != nil {
		t.Fatalf("got %v, want an error to retry", err)
	}
}

func TestAFencedProducerNeverFencesBack(t *testing.T) {
	f := newFixture(t, nil)
	f.leaveOpen(f.topic, "x")
	older := f.fence(0)
	f.must(older.Commit(t.Context(), f.records("a")))
	newer := f.fence(0)
	for range 3 {
		if err := older.Commit(t.Context(), f.records("x")); err == nil || fault.As(err) != nil {
			t.Fatalf("got %v, want an error to retry", err)
		}
		f.must(newer.Commit(t.Context(), f.records("b")))
	}
	f.holds(nil, "abbb")
}

func TestOneFailedRecordAbortsAll(t *testing.T) {
	for name, believed := range map[string]int32{"refused by the client": 2000, "refused by the broker": 1 << 20} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, map[string]string{"max.message.bytes": "2000"})
			_, err := kafka.EnsureTopics(t.Context(), f.cl, []kafka.TopicSpec{{Name: f.topic + "-large", Partitions: 1, ReplicationFactor: -1, Config: map[string]string{"max.message.bytes": "2000"}}})
			f.must(err)
			large := &kgo.Record{Topic: f.topic + "-large", Value: make([]byte, 3000)}
			_, _ = rand.Read(large.Value)
			err = f.fence(believed).Commit(t.Context(), append(f.records("x"), large))
			if !fault.Is(err, fault.RecordTooLarge) || !strings.Contains(err.Error(), large.Topic) {
				t.Fatalf("got %v", err)
			}
			f.holds(nil, "")
		})
	}
}

func TestARecordUpToTheTopicsLimit(t *testing.T) {
	f := newFixture(t, map[string]string{"max.message.bytes": fmt.Sprint(8 << 20)})
	value := make([]byte, 6<<20)
	_, _ = rand.Read(value)
	f.must(f.fence(8<<20).Commit(t.Context(), f.records(string(value))))
	f.holds(nil, string(value))
}

func TestEnsureTopics(t *testing.T) {
	f := newFixture(t, map[string]string{"cleanup.policy": "compact", "max.message.bytes": "5000", "message.timestamp.after.max.ms": "7"})
	specs := []kafka.TopicSpec{{Name: f.topic, Partitions: 9, ReplicationFactor: -1}, {Name: f.topic + "-plain", Partitions: 2, ReplicationFactor: -1}}
	for i := range 110 {
		specs = append(specs, kafka.TopicSpec{Name: fmt.Sprint(f.topic, "-", i), Partitions: -1, ReplicationFactor: -1, Config: map[string]string{"retention.ms": "-1"}})
	}
	topics, err := kafka.EnsureTopics(t.Context(), f.cl, specs)
	f.must(err)
	existing, plain, endless := topics[f.topic], topics[f.topic+"-plain"], topics[f.topic+"-109"]
	if want := (kafka.Topic{Name: f.topic, ID: existing.ID, Partitions: 1, MaxBytes: 5000, Compacted: true, Times: kafka.Times{After: 7}}); existing != want {
		t.Errorf("got %+v, want %+v", existing, want)
	}
	if len(topics) != len(specs) || plain.Partitions != 2 || !plain.Expires || plain.Compacted || endless.Expires || plain.ID == existing.ID {
		t.Errorf("got %d topics, %+v, %+v", len(topics), plain, endless)
	}
	for _, spec := range specs {
		_, err = kadm.NewClient(f.cl).DeleteTopic(t.Context(), spec.Name)
		f.must(err)
	}

	for _, bad := range []kafka.TopicSpec{
		{Name: f.topic + "-bad", Partitions: 1, ReplicationFactor: 99},
		{Name: f.topic + "-bad", Partitions: 1, ReplicationFactor: 1, Config: map[string]string{"no.such": "1"}},
	} {
		if _, err := kafka.EnsureTopics(t.Context(), f.cl, []kafka.TopicSpec{bad}); !fault.Is(err, fault.TopicInvalid) {
			t.Errorf("%+v: got %v", bad, err)
		}
	}
}

func TestAnAbsentBrokerIsAnErrorToRetry(t *testing.T) {
	t.Parallel()
	addr, err := testenv.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	cfg := config.Kafka{Brokers: []string{addr}}
	for name, call := range map[string]func(context.Context) error{
		"Read":  func(ctx context.Context) error { _, err := kafka.Read(ctx, cfg, "t", nil, nil); return err },
		"Fence": func(ctx context.Context) error { _, err := kafka.Fence(ctx, cfg, "t", nil); return err },
		"Write": func(ctx context.Context) error { return kafka.Write(ctx, cfg, &kgo.Record{Topic: "t"}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if err := call(t.Context()); err == nil || fault.As(err) != nil || !strings.Contains(err.Error(), addr) {
				t.Errorf("got %v, want an error to retry that names the broker", err)
			}
		})
	}
}

func TestOneLiveSeedIsEnough(t *testing.T) {
	f := newFixture(t, nil)
	for range 4 {
		dead, err := testenv.FreeAddr()
		f.must(err)
		f.cfg.Brokers = append([]string{dead}, f.cfg.Brokers...)
	}
	for range 3 {
		f.must(f.fence(0).Commit(t.Context(), f.records("a")))
		f.must(kafka.Write(t.Context(), f.cfg, f.records("b")...))
	}
	f.holds(nil, "ababab")
}

func TestTopicsThatWereIdleLoseNoRecord(t *testing.T) {
	f := newFixture(t, nil)
	specs, others := make([]kafka.TopicSpec, 101), make([]*kgo.Record, 101)
	for i := range specs {
		specs[i] = kafka.TopicSpec{Name: fmt.Sprint(f.topic, "-", i), Partitions: 1, ReplicationFactor: -1}
		others[i] = &kgo.Record{Topic: specs[i].Name}
	}
	_, err := kafka.EnsureTopics(t.Context(), f.cl, specs)
	f.must(err)
	p := f.fence(0)
	f.must(p.Commit(t.Context(), append(f.records("a"), others...)))
	for range 600 {
		f.must(p.Commit(t.Context(), nil))
	}
	f.must(p.Commit(t.Context(), f.records("b")))
	f.holds(nil, "ab")
	_, err = kadm.NewClient(f.cl).DeleteTopics(t.Context(), kafka.Names(specs)...)
	f.must(err)
}
