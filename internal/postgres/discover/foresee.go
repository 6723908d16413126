package discover

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
)

// Foresee is a dry run of Sync, and on a first run of the Prepare before it. It also returns
// the changes that those would make.
func Foresee(
	ctx context.Context, conn *pgx.Conn, c *config.Connector, offsetsTopic string, past *tables.Past, firstRun bool,
) (*catalog.Catalog, []catalog.Change, error) {
	found, err := catalog.Foresee(ctx, conn, c, selections(c), past.FollowEvents)
	if err != nil {
		return nil, nil, err
	}
	tables.Judge(c, found, offsetsTopic)
	if problem := found.Problem(c, firstRun); problem != nil {
		return nil, nil, problem
	}
	var changes []catalog.Change
	if firstRun {
		past.PassOver(found)
		if err := found.TryFilters(ctx, conn, c); err != nil {
			return nil, nil, err
		}
		if problem := tables.FirstRunProblem(c, found); problem != nil {
			return nil, nil, problem
		}
		changes = found.Assume(c)
	}
	if problem := past.Mislabelled(found.Names); problem != nil {
		return nil, nil, problem
	}
	past.Apply(found)
	if err := found.TryFilters(ctx, conn, c); err != nil {
		return nil, nil, err
	}
	return found, append(changes, found.Assume(c)...), nil
}
