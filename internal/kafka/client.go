// Package kafka is the only door to the brokers: connecting, describing and
// creating topics, reading a topic to its end, and producing in transactions.
//
// Every function returns errors that have passed through Classify, names what it
// waits for, and gives up after a bounded time, so that the caller can retry.
package kafka

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/login"
)

const (
	dialTimeout = 10 * time.Second
	// patience bounds one exchange with the cluster, its retries included.
	patience = 30 * time.Second
)

var codecs = map[string]kgo.CompressionCodec{
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

// Connect returns a client for the configured cluster. It dials on first use,
// and reads the certificates and the credentials again for every connection.
func Connect(cfg config.Kafka, extra ...kgo.Opt) (*kgo.Client, error) {
	dial := dialer(cfg.TLS)
	if cfg.SASL != nil && cfg.SASL.Mechanism == (iam{}).Name() {
		dial = admitted(dial)
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(cfg.Brokers...),
		kgo.ClientID("pgsource"),
		kgo.DisableClientMetrics(),
		kgo.Dialer(dial),
		kgo.RetryBackoffFn(backoff),
		kgo.RetryTimeout(5 * time.Second),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codecs[cfg.Compression]),
	}
	if cfg.SASL != nil {
		opts = append(opts, kgo.SASL(mechanism(cfg)))
	}
	cl, err := kgo.NewClient(append(opts, extra...)...)
	if err != nil {
		return nil, fault.New(fault.KafkaUnsuitable, "set up the Kafka client: %v", err).Fix("correct the kafka block")
	}
	return cl, nil
}

// reach makes a client's first contact. It tries every seed, where any other
// request would give up after a few.
func reach(ctx context.Context, cl *kgo.Client) error {
	if len(cl.DiscoveredBrokers()) > 0 {
		return nil
	}
	seeds, _ := cl.OptValue(kgo.SeedBrokers).([]string)
	ctx, end := step(ctx, "answer at "+strings.Join(seeds, ", "))
	defer end()
	return failed(whileBusy(func() error { return cl.Ping(ctx) }), "reach Kafka")
}

// newestVersion returns the latest version of a request that a broker takes.
func newestVersion(ctx context.Context, cl *kgo.Client, key kmsg.Key) (version int16, ok bool) {
	brokers, _ := kadm.NewClient(cl).ApiVersions(ctx)
	for _, broker := range brokers.Sorted() {
		if broker.Err == nil {
			return broker.KeyMaxVersion(key.Int16())
		}
	}
	return 0, false
}

// backoff starts far below the library's default, because a transaction that
// closely follows another is often told to try again.
func backoff(tries int) time.Duration {
	return min(time.Millisecond<<min(tries, 10), time.Second)
}

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

func dialer(cfg *config.TLS) dialFunc {
	tcp := &net.Dialer{Timeout: dialTimeout}
	if cfg == nil {
		return tcp.DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		settings, err := login.TLSConfig(cfg)
		if err != nil {
			return nil, fmt.Errorf("load the kafka tls block: %w", err)
		}
		return (&tls.Dialer{NetDialer: tcp, Config: settings}).DialContext(ctx, network, address)
	}
}
