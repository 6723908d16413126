//go:build fetched

package versions

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestStandbyOfAnotherHistoryIsRefused(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows) + "INSERT INTO items SELECT generate_series(4, 2000)")
	r := harness.NewReplica(e, "standby")
	e.Config.Connector = r.Backfill("chunk_rows = 5", "max_rows_per_second = 20")
	harness.Says(t, fmt.Sprint(e.RunCheck(0).Warnings), "hot_standby_feedback is off")

	p := e.Start()
	e.AwaitRecords("items", 1)
	e.Must(r.Postgres.Promote())
	r.Exec("UPDATE items SET body = 'diverged'")
	p.Halts("source_unsuitable", "has been promoted")
	for _, record := range e.Records("items") {
		if strings.Contains(string(record.After), "diverged") {
			t.Fatalf("a row of the promoted server was delivered: %v", record)
		}
	}

	e.Must(r.Postgres.Replace())
	e.Config.Connector = fmt.Sprintf("backfill { url = %q }", r.Postgres.URL("postgres"))
	e.DrainHalts("source_unsuitable", "backfill.url reaches cluster")
	e.Config.Connector = r.Backfill()
	e.DrainHalts("access_denied", "backfill.url")

	// So it is after a failover, when that standby has become the source.
	e.Config.Connector = fmt.Sprintf("backfill { url = %q }", e.DB.URL)
	harness.Says(t, e.Drain().Log(), "reaches the server that streams")
	e.Converged("items")
}

func TestStandbyCancelsAReadWhichIsTriedAgain(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(`CREATE TABLE visits AS SELECT generate_series(1, 300) AS entry; ALTER TABLE visits REPLICA IDENTITY FULL;
		CREATE SCHEMA other; CREATE TABLE other.churn AS SELECT generate_series(1, 100) AS n`)
	r := harness.NewReplica(e, "standby")
	e.Config.Connector = r.Backfill("chunk_rows = 10", "max_rows_per_second = 100")
	p := e.Start()
	e.Await("more conflicts than a table has attempts", func() bool {
		e.Exec("UPDATE other.churn SET n = n + 1")
		e.Exec("VACUUM other.churn")
		return strings.Count(p.Log(), "backfill was interrupted") > 4
	})
	p.AwaitLog("backfill complete")
	harness.Says(t, p.Log(), "conflict with recovery")
	e.Converged("visits")
}

func TestStandbyLagCostsATableWithoutAKeyNoAttempt(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(`CREATE TABLE visits AS SELECT generate_series(1, 30) AS entry; ALTER TABLE visits REPLICA IDENTITY FULL`)
	r := harness.NewReplica(e, "standby", "hot_standby_feedback = on", "recovery_min_apply_delay = 1s")
	e.Config.Connector = r.Backfill()
	e.Load(1, 20*time.Millisecond, func(*rand.Rand) string { return "UPDATE visits SET entry = entry - 1 WHERE entry < 2" })
	e.Start().AwaitLog("backfill complete")
	if attempts := strings.Count(e.Ops("visits"), "t"); attempts != 1 {
		t.Errorf("%d attempts, want 1", attempts)
	}
	e.Run(0, "verify")
}

const ownPublication = "publication = \"mine\"\n"

// streamFrom points the connector at a new standby, with a publication of those tables.
func streamFrom(e *harness.Env, tables string) harness.Replica {
	e.Exec("CREATE PUBLICATION mine FOR TABLE " + tables)
	r := harness.NewReplica(e, "standby", "hot_standby_feedback = on")
	e.Config.URL, e.Config.Postgres, e.Config.Tables = r.DB.URL, ownPublication+"standby = true", nil
	return r
}

func TestStandbyGivesEverythingThroughRestartsAndAPromotion(t *testing.T) {
	t.Parallel()
	e := harness.NewDecodingPrimary(t)
	a := harness.NewAccounts(e, "accounts", 1500)
	e.Exec(`CREATE TABLE visits AS SELECT generate_series(1, 200) AS entry; ALTER TABLE visits REPLICA IDENTITY FULL; CREATE TABLE elsewhere (n int)`)
	r := streamFrom(e, "accounts, visits")
	e.Config.Connector = "backfill {\nreaders = 3\nchunk_rows = 20\nmax_rows_per_second = 400\n}"
	harness.Says(t, fmt.Sprint(e.RunCheck(0).Warnings), "pg_log_standby_snapshot")
	p := e.Start()
	r.AwaitSlot()
	load := e.Load(3, 10*time.Millisecond, func(random *rand.Rand) string {
		if random.IntN(3) == 0 {
			return "BEGIN; INSERT INTO visits VALUES (0); SELECT pg_sleep(random() / 50); COMMIT"
		}
		return a.Transaction(random)
	})
	e.AwaitWritten("accounts", 300)
	r.Postgres.Crash()
	e.Must(r.Postgres.Start())
	p.AwaitLog("backfill complete")

	// This holds the standby's xmin back, which neither a fill nor verify may wait for.
	open := e.OpenTransaction("INSERT INTO elsewhere VALUES (1)")
	e.Exec("UPDATE accounts SET version = version + 1 WHERE id % 100 = 0")
	load.Await(20)
	e.Run(0, "verify")
	e.RunCheck(0)
	e.ExecOn(open, "COMMIT")
	load.Stop()
	r.CatchUp()

	e.Postgres.Stop()
	e.Must(r.Postgres.Promote())
	e.Postgres, e.DB = r.Postgres, r.DB
	e.Exec("UPDATE accounts SET version = version + 1 WHERE id % 100 = 0")
	p.AwaitLog("to_timeline=2")
	e.AwaitConfirmed()
	p.Stop()
	e.Drain()
	e.Config.Postgres = ownPublication
	e.Drain()
	a.Check()
	e.Converged("visits")
}

func TestStandbyWaitsForTransactionsThatItCannotSee(t *testing.T) {
	t.Parallel()
	e := harness.NewDecodingPrimary(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows) + harness.OnTable("late", harness.ThreeRows) + "CREATE TABLE elsewhere (n int)")
	r := streamFrom(e, "items")
	open := e.OpenTransaction("INSERT INTO elsewhere VALUES (1)")
	p := e.Start()
	harness.Says(t, e.AwaitShownWait("standby").Detail, "activity on the primary")
	e.ExecOn(open, "COMMIT")
	r.AwaitSlot()
	p.AwaitLog("backfill complete")

	// The writer's id lies above that of the transaction which publishes the table, and so
	// above the standby's xmax. Its change is not streamed.
	publisher := e.OpenTransaction("INSERT INTO elsewhere VALUES (2)")
	writer := e.OpenTransaction("UPDATE late SET n = 100")
	e.ExecOn(publisher, "ALTER PUBLICATION mine ADD TABLE late; COMMIT")
	if w := e.AwaitShownWait("transaction"); w.Table != "public.late" {
		t.Errorf("the wait is %+v", w)
	}
	e.ExecOn(writer, "COMMIT")
	e.AwaitConverged("late")

	// With an older transaction open, a poll must still know that it has seen the TRUNCATE.
	open = e.OpenTransaction("INSERT INTO elsewhere VALUES (3)")
	e.Exec("TRUNCATE items; INSERT INTO items VALUES (1, 1, 'text'); ALTER TABLE items ALTER n TYPE int USING n * 100")
	p.AwaitLog("rewritten by ALTER TABLE")
	e.ExecOn(open, "COMMIT")
}

func TestStandbyFallsBehindAndInvalidatesTheSlot(t *testing.T) {
	t.Parallel()
	e := harness.NewDecodingPrimary(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	r := streamFrom(e, "items")
	e.Config.Postgres = ownPublication
	e.DrainHalts("source_unsuitable", "standby = true")
	e.Config.Postgres += "standby = true"
	p := e.Start()
	r.AwaitSlot()
	e.AwaitConverged("items")

	r.Pause()
	e.Exec("UPDATE items SET n = 10")
	harness.Says(t, e.AwaitShownWait("standby").Detail, "replay is paused")
	r.Resume()
	e.AwaitConverged("items")

	// After a crash the standby is behind what it has streamed, which is no gap.
	r.Delay(time.Hour)
	r.Postgres.Crash()
	e.Must(r.Postgres.Start())
	e.Await("a wait for the delivered position", func() bool { return strings.Contains(e.AwaitShownWait("standby").Detail, "WAL up to") })
	r.Delay(0)
	e.Exec("UPDATE items SET n = 11")
	e.AwaitConverged("items")

	r.Set("hot_standby_feedback", "off")
	harness.Says(t, fmt.Sprint(e.RunCheck(1).Errors), "hot_standby_feedback is off")
	e.AwaitSQL("SELECT xmin IS NULL AND catalog_xmin IS NULL FROM pg_replication_slots")
	e.Await("a vacuum of catalog rows that the slot needs", func() bool {
		e.Exec("CREATE TABLE passing ()")
		e.Exec("DROP TABLE passing")
		e.Admin("VACUUM pg_class")
		return harness.Query[bool](r.Env, "SELECT conflicting FROM pg_replication_slots")
	})
	e.Exec("DELETE FROM items WHERE id = 1")
	p.Halts("slot_lost", "conflict with recovery")

	r.Set("hot_standby_feedback", "on")
	e.Run(0, "recover", "--yes")
	e.Rebackfills = 1
	p = e.Start()
	r.AwaitSlot()
	e.AwaitConverged("items")
	p.Stop()
	e.Run(0, "teardown", "--yes")
	if harness.Query[bool](r.Env, "SELECT count(*) > 0 FROM pg_replication_slots") {
		t.Error("teardown left the slot on the standby")
	}
}

// The changes come from the second standby of a chain and the rows from the third, while
// the first is promoted.
func TestStandbysFollowANewPrimary(t *testing.T) {
	t.Parallel()
	e := harness.NewDecodingPrimary(t)
	a := harness.NewAccounts(e, "accounts", 600)
	first := streamFrom(e, "accounts")
	second := harness.NewReplica(first.Env, "second", "hot_standby_feedback = on")
	third := harness.NewReplica(second.Env, "third")
	second.Primary, e.Config.URL = e, second.DB.URL
	e.Config.Connector = third.Backfill("readers = 3", "chunk_rows = 10", "max_rows_per_second = 100")
	p := e.Start()
	second.AwaitSlot()
	load := e.Load(2, 10*time.Millisecond, a.Transaction)
	e.AwaitWritten("accounts", 200)
	load.Stop()
	first.CatchUp()

	e.Postgres.Stop()
	e.Must(first.Postgres.Promote())
	e.Postgres, e.DB = first.Postgres, first.DB
	load = e.Load(2, 10*time.Millisecond, a.Transaction)
	load.Await(20)
	p.AwaitLog("backfill complete")
	load.Stop()
	p.Stop()
	second.CatchUp()
	e.Drain()
	a.Check()
}
