package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/offsets"
)

// requestWait is how long a command waits to see its request taken.
const requestWait = 3 * time.Second

// target is the one connector that a command changes, and its stored state.
type target struct {
	kafka     config.Kafka
	connector *config.Connector
	store     *offsets.Store
	state     *offsets.State
	next      map[int32]int64 // where the offsets topic was read to
}

func (a *app) target(ctx context.Context) (t *target, err error) {
	t = new(target)
	if t.kafka, t.connector, err = a.loadOne(); err != nil {
		return nil, err
	}
	if t.store, err = offsets.NewStore(t.kafka, t.connector.Name); err != nil {
		return nil, err
	}
	defer a.explainWait().Stop()
	ledger, next, err := t.store.Read(ctx)
	if err != nil {
		return nil, err
	}
	t.state, t.next = ledger.State(), next
	return t, nil
}

// explainWait says, unless it is stopped soon, why reading the offsets can be slow.
func (a *app) explainWait() *time.Timer {
	return time.AfterFunc(5*time.Second, func() {
		a.log.Info("still waiting for the servers; after a crash, the connector's last Kafka transaction takes up to 40 seconds to expire")
	})
}

// tables returns the delivered tables that the arguments name or match.
func (t *target) tables(args []string) ([]config.TableName, error) {
	found := map[config.TableName]bool{}
	lifted := tables.NewPast(t.connector, t.state.Tables).Lifted() // these wait for a backfill
	for _, arg := range args {
		pattern, err := config.ParsePattern(arg)
		if err != nil {
			return nil, usagef("table %q: %w", arg, err)
		}
		if problem := t.state.Tables[pattern.Name].Flow.Problem; problem != nil && !lifted[pattern.Name] {
			return nil, problem
		}
		matched := false
		for name, table := range t.state.Tables {
			if !table.Idle() && pattern.Match(name) {
				found[name], matched = true, true
			}
		}
		for name := range lifted {
			if pattern.Match(name) {
				found[name], matched = true, true
			}
		}
		if !matched {
			return nil, usagef("connector %s delivers no table %s; run pgsource status to list its tables", t.connector.Name, pattern)
		}
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b config.TableName) int { return strings.Compare(a.String(), b.String()) }), nil
}

type requestReport struct {
	Connector string `json:"connector"`
	offsets.Request
	// Taken is false while the request still waits for the connector.
	Taken bool `json:"taken"`
}

// send stores a request, and says whether a running connector took it at once.
func (a *app) send(ctx context.Context, t *target, request offsets.Request, effect string) error {
	if t.state.Invalid != nil {
		return t.state.Invalid // with the wrong signing key, the request would be dropped
	}
	client, err := kafka.Connect(t.kafka)
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := t.store.Ensure(ctx, client, t.connector); err != nil {
		return err
	}
	if request, err = t.store.Send(ctx, request); err != nil {
		return err
	}
	taken := t.taken(ctx, request)
	if request.Where = ""; a.json { // conditions hold row values
		return a.printJSON(requestReport{t.connector.Name, request, taken})
	}
	if !taken {
		effect = "the request is stored, and takes effect as soon as the connector reads it"
	}
	_, err = fmt.Fprintf(a.stdout, "%s: %s\n", t.connector.Name, effect)
	return err
}

// taken waits briefly for the connector to remove the request. The request is
// durable either way, so a failure to look is no failure of the command.
func (t *target) taken(ctx context.Context, request offsets.Request) (taken bool) {
	ctx, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	key := t.store.Served(request).Key
	_ = t.store.Watch(ctx, t.next, func(r *kgo.Record) error {
		if r.Value == nil && bytes.Equal(r.Key, key) {
			taken = true
			cancel()
		}
		return nil
	})
	return taken
}
