package tables

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// Discover reads the catalog, and changes nothing.
func Discover(ctx context.Context, conn *pgx.Conn, c *config.Connector, offsetsTopic string) (*catalog.Catalog, error) {
	found, err := catalog.Discover(ctx, conn, c, func(name config.TableName) catalog.Selection { return Select(c, name) })
	if err != nil {
		return nil, err
	}
	refuseClashes(c, found.Tables, offsetsTopic)
	findTwins(c, found.Tables)
	findUnmatched(c, found.Tables)
	hides := hidesAny(c)
	for _, def := range found.Tables {
		def.FixedLeaves = def.Partitioned && hides
	}
	return found, nil
}

// Sync is Discover, after it has brought our publication in step with the
// configuration. A table that could not be added yet has neither a Membership nor a Problem.
func Sync(ctx context.Context, conn *pgx.Conn, c *config.Connector, offsetsTopic string) (*catalog.Catalog, error) {
	found, err := Discover(ctx, conn, c, offsetsTopic)
	if err != nil || found.Publication == nil {
		return found, err
	}
	if tried, err := found.Publish(ctx, conn, c); err != nil || !tried {
		return found, err
	}
	again, err := Discover(ctx, conn, c, offsetsTopic)
	if err == nil {
		again.KeepRefusals(found)
	}
	return again, err
}

// Prepare readies the publication for a first run. If any table cannot be delivered, it
// halts before it changes anything.
func Prepare(ctx context.Context, conn *pgx.Conn, c *config.Connector, offsetsTopic string) error {
	found, err := Discover(ctx, conn, c, offsetsTopic)
	if err != nil {
		return err
	}
	if err := found.TryFilters(ctx, conn, c); err != nil {
		return err
	}
	if problem := firstRunProblem(c, found); problem != nil {
		return problem
	}
	if found.Publication == nil {
		if err := wal.CreatePublication(ctx, conn, c, found.Version >= 180000); err != nil {
			return err
		}
	}
	_, err = found.Publish(ctx, conn, c)
	return err
}

func firstRunProblem(c *config.Connector, found *catalog.Catalog) *fault.Halt {
	problem := found.Problem(c, true)
	for _, def := range found.Tables {
		stored := offsets.Table{Idle: true}
		if problem == nil && !c.Isolate {
			problem = SuggestIsolate(Problem(c, NewPlan(c, def, stored), stored, nil))
		}
	}
	return problem
}

// refuseClashes gives a Problem to a table whose topic is taken. To Kafka, names
// that differ only in "." and "_" are the same. A published table goes first.
func refuseClashes(c *config.Connector, defs []*catalog.Table, offsetsTopic string) {
	owners := map[string]string{foldTopic(offsetsTopic): "the offsets"}
	for _, own := range OwnTopics(c) {
		owners[foldTopic(own.Name)] = own.Holds
	}
	sharers, ofOutboxes := sharers{}, map[string]bool{}
	for _, published := range []bool{true, false} {
		for _, t := range defs {
			if t.Problem != nil || (t.Membership != "") != published {
				continue
			}
			topic, tag := record.Topic(c, t.Name), record.TagOf(c, t.Name)
			owner, taken := owners[foldTopic(topic)]
			if outbox := c.Table(t.Name).Outbox != nil; outbox && ofOutboxes[topic] {
				continue
			} else if outbox && !taken {
				ofOutboxes[topic] = true
			}
			if taken && sharers.share(topic, tag) {
				t.Problem = sharers.join(topic, tag, t.Name)
				continue
			}
			if taken {
				t.Problem = fault.New(fault.TopicInvalid, "%s and %s map to one topic, %q", owner, t.Name, topic).
					Fix("give one of them a `topic` in a table block")
				continue
			}
			owners[foldTopic(topic)], t.Problem = t.Name.String(), sharers.join(topic, tag, t.Name)
		}
	}
}
