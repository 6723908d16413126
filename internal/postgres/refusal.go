package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/internal/postgres/provider"
	"github.com/pgsource/pgsource/internal/postgres/sqlname"
)

// replicationRemedy says how the role of a refused walsender gets the right to replicate.
// That depends on the provider, which it learns over an ordinary connection.
func replicationRemedy(ctx context.Context, refused *pgx.ConnConfig) string {
	cfg, host := refused.Copy(), provider.None
	delete(cfg.RuntimeParams, "replication")
	if conn, err := pgx.ConnectConfig(ctx, cfg); err == nil {
		host = provider.Detect(ctx, conn)
		Close(conn)
	}
	fix := host.Replication(sqlname.Quote(cfg.User))
	if fix.SQL == "" {
		return fix.Steps
	}
	return "as " + host.Administrator() + ", run " + fix.String()
}
