//go:build fetched

package versions

import (
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

// awaitInvalidation writes WAL and makes checkpoints, which is when a server gives up slots.
func awaitInvalidation(e *harness.Env) {
	e.AwaitFreeSlot()
	e.Await("the slot to be invalidated", func() bool {
		e.Exec("UPDATE items SET id = id")
		e.Admin("SELECT pg_switch_wal()")
		e.Admin("CHECKPOINT")
		return harness.Query[bool](e, "SELECT wal_status = 'lost' FROM pg_replication_slots")
	})
}

// PostgreSQL 16 calls this slot conflicting, although there is no standby.
func TestASlotThatNeededTooMuchWAL(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t, "max_slot_wal_keep_size = 0")
	e.Exec(harness.OneItem)
	e.Drain()
	awaitInvalidation(e)
	harness.IsRefused(t, e, "slot_lost", "more WAL than max_slot_wal_keep_size")
}

func TestASlotThatWasIdleForTooLong(t *testing.T) {
	t.Parallel()
	e := harness.NewOn(t, harness.Servers{Postgres: testenv.NewPrimary(t)})
	if e.Postgres.Major < 18 {
		t.Skip("the setting came with PostgreSQL 18")
	}
	e.Exec(harness.OneItem)
	e.Drain()
	e.Admin("ALTER SYSTEM SET idle_replication_slot_timeout = '1s'")
	e.Admin("SELECT pg_reload_conf()")
	awaitInvalidation(e)
	harness.Says(t, e.Run(1, "check").Stdout(), "idle_replication_slot_timeout is 1s")
	e.DrainHalts("slot_lost", "longer than idle_replication_slot_timeout")
}

func TestASynchronisedSlotIsRefusedOnItsStandby(t *testing.T) {
	t.Parallel()
	p := newPair(t, syncSettings...)
	p.Exec(harness.OnTable("items", harness.ThreeRows) + "CREATE PUBLICATION mine FOR TABLE items")
	p.Config.Postgres, p.Config.Tables = ownPublication+"failover = true", nil
	connector := p.Start()
	p.AwaitConverged("items")
	p.awaitCopy()
	connector.Stop()

	standby := harness.Replica{Env: p.onStandby(), Primary: p.Env}
	p.Config.URL, p.Config.Postgres = standby.DB.URL, ownPublication+"standby = true"
	harness.IsRefused(t, p.Env, "source_unsuitable", "is a copy of the primary's")

	p.Config.Postgres += "\nslot = \"other\""
	p.Exec("DELETE FROM items WHERE id = 1")
	if plan := p.Run(0, "recover", "--yes").Stdout(); !strings.Contains(plan, "public.items") {
		t.Errorf("recover sends nothing again:\n%s", plan)
	}
	p.Admin("SELECT pg_drop_replication_slot($1)", p.Slot())
	p.Rebackfills = 1
	p.Start()
	p.Await("the new slot", func() bool {
		p.Admin("SELECT pg_log_standby_snapshot()")
		return harness.Query[bool](standby.Env, "SELECT count(confirmed_flush_lsn) = 1 FROM pg_replication_slots WHERE slot_name = 'other'")
	})
	p.AwaitConverged("items")
}
