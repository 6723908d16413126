package operate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestTheStreamGoesOnWhileTheBackfillHasNoConnection(t *testing.T) {
	t.Parallel()
	e := listening(harness.New(t))
	p := slowBackfill(e.Env)
	const walsenderSQL = `SELECT coalesce(active_pid, 0) FROM pg_replication_slots WHERE slot_name = $1`
	walsender, changes := harness.Query[int](e.Env, walsenderSQL, e.Slot()), 0
	streams := func() {
		t.Helper()
		changes++
		e.Admin(`UPDATE items SET note = 'x' WHERE id = 1`)
		e.Await("the change", func() bool { return strings.Count(e.Ops("items"), "u") == changes })
	}
	endReader := func() {
		t.Helper()
		e.AwaitSQL(`SELECT count(*) > 0 FROM (`+harness.EndReadersSQL+`) ended`, "pgsource_"+e.Name)
	}

	for range 3 { // a query killer
		endReader()
		streams()
	}

	e.Admin(fmt.Sprintf("ALTER ROLE %s CONNECTION LIMIT 0", e.DB.Name))
	e.Eventually(func() error { // it may have been connecting
		e.Admin(harness.EndReadersSQL, "pgsource_"+e.Name)
		if waits := e.ShownWaits(); len(waits) == 0 || waits[0].For != "backfill" || !strings.Contains(waits[0].Detail, "too many connections") {
			return fmt.Errorf("status shows %+v", waits)
		}
		return nil
	})
	e.AwaitMetric("waiting_seconds", `,for="backfill",pid="",table="public.items"`, hasLasted)
	p.AwaitLog("delivery is waiting")
	harness.Says(t, p.Log(), "too many connections")
	streams()

	read := strings.Count(e.Ops("items"), "r")
	e.Admin(fmt.Sprintf("ALTER ROLE %s CONNECTION LIMIT -1", e.DB.Name))
	e.Await("the backfill to go on", func() bool { return strings.Count(e.Ops("items"), "r") > read })
	e.AwaitNoWaits()
	if harness.Query[int](e.Env, walsenderSQL, e.Slot()) != walsender {
		t.Error("the stream was restarted")
	}
}

func TestAToastFillBehindALockNamesTableAndSession(t *testing.T) {
	t.Parallel()
	e := listening(harness.NewPrivate(t))
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, n int, body text); ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
		INSERT INTO items VALUES (1, 0, repeat('` + harness.SecretMark + `', 2000))`)
	p := e.Start()
	e.AwaitBackfill("items", "done")

	p.Freeze() // so that the lock comes before the fill
	e.Exec(`UPDATE items SET n = 1`)
	migration := e.Connect()
	_, err := migration.Exec(t.Context(), `BEGIN; LOCK items`)
	e.Must(err)
	p.Thaw()

	pid := migration.PgConn().PID()
	blocker := fmt.Sprint("pid ", pid)
	if w := e.AwaitShownWait("lock"); w.Table != "public.items" || w.PID != pid || !strings.Contains(w.Detail, blocker) {
		t.Errorf("status shows %+v, want public.items and %s", w, blocker)
	}
	harness.Says(t, e.Run(0, "status").Stdout(), "waiting", blocker)
	harness.Says(t, e.AwaitMetric("waiting_seconds", fmt.Sprintf(`,for="lock",pid="%d",table="public.items"`, pid), hasLasted))
	p.AwaitLog("waiting: ")
	harness.Says(t, p.Log(), "for=lock", blocker, "table=public.items")

	_, err = migration.Exec(t.Context(), `COMMIT`)
	e.Must(err)
	e.AwaitConverged("items")
	p.AwaitLog("the wait has ended")
	e.AwaitNoWaits()
}
