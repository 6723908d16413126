package wal

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres"
)

// WatermarkSQL selects a position that lies above every commit visible so far,
// and that the stream will reach. It is the insert position, as an asynchronous
// commit is visible before it is written.
//
// A quiet server may leave that position unflushed, and at the start of a page it
// points past a header, which the stream never reports. Committing an empty
// logical message cures both. A read-only session steps over the header instead.
// Only that kind may run on a standby.
func WatermarkSQL(readOnly bool) string {
	if readOnly {
		return `SELECT coalesce(` + postgres.ReplayingSQL + `, (SELECT lsn - CASE
			WHEN (lsn - '0/0') % pg_size_bytes(current_setting('wal_segment_size')) = 40 THEN 40
			WHEN (lsn - '0/0') % current_setting('wal_block_size')::int = 24 THEN 24
			ELSE 0 END::numeric FROM pg_current_wal_insert_lsn() lsn)), NULL`
	}
	return `SELECT lsn, CASE WHEN pg_current_wal_flush_lsn() < lsn THEN pg_logical_emit_message(true, 'pgsource', ''::text) END
		FROM pg_current_wal_insert_lsn() lsn`
}

// Watermark runs WatermarkSQL.
func Watermark(ctx context.Context, conn *pgx.Conn, readOnly bool) (lsn LSN, err error) {
	if err := conn.QueryRow(ctx, WatermarkSQL(readOnly)).Scan(&lsn, nil); err != nil {
		return 0, fmt.Errorf("take watermark: %w", err)
	}
	return lsn, nil
}

// CheckPositions halts if the role may not ask for WAL positions. A primary checks the
// right to a standby's functions too, although it does not call them.
func CheckPositions(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `SELECT `+postgres.ReplayingSQL)
	switch {
	case fault.SQLState(err) == pgerrcode.InsufficientPrivilege:
		return fault.New(fault.AccessDenied, "read WAL position: %v", err).Fix("run `pgsource check`, which prints the GRANT")
	case err != nil:
		return fmt.Errorf("read WAL position: %w", err)
	}
	return nil
}

// Flushed returns how far the WAL is flushed or, on a standby, replayed.
func Flushed(ctx context.Context, conn *pgx.Conn) (lsn LSN, err error) {
	if err := conn.QueryRow(ctx, `SELECT `+postgres.FlushedSQL).Scan(&lsn); err != nil {
		return 0, fmt.Errorf("read WAL position: %w", err)
	}
	return lsn, nil
}
