//go:build fetched

package versions

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

var syncSettings = []string{"sync_replication_slots = on", "hot_standby_feedback = on", "wal_retrieve_retry_interval = 200ms"}

// pair is a primary and its standby. The connector's URL names both.
type pair struct {
	*harness.Env
	standby *testenv.Postgres
}

func newPair(t *testing.T, standbySettings ...string) *pair {
	e := harness.NewOn(t, harness.Servers{Postgres: testenv.NewPrimary(t, syncSettings...)})
	p := &pair{e, e.Postgres.NewStandby(t, "standby", standbySettings...)}
	e.Config.URL = strings.Replace(e.DB.URL, e.Postgres.Addr, p.standby.Addr+","+e.Postgres.Addr, 1)
	e.Config.Postgres = "failover = true"
	return p
}

// onStandby returns an Env whose queries go to the standby.
func (p *pair) onStandby() *harness.Env {
	e, db := *p.Env, *p.DB
	db.URL, db.AdminURL = strings.Replace(db.URL, p.Postgres.Addr, p.standby.Addr, 1), p.standby.URL(db.Name)
	e.Postgres, e.DB = p.standby, &db
	return &e
}

func (p *pair) awaitStandby(slot string) {
	p.Admin(fmt.Sprintf("ALTER SYSTEM SET synchronized_standby_slots = '%s'", slot))
	p.Admin("SELECT pg_reload_conf()")
}

// awaitCopy waits until the standby has a copy of the slot that a promotion keeps.
// That takes a slot which moves on, and it moves at snapshots of running transactions.
func (p *pair) awaitCopy() {
	standby := p.onStandby()
	p.Await("the standby's copy of the slot", func() bool {
		p.Admin("SELECT pg_log_standby_snapshot()")
		return harness.Query[bool](standby, `SELECT count(*) = 1 FROM pg_replication_slots WHERE synced AND NOT temporary AND database = current_database()`)
	})
}

// promote makes the standby the primary, and the test's own queries go to it.
func (p *pair) promote() {
	p.Must(p.standby.Promote())
	promoted := p.onStandby()
	p.standby, p.Postgres, p.DB = p.Postgres, promoted.Postgres, promoted.DB
}

func TestFailoverSwitchesOverAndBackUnderLoad(t *testing.T) {
	t.Parallel()
	p := newPair(t, syncSettings...)
	p.awaitStandby("standby")
	a := harness.NewAccounts(p.Env, "accounts", 5000)
	p.Config.Connector = "backfill {\nchunk_rows = 10\nmax_rows_per_second = 20\n}"
	connector := p.Start()
	p.AwaitStreaming()

	// The application finds the primary as the connector does.
	app := *p.Env
	app.DB = &testenv.Database{URL: p.Config.URL + "&target_session_attrs=primary"}
	load := app.Load(2, 10*time.Millisecond, a.Transaction)
	for timeline := 2; timeline <= 3; timeline++ {
		p.awaitCopy()
		load.Await(50)
		if found := fmt.Sprint(p.RunCheck(0).Warnings); strings.Contains(found, "standby") {
			t.Errorf("check warns of a sound pair: %s", found)
		}
		retries := strings.Count(connector.Log(), "retrying")
		p.Postgres.Stop()
		p.Await("a try with no primary", func() bool { return strings.Count(connector.Log(), "retrying") > retries+1 })
		p.promote()
		p.awaitStandby("")
		connector.AwaitLog(fmt.Sprint("to_timeline=", timeline))
		load.Await(50)
		p.AwaitConfirmed()
		if timeline == 2 {
			// The old primary's own slot would be in the way of the copy.
			p.Must(p.standby.Follow(p.Postgres, "former"))
			p.onStandby().Admin("SELECT pg_drop_replication_slot($1)", p.Slot())
			p.awaitStandby("former")
		}
	}
	load.Stop()
	connector.Stop()
	if strings.Contains(connector.Log(), "backfill complete") {
		t.Error("the backfill was over before the last switchover")
	}

	// The new timeline is stored, so nothing is left for failover = true to do.
	p.Config.Connector, p.Config.Postgres = "", ""
	p.Drain()
	a.Check()
}

// With synchronized_standby_slots, a standby that was away is not behind the topics.
func TestFailoverGoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	p := newPair(t, syncSettings...)
	p.awaitStandby("standby")
	p.Exec("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)")
	connector := p.Start()
	connector.AwaitLog("backfill complete")
	p.awaitCopy()
	p.Exec("INSERT INTO items VALUES (2)")
	p.AwaitRecords("items", 2)

	p.standby.Stop()
	p.Exec("INSERT INTO items VALUES (3)")
	p.AwaitSQL("SELECT bool_or(wait_event = 'WaitForStandbyConfirmation') FROM pg_stat_activity")
	p.Postgres.Crash()
	p.Must(p.standby.Start())
	p.promote()
	p.Exec("INSERT INTO items VALUES (4)")
	p.AwaitRecords("items", 3)
	p.Converged("items")
}

func TestFailoverHaltsOnAStandbyThatWasBehind(t *testing.T) {
	t.Parallel()
	p := newPair(t, syncSettings...)
	p.Exec("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)")
	connector := p.Start()
	p.AwaitRecords("items", 1)
	p.awaitCopy()

	p.standby.Stop()
	p.Exec("INSERT INTO items VALUES (2)")
	p.AwaitRecords("items", 2)
	connector.Freeze()
	p.Postgres.Crash()
	p.Must(p.standby.Start())
	p.promote()
	// The new history grows past the position, so that only the fork tells them apart.
	p.Exec("INSERT INTO items VALUES (3); CREATE SCHEMA other; CREATE TABLE other.filler AS SELECT generate_series(1, 50000)")
	connector.Thaw()
	connector.Halts("source_changed", "promoted with only")
	if ops := p.Ops("items"); ops != "rc" {
		t.Errorf("got %q after the halt, want rc", ops)
	}
	harness.Says(t, fmt.Sprint(p.RunCheck(1).Errors), "promoted with only")

	// Row 2 is in the topic, and no longer in the table.
	p.Run(0, "recover", "--yes")
	p.Drain()
	p.Rebackfills = 1
	p.Converged("items")
}

func TestFailoverHaltsOnAStandbyWithoutTheSlot(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.Exec("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)")
	harness.Says(t, fmt.Sprint(p.RunCheck(0).Warnings), "synchronized_standby_slots is empty", "sync_replication_slots", "hot_standby_feedback")

	// A slot from before failover = true becomes a failover slot.
	p.Config.Postgres = ""
	p.Drain()
	p.Config.Postgres = "failover = true"
	p.Drain()
	if !harness.Query[bool](p.Env, "SELECT failover FROM pg_replication_slots WHERE slot_name = $1", p.Slot()) {
		t.Error("the slot is no failover slot")
	}
	p.Admin("SELECT pg_create_physical_replication_slot('gone')")
	p.awaitStandby("gone")
	harness.Says(t, fmt.Sprint(p.RunCheck(0).Warnings), `"gone", which is not connected`, "before it reaches standby "+p.standby.Addr)
	p.Admin("SELECT pg_drop_replication_slot('gone')")
	harness.Says(t, fmt.Sprint(p.RunCheck(1).Errors), "wait for ever")

	p.Postgres.Stop()
	p.promote()
	p.DrainHalts("slot_lost")
	p.Config.Postgres = ""
	p.DrainHalts("source_changed", "timeline 1")
}

func TestFailoverStatusNamesAStandbyThatHoldsTheStreamBack(t *testing.T) {
	t.Parallel()
	p := newPair(t, syncSettings...)
	p.awaitStandby("standby")
	p.Exec(harness.OneItem)
	connector := p.Start()
	connector.AwaitLog("backfill complete")

	p.standby.Stop()
	p.Exec("INSERT INTO items VALUES (2)")
	harness.Says(t, p.AwaitShownWait("postgres").Detail, "synchronized_standby_slots")
	connector.AwaitLog("delivery is waiting")
	p.Must(p.standby.Start())
	p.AwaitConverged("items")
	connector.AwaitLog("the wait has ended")
}
