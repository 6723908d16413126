// Package discover reads a connector's tables from PostgreSQL's catalog, has package
// tables judge them together, and keeps our publication in step with the result.
package discover

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/wal"
)

// Read reads the catalog, and changes nothing. With a nil past, it returns every table that
// the file matches.
func Read(
	ctx context.Context, conn *pgx.Conn, c *config.Connector, offsetsTopic string, past *tables.Past,
) (*catalog.Catalog, error) {
	var follow catalog.Follower
	if past != nil {
		follow = past.FollowEvents
	}
	found, err := catalog.Discover(ctx, conn, c, selections(c), follow)
	if err != nil {
		return nil, err
	}
	tables.Judge(c, found, offsetsTopic)
	if past == nil {
		return found, nil
	}
	if problem := past.Mislabelled(found.Names); problem != nil {
		return nil, problem
	}
	past.Apply(found)
	return found, nil
}

func selections(c *config.Connector) catalog.Selections {
	return func(name config.TableName) catalog.Selection { return tables.Select(c, name) }
}

// Sync is Read, after it has brought our publication in step with the
// configuration. A table that could not be added yet has neither a Membership nor a Problem.
// withInserts says that the stream names wal.Inserts. If it should not, or should, the error is wal.ErrRestart.
func Sync(
	ctx context.Context, conn *pgx.Conn, c *config.Connector, offsetsTopic string, past *tables.Past, withInserts bool,
) (*catalog.Catalog, error) {
	found, err := Read(ctx, conn, c, offsetsTopic, past)
	if err != nil || found.Publication == nil {
		return found, err
	}
	if found.Inserts.Streamed() != withInserts || found.Inserts != nil && found.Inserts.Due {
		return nil, wal.ErrRestart
	}
	if tried, err := found.Publish(ctx, conn, c); err != nil || !tried {
		return found, err
	}
	again, err := Read(ctx, conn, c, offsetsTopic, past)
	if err == nil {
		again.KeepRefusals(found)
	}
	return again, err
}

// Prepare readies the publication for a first run. If any table cannot be delivered, it
// halts before it changes anything.
func Prepare(ctx context.Context, conn *pgx.Conn, c *config.Connector, offsetsTopic string) error {
	found, err := readFirst(ctx, conn, c, offsetsTopic)
	if err != nil {
		return err
	}
	if problem := tables.FirstRunProblem(c, found); problem != nil {
		return problem
	}
	if found.Publication == nil {
		if err := wal.CreatePublication(ctx, conn, c, found.Version >= 180000); err != nil {
			return err
		}
	}
	if c.HasInsertOnly() && found.Publication == nil {
		if found, err = readFirst(ctx, conn, c, offsetsTopic); err != nil {
			return err
		}
	}
	_, err = found.Publish(ctx, conn, c)
	return err
}

// readFirst is Read for a first run. With no slot yet, wal.Inserts can be used at once.
func readFirst(ctx context.Context, conn *pgx.Conn, c *config.Connector, offsetsTopic string) (*catalog.Catalog, error) {
	slot, err := wal.ReadSlot(ctx, conn, c.Postgres.Slot)
	if err == nil && slot == nil {
		_, err = wal.ProvideInserts(ctx, conn, c)
	}
	if err != nil {
		return nil, err
	}
	found, err := Read(ctx, conn, c, offsetsTopic, nil)
	if err != nil {
		return nil, err
	}
	tables.NewPast(c, nil).PassOver(found)
	return found, found.TryFilters(ctx, conn, c)
}
