package delivery

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// withAbsentStandby is a server on which hangCommit works.
func withAbsentStandby(t *testing.T, settings ...string) *harness.Env {
	t.Helper()
	return harness.NewPrivate(t, append(settings, "synchronous_standby_names = 'absent'", "synchronous_commit = local")...)
}

// hangCommit commits sql so that it streams, but stays invisible until release.
func hangCommit(e *harness.Env, sql string) (release func()) {
	e.T.Helper()
	conn, done := e.Connect().PgConn(), make(chan error, 1)
	pid := conn.PID()
	go func() { done <- conn.Exec(e.T.Context(), "SET synchronous_commit = on; "+sql).Close() }()
	e.T.Cleanup(func() { <-done }) //nolint:errcheck // a commit that is never released is cancelled
	e.AwaitSQL(`SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = $1`, pid)
	return func() {
		e.T.Helper()
		e.Admin(`SELECT pg_cancel_backend($1)`, pid)
		e.Must(<-done)
		close(done)
	}
}

// slowRows is a table of TOASTed rows that outlasts a test, at 40 rows a second.
const slowRows = `CREATE TABLE items (id int PRIMARY KEY, n int, body text);
	ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
	INSERT INTO items SELECT i, 0, CASE WHEN i % 5 = 0 THEN repeat(md5(i::text), 280) END FROM generate_series(1, 4000) i`

// copySlowly starts on the table items, and returns once it is being read.
func copySlowly(e *harness.Env, settings string) *harness.Process {
	e.T.Helper()
	e.Config.Connector = harness.Paced(10, 40) + settings
	p := e.Start()
	e.AwaitCopying("items")
	return p
}

// awaitNewChunks waits until chunks that were read from now on have been delivered.
func awaitNewChunks(e *harness.Env) {
	e.T.Helper()
	pending := e.ReadStatus().Table("items").Rows + 50
	e.AwaitStatus("more rows", func(s harness.ConnectorStatus) bool { return s.Table("items").Rows > pending })
}

// finishCopying copies the rest at full speed, and compares.
func finishCopying(e *harness.Env, p *harness.Process, table string) {
	e.T.Helper()
	p.Stop()
	e.Config.Connector = strings.Replace(e.Config.Connector, harness.Paced(10, 40), "", 1)
	e.Drain()
	e.Converged(table)
}

// Every chunk after the commit reads the old rows, and lies above it in the WAL.
func TestHazardInvisibleCommitDuringBackfill(t *testing.T) {
	t.Parallel()
	e := withAbsentStandby(t)
	e.Exec(slowRows + `; UPDATE items SET body = NULL`) // to fill a value, the stream would wait
	p := copySlowly(e, "")
	release := hangCommit(e, `UPDATE items SET n = 1 WHERE id % 3 = 0; DELETE FROM items WHERE id % 3 = 1; UPDATE items SET id = -id WHERE id % 3 = 2`)
	awaitNewChunks(e)
	release()
	finishCopying(e, p, "items")
}

// The commit streams before tracking begins, so only the barrier knows of it.
func TestHazardInvisibleCommitBeforeBackfill(t *testing.T) {
	t.Parallel()
	e := withAbsentStandby(t)
	e.Exec(slowRows + `; CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
		CREATE TABLE part PARTITION OF parts FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO parts VALUES (1, 0);
		CREATE TABLE keyless (n int); ALTER TABLE keyless REPLICA IDENTITY FULL; INSERT INTO keyless VALUES (0)`)
	p := copySlowly(e, "")
	releases := []func(){
		hangCommit(e, `UPDATE items SET n = 1 WHERE id = 3999`),
		hangCommit(e, `UPDATE part SET n = 1`),
		hangCommit(e, `UPDATE keyless SET n = 1`),
	}
	e.AwaitRecords("keyless", 1)
	p.Kill()

	e.Config.Connector = ""
	p = e.Start("--drain")
	for i, release := range releases {
		e.Await("the barrier", func() bool { return p.Exited() || strings.Count(p.Log(), "backfill waits for open transactions") > i })
		release()
	}
	p.Exits(0)
	e.Converged("items", "parts", "keyless")
}

func TestHazardWriterOlderThanThePublication(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows) + harness.OnTable("open", harness.ThreeRows) + harness.OnTable("prepared", harness.ThreeRows))
	e.Config.Tables = []string{"public.items"}
	e.Drain()
	open := e.OpenTransaction(`INSERT INTO open VALUES (4); UPDATE open SET n = 0 WHERE id = 1`)
	prepared := e.OpenTransaction(`INSERT INTO prepared VALUES (4); DELETE FROM prepared WHERE id = 1`)

	e.Config.Tables = []string{"public.*"}
	p := e.Start()
	p.AwaitLog(fmt.Sprintf("pid %d", open.PgConn().PID()))
	e.ExecOn(open, `INSERT INTO open VALUES (5); COMMIT`)
	p.AwaitLog(fmt.Sprintf("pid %d", prepared.PgConn().PID()))
	e.ExecOn(prepared, `PREPARE TRANSACTION 'late'`)
	p.AwaitLog("a prepared transaction")
	e.Exec(`COMMIT PREPARED 'late'`)
	p.AwaitLog("backfill complete")
	e.Exec(`INSERT INTO open VALUES (6); INSERT INTO prepared VALUES (6)`)
	e.AwaitConverged("open", "prepared")
}

// Even with toast = "placeholder", a change that stands in for a backfill row is whole.
func TestHazardToastInsideTheWindow(t *testing.T) {
	t.Parallel()
	for _, toast := range []string{"fill", "placeholder"} {
		t.Run(toast, func(t *testing.T) {
			t.Parallel()
			e := withAbsentStandby(t)
			e.Exec(slowRows)
			p := copySlowly(e, fmt.Sprintf(`records { toast = %q }`, toast))
			e.Exec(`UPDATE items SET id = -id WHERE id = 4000; UPDATE items SET id = 9000 WHERE id = 3995;
				UPDATE items SET id = -id WHERE id = 3990; UPDATE items SET id = 9001 WHERE id = -3990;
				UPDATE items SET n = 1 WHERE id = 3985; DELETE FROM items WHERE id = 3985`)
			awaitNewChunks(e)

			// A chunk is read between the change and its commit. A read ends with its watermark.
			release := hangCommit(e, `UPDATE items SET n = 1`)
			e.AwaitSQL(`SELECT count(*) > 0 FROM pg_stat_activity reader, pg_stat_activity writer WHERE writer.wait_event = 'SyncRep'
				AND reader.query LIKE 'SELECT lsn%' AND reader.query_start > writer.xact_start`)
			release()
			awaitNewChunks(e)
			finishCopying(e, p, "items")

			e.Exec(`UPDATE items SET id = -id WHERE id = 5`)
			e.Drain()
			e.Converged("items")
		})
	}
}

// The keys of one invisible transaction take more than the window may.
func TestHazardTrackingOverflow(t *testing.T) {
	t.Parallel()
	e := withAbsentStandby(t)
	e.Exec(`CREATE TABLE items (id text PRIMARY KEY, n int); INSERT INTO items SELECT 'a' || i, 0 FROM generate_series(1, 4000) i`)
	p := copySlowly(e, "")
	release := hangCommit(e, `UPDATE items SET n = 1; INSERT INTO items SELECT i || repeat('x', 40000) FROM generate_series(1, 1000) i`)
	p.AwaitLog("too many changes to track")
	p.AwaitLog("backfill waits for open transactions")
	release()
	finishCopying(e, p, "items")
}

func TestHazardTransactionIDsWrap(t *testing.T) {
	t.Parallel()
	e := withAbsentStandby(t, "autovacuum = off")
	e.Exec(slowRows + `; UPDATE items SET body = NULL`)
	e.Admin(`VACUUM FREEZE`)
	e.Postgres.Stop()
	const next = "4294966296" // 1,000 short of the wrap
	e.Must(e.Postgres.WriteFile("pg_xact/0FFF", make([]byte, 256<<10)))
	if out, err := e.Postgres.Command("pg_resetwal", "-x", next, "-u", next, e.Postgres.DataDir).CombinedOutput(); err != nil {
		t.Fatalf("pg_resetwal: %v\n%s", err, out)
	}
	e.Must(e.Postgres.Start())

	p := copySlowly(e, "")
	before := hangCommit(e, `UPDATE items SET n = 1 WHERE id % 3 = 0`)
	e.Exec(`DO $$ BEGIN FOR i IN 1..1000 LOOP UPDATE items SET n = 2 WHERE id = 3 * i + 1; COMMIT; END LOOP; END $$`)
	after := hangCommit(e, `UPDATE items SET n = 3 WHERE id % 3 = 2`)
	if sides := harness.Query[int](e, `SELECT count(DISTINCT length(backend_xid::text) = 10) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`); sides != 2 {
		t.Fatal("the two commits are not on either side of the wrap")
	}
	awaitNewChunks(e)
	before()
	after()
	finishCopying(e, p, "items")
}

func TestHazardBackfillFinishes(t *testing.T) {
	t.Parallel()
	for name, postgres := range map[string]string{"with the nudge": "", "read only": "read_only = true"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.NewPrivate(t, "synchronous_commit = off")
			e.Exec(harness.OnTable("hot", harness.ThreeRows) + `CREATE TABLE empty (id int PRIMARY KEY);
				CREATE TABLE empty_keyless (id int); ALTER TABLE empty_keyless REPLICA IDENTITY FULL;
				CREATE TABLE no_partitions (id int PRIMARY KEY) PARTITION BY LIST (id);
				CREATE TABLE growing (id serial PRIMARY KEY); INSERT INTO growing SELECT FROM generate_series(1, 100);
				CREATE PUBLICATION ` + e.Slot() + ` FOR TABLE hot, empty, empty_keyless, no_partitions, growing`)
			e.Config.Postgres, e.Config.Connector, e.Rebackfills = postgres, harness.Paced(10, 200), 1
			e.Drain()

			// An idle server whose insert position is just past the header of a segment.
			e.Run(0, "backfill", "public.hot")
			e.Admin(`SELECT pg_switch_wal()`)
			e.Drain()
			e.ExpectOps("hot", "rrrrrr")

			e.Rebackfills = 2
			e.Run(0, "backfill", "*.*")
			load := e.Load(1, time.Millisecond, func(*rand.Rand) string {
				return `UPDATE hot SET n = n + 1 WHERE id = 2; INSERT INTO growing SELECT FROM generate_series(1, 2) WHERE EXISTS (
					SELECT FROM pg_replication_slots WHERE active)`
			})
			load.Await(1)
			e.Drain()
			load.Stop()
			e.Drain()
			e.Converged("hot", "empty", "empty_keyless", "no_partitions", "growing")
		})
	}
}

func TestHazardKeylessReaderGivesWay(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE events (n int); ALTER TABLE events REPLICA IDENTITY FULL; INSERT INTO events SELECT generate_series(1, 20000)`)
	e.Config.Connector = harness.Paced(10, 40)
	p := e.Start()
	// More often than there are attempts: giving way is not one.
	for i := 1; i <= 4; i++ {
		e.Await("the next read", func() bool { return strings.Count(e.Ops("events"), "tr") >= i })
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second) // less than a stalled reader may hold on
		_, err := e.Connect().Exec(ctx, `BEGIN; LOCK TABLE events; COMMIT`)
		cancel()
		e.Must(err)
	}
	p.AwaitLog("was interrupted and will read again")
	finishCopying(e, p, "events")
}
