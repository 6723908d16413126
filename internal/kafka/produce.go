package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
)

const (
	transactionTimeout = 30 * time.Second
	// abortTimeout bounds the courtesy of aborting a failed transaction, which
	// spares consumers the wait for its timeout.
	abortTimeout = 2 * time.Second

	// defaultMaxBytes is Kafka's default max.message.bytes.
	defaultMaxBytes = 1048588
	// The client's own bounds on a batch; the upper is the broker's default
	// socket.request.max.bytes.
	minBatchBytes, maxBatchBytes = 512, 100 << 20
)

// Write produces records outside any transaction, each to the partition that
// it names, and waits until all are durable.
func Write(ctx context.Context, cfg config.Kafka, records ...*kgo.Record) error {
	cl, err := Connect(cfg)
	if err != nil {
		return err
	}
	defer cl.Close()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// The producer would retry a refused connection in silence.
	if err := reach(ctx, cl); err != nil {
		return err
	}
	return Classify(send(ctx, cl, records))
}

// send produces the records and returns the first failure among them.
func send(ctx context.Context, cl *kgo.Client, records []*kgo.Record) error {
	var first atomic.Pointer[error]
	done := func(r *kgo.Record, err error) {
		if err != nil && first.Load() == nil {
			failure := fmt.Errorf("write to topic %s: %w", r.Topic, err)
			first.CompareAndSwap(nil, &failure)
		}
	}
	for _, r := range records {
		cl.Produce(ctx, r, done)
	}
	err := cl.Flush(ctx)
	if failure := first.Load(); failure != nil {
		return *failure
	}
	if err != nil {
		return fmt.Errorf("wait for Kafka to acknowledge records: %w", err)
	}
	return nil
}

// Producer commits Kafka transactions under one producer id, one at a time.
type Producer struct {
	cl  *kgo.Client
	err error // what ended its life
}

// Fence takes over a transactional id: the open transaction of any older
// producer is aborted, and that producer can commit no other. maxBytes gives a
// topic's max.message.bytes, or 0 if unknown. It is called from other
// goroutines, once for each partition.
func Fence(ctx context.Context, cfg config.Kafka, txnID string, maxBytes func(topic string) int32) (*Producer, error) {
	cl, err := Connect(cfg,
		kgo.TransactionalID(txnID),
		kgo.TransactionTimeout(transactionTimeout),
		kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
		kgo.MaxBufferedRecords(math.MaxInt32), // the caller bounds what it commits
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
			if topic != "" {
				if limit := maxBytes(topic); limit > 0 {
					return min(max(limit, minBatchBytes), maxBatchBytes)
				}
			}
			return defaultMaxBytes
		}),
	)
	if err != nil {
		return nil, err
	}
	err = AwaitCoordinator(ctx, cl, transactionLog, func(ctx context.Context) error {
		id, _, err := cl.ProducerID(ctx)
		if err == nil && id < 0 {
			return kerr.UnsupportedVersion
		}
		return err
	})
	if err != nil {
		cl.Close()
		return nil, failed(err, "take over transactional id %s", txnID)
	}
	return &Producer{cl: cl}, nil
}

// Commit writes the records in one transaction. After an error they may or may
// not have been committed, but never in part, and the producer is closed: to
// recover would take the transactional id back from a rightful successor.
func (p *Producer) Commit(ctx context.Context, records []*kgo.Record) error {
	if p.err == nil {
		if p.err = Classify(p.commit(ctx, records)); p.err != nil {
			p.Close()
		}
	}
	return p.err
}

func (p *Producer) commit(ctx context.Context, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	if err := p.cl.BeginTransaction(); err != nil {
		return fmt.Errorf("begin a Kafka transaction: %w", err)
	}
	if err := send(ctx, p.cl, records); err != nil {
		p.abort(ctx)
		return err
	}
	err := p.cl.EndTransaction(ctx, kgo.TryCommit)
	if errors.Is(err, context.Canceled) {
		p.settle(ctx)
	}
	if err != nil {
		return fmt.Errorf("commit a Kafka transaction: %w", err)
	}
	return nil
}

// abort may fail: the next producer or the timeout then does the same.
func (p *Producer) abort(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	if p.cl.AbortBufferedRecords(ctx) == nil {
		_ = p.cl.EndTransaction(ctx, kgo.TryAbort)
	}
}

// settle repeats a commit that a shutdown cut short, so as to leave no open transaction.
func (p *Producer) settle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	_ = p.cl.EndTransaction(ctx, kgo.TryCommit)
}

// Close releases the connections. It may be called more than once.
func (p *Producer) Close() { p.cl.Close() }
