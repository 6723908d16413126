package operate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// slowBackfill has a table whose backfill outlasts any test, and starts it.
func slowBackfill(e *harness.Env) *harness.Process {
	e.T.Helper()
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, note text); INSERT INTO items SELECT generate_series(1, 20000); ANALYZE items`)
	e.Config.Connector = "backfill {\nchunk_rows = 10\nmax_rows_per_second = 50\n}"
	p := e.Start()
	e.AwaitStatus("progress", func(s harness.ConnectorStatus) bool { return s.Table("items").Rows >= 30 })
	return p
}

func TestStatusThroughALife(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	e.Config.Connector = `records { truncate = "halt" }`
	harness.Says(t, e.Run(0, "status").Stdout(), "never run")

	p := e.Start()
	if got := e.AwaitBackfill("items", "done"); got.Rows != 1 || got.Topic != e.Topic("items") {
		t.Errorf("got %+v", got)
	}
	e.AwaitStatus("running", func(s harness.ConnectorStatus) bool { return s.State == "running" && s.LagSeconds != nil })
	p.Stop()

	e.Exec(`INSERT INTO items SELECT n, 'canary' FROM generate_series(2, 5000) n`)
	s := e.AwaitStatus("stopped", func(s harness.ConnectorStatus) bool { return s.State == "stopped" })
	if *s.LagBytes < 200_000 || s.RetainedBytes < *s.LagBytes {
		t.Errorf("lag is %d and %d are retained", *s.LagBytes, s.RetainedBytes)
	}

	e.Exec(`TRUNCATE items`)
	e.DrainHalts("table_truncated")
	e.AwaitStatus("the halt", func(s harness.ConnectorStatus) bool { return s.Halt.Reason == "table_truncated" && s.Halt.Remedy != "" })
	harness.Says(t, e.Run(1, "status").Stdout(), "halted", "table_truncated", "fix")
	e.Config.Connector = ""
	e.Drain()
	e.AwaitStatus("no halt", func(s harness.ConnectorStatus) bool { return s.State == "stopped" })

	e.ProxyKafka().Down()
	if s := e.ReadStatus(); s.State != "unknown" || s.KafkaError == "" || s.LagBytes == nil {
		t.Errorf("without Kafka: %+v", s)
	}
}

func TestStatusNamesWhomTheBackfillWaitsFor(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OneItem)
	e.Rebackfills = 1
	e.Start()
	e.AwaitBackfill("items", "done")
	writer := e.Connect()
	_, err := writer.Exec(t.Context(), `BEGIN; INSERT INTO items VALUES (2)`)
	e.Must(err)
	e.Run(0, "backfill", "public.items")
	harness.Says(t, e.AwaitBackfill("items", "waiting").WaitingFor, fmt.Sprint(writer.PgConn().PID()))
	_, err = writer.Exec(t.Context(), `COMMIT`)
	e.Must(err)
	e.AwaitBackfill("items", "done")
	e.AwaitConverged("items")
}

func TestBackfillRequestWaitsAndTakesEffectOnce(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem + `; CREATE TABLE "x'; DROP TABLE items; --" (id int PRIMARY KEY); INSERT INTO "x'; DROP TABLE items; --" VALUES (1)`)
	const odd = `public."x'; DROP TABLE items; --"`
	e.Config.Kafka = `offsets_signing_key = "0123456789abcdef"`
	e.Drain()
	harness.Says(t, e.Run(2, "backfill", "public.nothing").Log(), "no table public.nothing")
	harness.Says(t, e.Run(2, "backfill", "items").Log(), "public.items")
	harness.Says(t, e.Run(0, "backfill", odd).Stdout(), "stored")
	harness.Says(t, e.Run(0, "status").Stdout(), "queued", "DROP TABLE")
	for range 2 {
		e.Drain()
		e.ExpectOps(odd, "rr")
		e.ExpectOps("items", "r")
	}
	e.Config.Kafka = `offsets_signing_key = "not the connector's key"`
	e.Run(1, "pause")
}

func TestBackfillRequestUnderWrites(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items SELECT generate_series(1, 3000), 0`)
	e.Config.Connector = "backfill {\nmode = \"never\"\nchunk_rows = 100\n}"
	e.Start()
	e.AwaitBackfill("items", "none")
	load := e.Load(2, time.Millisecond, func(r *rand.Rand) string {
		return fmt.Sprint("UPDATE items SET n = n + 1 WHERE id = ", r.IntN(1000))
	})
	load.Await(20)
	if strings.Contains(e.Ops("items"), "r") {
		t.Fatal(`mode = "never" backfilled`)
	}
	e.Run(0, "backfill", "*.*")
	e.AwaitBackfill("items", "done")
	load.Stop()
	e.AwaitConverged("items")
}

func TestPauseResumeAndCancelOfABackfill(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	start := time.Now()
	p := slowBackfill(e)
	moving := e.AwaitStatus("time left", func(s harness.ConnectorStatus) bool { return s.Table("items").SecondsLeft > 0 }).Table("items")
	if limit := 50*time.Since(start).Seconds() + 60; float64(moving.Rows) > limit || moving.Percent <= 0 || moving.Backfill != "copying" {
		t.Errorf("got %+v, want at most %.0f rows", moving, limit)
	}

	// streamed shows that changes flow, and returns how many rows are backfilled by then.
	changes := 0
	streamed := func() int {
		changes++
		e.Exec(`UPDATE items SET note = 'x' WHERE id = 1`)
		e.Await("the change", func() bool { return strings.Count(e.Ops("items"), "u") == changes })
		return strings.Count(e.Ops("items"), "r")
	}
	standsStill := func() int {
		before := streamed()
		p.Stop()
		p = e.Start()
		streamed()
		e.AwaitConfirmed()
		if after := streamed(); after != before {
			t.Fatalf("the backfill went on from %d rows to %d", before, after)
		}
		return before
	}

	e.Run(0, "pause", "--backfill")
	e.AwaitStatus("the pause", func(s harness.ConnectorStatus) bool { return s.BackfillPaused })
	paused := standsStill()
	e.Run(0, "resume", "--backfill")
	e.AwaitStatus("more rows", func(s harness.ConnectorStatus) bool { return s.Table("items").Rows > paused+20 })
	e.Run(0, "backfill", "--cancel", "public.items")
	e.AwaitBackfill("items", "none")
	standsStill()
	p.Stop()
	e.Drain()
}

func TestPauseAndResumeOfAConnector(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	p := e.Start()
	e.AwaitBackfill("items", "done")
	e.Run(0, "pause")
	e.AwaitStatus("the pause", func(s harness.ConnectorStatus) bool { return s.State == "paused" })
	e.Exec(`INSERT INTO items VALUES (2)`)
	p.Stop()
	p = e.Start()
	p.AwaitLog("paused")
	harness.Says(t, e.Run(1, "teardown", "--yes").Log(), "running")
	e.ExpectOps("items", "r")
	e.Run(0, "resume")
	e.AwaitConverged("items")
	e.ExpectOps("items", "rc")
}

func TestTeardown(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	const objects = `SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()) + (SELECT count(*) FROM pg_publication)`
	expect := func(want int) {
		t.Helper()
		if got := harness.Query[int](e, objects); got != want {
			t.Fatalf("there are %d slots and publications, want %d", got, want)
		}
	}
	harness.Says(t, e.Run(0, "teardown", "--yes").Stdout(), "nothing")
	p := e.Start()
	e.AwaitBackfill("items", "done")
	harness.Says(t, e.Run(1, "teardown", "--yes").Log(), "running")
	p.Stop()
	e.AwaitStatus("stopped", func(s harness.ConnectorStatus) bool { return s.State == "stopped" })
	harness.Says(t, e.Run(0, "teardown").Stdout(), "slot", "publication", "offsets", "--yes")
	expect(2)
	e.Run(0, "teardown", "--yes")
	expect(0)
	if s := e.ReadStatus(); s.State != "new" || len(s.Tables) > 0 {
		t.Errorf("after teardown: %+v", s)
	}

	// The topic is kept, the next run starts afresh, and a user's publication stays.
	e.Exec("CREATE PUBLICATION " + e.Slot() + " FOR TABLE items")
	e.Drain()
	e.ExpectOps("items", "rr")
	e.Run(0, "teardown", "--yes")
	expect(1)
}

func TestTeardownLeavesWhatIsAnothers(t *testing.T) {
	t.Parallel()
	e, elsewhere := harness.New(t), harness.NewPrivate(t)
	e.Exec(harness.OneItem + "; CREATE TABLE other (id int PRIMARY KEY)")
	e.Drain()
	guest := e.Name + "_guest"
	e.Config.Top = fmt.Sprintf("connector %q {\npostgres {\nurl = %q\npublication = %q\n}\ntables = [\"public.other\"]\n}", guest, e.DB.URL, e.Slot())
	e.Run(0, "run", "--drain", "--connector", guest)
	e.Run(0, "teardown", "--yes", "--connector", guest)
	if n := harness.Query[int](e, "SELECT count(*) FROM pg_publication_tables"); n != 2 {
		t.Fatalf("the guest has left %d of 2 tables published", n)
	}

	// On the wrong server no slot shows that the connector runs.
	e.Config.Top, e.Config.URL = "", elsewhere.DB.URL
	e.Run(1, "teardown", "--yes").Halts("source_changed", "postgres.url")
	e.Config.URL = e.DB.URL
	e.Drain()
	e.ExpectOps("items", "r")
}

func TestSeveralConnectors(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	e.Config.Top = fmt.Sprintf("connector \"%s_broken\" {\npostgres { url = %q }\ntables = [\"public.absent\"]\n}", e.Name, e.DB.URL)
	p := e.Start()
	p.AwaitLog("table_missing")
	e.Exec(`INSERT INTO items VALUES (2)`)
	e.AwaitConverged("items")
	harness.Says(t, e.Run(2, "pause").Log(), "--connector")
	harness.Says(t, e.Run(0, "status", "--connector", e.Name).Stdout(), "running")
	harness.Says(t, e.Run(1, "status").Stdout(), "running", "halted", "table_missing")

	// Each resume is one more try, and the cure needs no restart.
	e.Run(0, "resume", "--connector", e.Name+"_broken")
	e.Await("a second halt", func() bool { return strings.Count(p.Log(), "halted: ") >= 2 })
	e.Exec(`CREATE TABLE absent (id int PRIMARY KEY)`)
	e.Run(0, "resume", "--connector", e.Name+"_broken")
	e.Await("both to run", func() bool { return e.Spawn("status").Wait() == 0 })
	if halts := strings.Count(p.Log(), "halted: "); halts != 2 {
		t.Errorf("it halted %d times", halts)
	}
	p.Stop()
	e.Config.Top = strings.Replace(e.Config.Top, "absent", "missing", 1)
	e.Run(1, "run", "--drain")
	e.Run(0, "run", "--drain", "--connector", e.Name)
}
