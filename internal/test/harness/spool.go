package harness

import (
	"math/rand/v2"
	"time"
)

const (
	// SpooledRows is a table without a key, which takes eight seconds to read at SpoolPace.
	SpooledRows = `CREATE TABLE @ (n int, body text); ALTER TABLE @ REPLICA IDENTITY FULL; INSERT INTO @ SELECT generate_series(1, 160);`
	// SpoolPace is a backfill block.
	SpoolPace = "\nbackfill {\n chunk_rows = 5\n max_rows_per_second = 20\n}\n"
)

// OverflowSpool makes more changes during each read of a table without a key than the
// connector can hold back. The table needs 17 rows, and a text column called body.
func (e *Env) OverflowSpool(table string) *Load {
	return e.Load(1, 50*time.Millisecond, func(*rand.Rand) string {
		return OnTable(table, `CREATE TEMP TABLE IF NOT EXISTS reads (began timestamptz PRIMARY KEY);
			WITH unseen AS (
				INSERT INTO reads SELECT xact_start FROM pg_stat_activity
				WHERE datname = current_database() AND xact_start IS NOT NULL AND query LIKE 'SELECT t.%"@" t'
				ON CONFLICT DO NOTHING RETURNING began)
			UPDATE @ SET body = repeat('x', 1 << 20) WHERE ctid IN (SELECT ctid FROM @ LIMIT 17) AND EXISTS (SELECT FROM unseen);
			UPDATE @ SET body = NULL WHERE length(body) = 1 << 20`)
	})
}
