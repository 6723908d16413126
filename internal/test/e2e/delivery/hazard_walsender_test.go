package delivery

import (
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// A walsender that fails lets go of the slot. pgsource can see that before it has read
// the walsender's error, which alone says whether to retry.
func TestHazardWalsenderFailsBeforeItsErrorIsRead(t *testing.T) {
	t.Parallel()
	const fails = `INSERT INTO items SELECT generate_series(4, 5000); COMMIT;
		INSERT INTO items VALUES (0, 0, convert_from('\x81', 'WIN1252'))`
	for name, run := range map[string]func(e *harness.Env) *harness.Process{
		"while the slot is taken": func(e *harness.Env) *harness.Process {
			e.Exec(strings.Replace(fails, "5000", "5", 1))
			e.ProxyPostgres().Delay(20 * time.Millisecond)
			return e.Start()
		},
		"while the stream is not read": func(e *harness.Env) *harness.Process {
			p := e.Start()
			p.AwaitLog("streaming")
			e.Run(0, "pause")
			e.Exec(fails)
			e.AwaitFreeSlot()
			// The connector's first session reads the slot every second: let it find the slot free.
			e.AwaitSQL(`SELECT query_start > $2::timestamptz + '2 s' FROM pg_stat_activity WHERE application_name = $1 ORDER BY backend_start LIMIT 1`,
				e.Slot(), harness.Query[string](e, `SELECT now()::text`))
			e.Spawn("resume")
			return p
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.NewOn(t, harness.Servers{DatabaseOptions: "ENCODING WIN1252"})
			e.Exec(harness.OnTable("items", harness.ThreeRows))
			e.Drain()
			p := run(e)
			e.Await("a halt or a retry", func() bool { return p.Exited() || strings.Contains(p.Log(), "retrying") })
			if strings.Contains(p.Log(), "retrying") {
				t.Fatalf("it retried:\n%s", p.Log())
			}
			p.Halts("stream_failed", "UTF-8")
			e.Must(e.Compare("items", `SELECT * FROM items WHERE id > 0`))
		})
	}
}

// PostgreSQL 18 only warns, and leaves out the changes from before the publication.
func TestHazardSlotIsOlderThanThePublication(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Admin(`ALTER ROLE ` + e.DB.Name + ` SET client_min_messages = error`)
	e.Exec(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, e.Slot())
	e.Exec(`INSERT INTO items VALUES (4)`)
	e.Config.Connector = `backfill { mode = "never" }`
	e.DrainHalts("publication_lost")
	e.DrainHalts("publication_lost")
	e.Config.Connector = ""
	e.Run(0, "recover", "--yes")
	e.Drain()
	e.Converged("items")
}

func TestHazardChangeAboveTheLimitNamesItsTable(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Drain()
	e.Exec(`INSERT INTO items VALUES (4); COMMIT; INSERT INTO items VALUES (5, 5, repeat('x', 70000000))`)
	e.DrainHalts("record_too_large", "public.items", `has 70000000`, "body")
	e.ExpectOps("items", "rrrc")
	e.Exec(`UPDATE items SET body = 'short' WHERE id = 5`)
	e.Run(0, "recover", "--yes")
	e.Rebackfills = 1
	e.Drain()
	e.Converged("items")
}
