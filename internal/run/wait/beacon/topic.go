package beacon

import (
	"context"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/run/wait"
	"github.com/pgsource/pgsource/offsets"
)

// maxSkew is how far a process's clock may be behind ours for its notice to be awaited.
const maxSkew = 5 * time.Minute

// topic sends notices to the offsets topic.
type topic struct {
	kafka     config.Kafka
	connector string
	client    *kgo.Client
}

func (t *topic) send(ctx context.Context, n wait.Notice) error {
	store, err := offsets.NewStore(t.kafka, t.connector)
	if err != nil {
		return err
	}
	if t.client == nil {
		// A repeat does no harm, and so the brokers need not remember a producer.
		if t.client, err = kafka.Connect(t.kafka, kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0)); err != nil {
			return err
		}
	}
	done := make(chan error, 1)
	t.client.Produce(ctx, store.Waits(n), func(_ *kgo.Record, err error) { done <- err })
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		t.close() // or else the record could arrive when it is no longer true
	}
	return err
}

func (t *topic) withdraw(ctx context.Context) {
	_ = t.send(ctx, wait.Notice{}) // if it fails, the notice expires
	t.close()
}

func (t *topic) close() {
	if t.client != nil {
		t.client.Close()
		t.client = nil
	}
}

// Receiver follows a connector's notice in the offsets topic. It believes only one that
// it has seen change, so it does not depend on the sender's clock. The zero value is ready.
type Receiver struct {
	began time.Time
	last  wait.Notice
	// doubted says that last was there from the start.
	doubted bool
	live    map[string]arrival // by process
}

type arrival struct {
	notice wait.Notice
	at     time.Time
}

// See takes the topic's present notice.
func (r *Receiver) See(now time.Time, n wait.Notice) {
	n = n.Clipped(maxWaits, maxCharacters)
	switch {
	case r.began.IsZero():
		r.began, r.doubted, r.live = now, len(n.Waits) > 0, map[string]arrival{}
	case len(n.Waits) == 0:
		r.doubted = false
		clear(r.live) // any other process that waits soon says so again
	case n.Process != r.last.Process || !n.At.Equal(r.last.At):
		r.doubted, r.live[n.Process] = false, arrival{n, now}
	}
	r.last = n
}

// Expects reports whether it is too early to say if the first notice is still being renewed.
func (r *Receiver) Expects(now time.Time) bool {
	return r.doubted && now.Sub(r.last.At) < maxSkew && now.Sub(r.began) < 2*renewEvery
}

// Notices returns those that still hold.
func (r *Receiver) Notices(now time.Time) (notices []wait.Notice) {
	maps.DeleteFunc(r.live, func(_ string, a arrival) bool { return now.Sub(a.at) > lifetime })
	for _, a := range r.live {
		notices = append(notices, a.notice)
	}
	return notices
}
