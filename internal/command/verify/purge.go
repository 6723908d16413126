package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/command/report"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/offsets"
)

// Purge removes the older records from the topics of some tables. It has the running
// connector send each key again, as a row or as a delete, and then deletes all that came
// before. Nothing is deleted until each key is seen to have a newer record, so it is safe to
// stop at any time. It returns the topics.
func (v *Verifier) Purge(ctx context.Context, names []config.TableName) (topics []string, err error) {
	for _, name := range names {
		topics = append(topics, tables.RouteOf(v.config, name).Topic)
	}
	topics = slices.Compact(slices.Sorted(slices.Values(topics)))
	for _, topic := range topics {
		if err := v.purge(ctx, topic); err != nil {
			return nil, fmt.Errorf("purge topic %s: %w", topic, err)
		}
	}
	return topics, nil
}

func (v *Verifier) purge(ctx context.Context, topic string) error {
	names, keyed, err := v.writersOf(ctx, topic)
	if err != nil {
		return err
	}
	trim, err := kafka.PlanTrim(ctx, v.kafka, v.client, topic)
	if err != nil {
		return err
	}
	if err := v.request(ctx, offsets.Purge, names); err != nil {
		return err
	}
	if err := v.sentAgain(ctx, names); err != nil {
		return err
	}
	if keyed {
		stranded, err := v.comparer.OnlyBefore(ctx, topic, trim.Before)
		if err != nil {
			return err
		}
		if stranded > 0 {
			return fmt.Errorf("nothing was deleted, since %s would be lost. Such keys are of rows that were left out, or of tables that this connector does not deliver",
				report.Count(int(stranded), "key"))
		}
	}
	if err := trim.Run(ctx); err != nil {
		return err
	}
	_, err = v.watch.store.Send(ctx, offsets.Request{Action: offsets.Purged, Tables: names})
	return err
}

// writersOf returns the tables of a topic, or why one of them cannot be sent again.
func (v *Verifier) writersOf(ctx context.Context, topic string) (names []config.TableName, keyed bool, err error) {
	state, err := v.watch.state(ctx)
	if err != nil {
		return nil, false, err
	}
	for name, stored := range state.Tables {
		route := tables.RouteOf(v.config, name)
		switch {
		case route.Topic != topic || stored.Idle():
			continue
		case !route.Mirrors(stored.Key):
			return nil, false, fmt.Errorf("it has the events of %s, which cannot be sent again", name)
		case route.KeepsRemoved:
			return nil, false, fmt.Errorf("it keeps the rows that %s no longer has, which cannot be sent again", name)
		case stored.Topic != topic || stored.Settings != tables.Settings(v.config, name):
			return nil, false, fmt.Errorf("the connector has not run with this file's settings for %s: reload or restart it first", name)
		}
		names, keyed = append(names, name), keyed || len(stored.Key) > 0
	}
	if names == nil {
		return nil, false, errors.New("the connector delivers no table to it")
	}
	return names, keyed, nil
}

// sentAgain fails unless the jobs of some tables have done their work, and were not cancelled.
func (v *Verifier) sentAgain(ctx context.Context, names []config.TableName) error {
	err := v.watch.await(ctx, func(state *offsets.State) (bool, error) {
		return !slices.ContainsFunc(state.Token.All(), func(j *job.Job) bool { return j.FormerTag != "" && j.Failure == nil }), nil
	})
	if err != nil {
		return err
	}
	state, err := v.watch.state(ctx)
	if err != nil {
		return err
	}
	for _, name := range names {
		switch stored, summary := state.Tables[name], tables.Summary(v.config, state, name); {
		case summary.Failing != nil:
			return fmt.Errorf("nothing was deleted, since the backfill of %s cannot go on: %w; %s", name, summary.Failing.Failure, summary.Failing.Failure.Remedy)
		case stored.Idle() || !stored.Copied || summary.Unpaid != nil || stored.Owes(health.RowLeftOut):
			return fmt.Errorf("nothing was deleted, since %s was not sent whole: see `pgsource status`", name)
		}
	}
	return nil
}
