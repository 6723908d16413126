package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/connector"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/run/reload"
	"github.com/pgsource/pgsource/offsets"
)

// clearTimeout bounds the removal of stored halts in a reload.
const clearTimeout = 5 * time.Second

// Reload turns to the connectors of next. One that has changed restarts on this worker.
// The group hears of added and removed ones in a new round. If the kafka block has changed,
// the worker leaves the group and joins again with the new one.
func (w *Worker) Reload(ctx context.Context, next *reload.Set) error {
	w.changing.Lock()
	defer w.changing.Unlock()

	w.mu.Lock()
	outdated, s := maps.Clone(w.running), w.session
	w.mu.Unlock()
	maps.DeleteFunc(outdated, func(name string, t *tenure) bool { return next.Connector(name) == t.connector })
	var mayBeHalted []string
	for name, t := range outdated {
		if next.Connector(name) != nil && t.connector.Status().Phase != connector.Streaming {
			mayBeHalted = append(mayBeHalted, name)
		}
		t.cancel()
	}
	// They stay in w.running meanwhile, so that a round does not give them away.
	for _, t := range outdated {
		<-t.done
	}
	if len(mayBeHalted) > 0 {
		if err := clearHalts(ctx, next.File.Kafka, mayBeHalted); err != nil && ctx.Err() == nil {
			w.log.Warn("could not clear stored halts; if one of these connectors stays halted, run pgsource resume",
				"connectors", mayBeHalted, "error", err.Error())
		}
	}

	w.mu.Lock()
	previous := w.set
	w.set = next
	maps.DeleteFunc(w.running, func(name string, _ *tenure) bool { return next.Connector(name) == nil })
	if !next.SameKafka(previous) {
		w.rejoin()
	}
	w.mu.Unlock()
	w.start()
	if s != nil && !slices.Equal(previous.Names(), next.Names()) {
		s.client.ForceRebalance()
	}
	return nil
}

// clearHalts gives connectors another try. A resume request would do that too, but would
// also end a pause.
func clearHalts(ctx context.Context, brokers config.Kafka, names []string) error {
	var records []*kgo.Record
	for _, name := range names {
		store, err := offsets.NewStore(brokers, name)
		if err != nil {
			return err
		}
		records = append(records, store.Halt(nil))
	}
	ctx, cancel := context.WithTimeout(ctx, clearTimeout)
	defer cancel()
	return kafka.Write(ctx, brokers, records...)
}
