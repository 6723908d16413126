package postgres

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// pidKey is where a connection's custom data holds its process id.
const pidKey = "pgsource.pid"

// BackendPID returns the id of the server process behind conn, as the server's own
// views show it. Use it instead of pgconn's PID, which is what the login said: a proxy
// such as PgBouncer or Neon's makes that number up. Only for a connection that was not
// opened by this package is the login's number all there is.
func BackendPID(conn *pgx.Conn) uint32 {
	if pid, ok := conn.PgConn().CustomData()[pidKey].(uint32); ok {
		return pid
	}
	return conn.PgConn().PID()
}

// Proxied reports whether something between us and the server made up the process id.
func Proxied(conn *pgx.Conn) bool { return BackendPID(conn) != conn.PgConn().PID() }

// LearnPID asks the server for the id that BackendPID returns, unless that is known.
func LearnPID(ctx context.Context, conn *pgx.Conn) error {
	data := conn.PgConn().CustomData()
	if _, known := data[pidKey]; known {
		return nil
	}
	pid, err := askPID(ctx, conn.PgConn())
	if err == nil {
		data[pidKey] = pid
	}
	return err
}

func askPID(ctx context.Context, conn *pgconn.PgConn) (uint32, error) {
	results, err := conn.Exec(ctx, "SELECT pg_catalog.pg_backend_pid()").ReadAll()
	if err != nil {
		return 0, fmt.Errorf("identify PostgreSQL session: %w", err)
	}
	pid, err := strconv.ParseUint(string(results[0].Rows[0][0]), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("identify PostgreSQL session: %w", err)
	}
	return uint32(pid), nil
}
