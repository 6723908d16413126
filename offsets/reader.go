package offsets

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/kafka"
)

// Reader keeps the stored state of some connectors up to date, by reading only what
// is new in their offsets topic. It is for one goroutine at a time.
type Reader struct {
	kafka  config.Kafka
	stores []*Store
	// client is nil until the first read, and after a failure, unless it is borrowed.
	client   *kgo.Client
	borrowed bool
	// tail is nil while the topic is missing, and after a failure.
	tail    *kafka.Tail
	ledgers map[*Store]*Ledger
}

// NewReader returns a reader for stores that share the topic of cfg. It does no I/O.
func NewReader(cfg config.Kafka, stores ...*Store) *Reader {
	return &Reader{kafka: cfg, stores: stores}
}

// Read takes in all that was committed before the call, and so waits for the open
// transactions of these connectors to end. A topic that does not exist holds nothing.
func (r *Reader) Read(ctx context.Context) error { return r.update(ctx, (*kafka.Tail).Read) }

// Poll is Read for reports: it stops short of a transaction that stays open.
func (r *Reader) Poll(ctx context.Context) error { return r.update(ctx, (*kafka.Tail).Poll) }

// State returns what has been read for a store, or nil if no read has succeeded yet.
func (r *Reader) State(s *Store) *State {
	if r.ledgers == nil {
		return nil
	}
	return r.ledgers[s].State()
}

// Close releases the connections. A later read starts at the topic's first record.
func (r *Reader) Close() {
	r.tail = nil
	if r.client != nil && !r.borrowed {
		r.client.Close()
		r.client = nil
	}
}

func (r *Reader) open(ctx context.Context) (err error) {
	if r.client == nil {
		if r.client, err = kafka.Connect(r.kafka); err != nil {
			return err
		}
	}
	r.tail, err = kafka.OpenTail(ctx, r.client, r.kafka.OffsetsTopic, func(record *kgo.Record) bool {
		return slices.ContainsFunc(r.stores, func(s *Store) bool { return s.owns(record) })
	})
	if err != nil {
		r.Close()
	}
	return err
}

type tailRead func(*kafka.Tail, context.Context, func(*kgo.Record) error) error

// update starts over after a failure, since the topic may have been replaced. The old
// ledgers stay until that succeeds.
func (r *Reader) update(ctx context.Context, read tailRead) (err error) {
	if r.tail != nil && r.fold(ctx, read, r.ledgers) == nil {
		return nil
	}
	ledgers := make(map[*Store]*Ledger, len(r.stores))
	for _, s := range r.stores {
		ledgers[s] = s.NewLedger()
	}
	if err = r.open(ctx); err == nil {
		err = r.fold(ctx, read, ledgers)
	}
	if err != nil && !errors.Is(err, kafka.ErrNoTopic) {
		return fmt.Errorf("read offsets topic: %w", err)
	}
	r.ledgers = ledgers
	return nil
}

func (r *Reader) fold(ctx context.Context, read tailRead, ledgers map[*Store]*Ledger) error {
	err := read(r.tail, ctx, func(record *kgo.Record) error {
		if record.Partition == 0 {
			for _, ledger := range ledgers {
				ledger.Add(record)
			}
		}
		return nil
	})
	if err != nil {
		r.Close()
	}
	return err
}
