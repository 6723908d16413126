package delivery

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestRecoverFromASlotDroppedUnderWrites(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Rebackfills = 1
	table := harness.NewAccounts(e, "accounts", 10_000)
	e.Exec(`CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES (1), (1), (2)`)
	e.Config.Connector = "topics { partitions = 3 }\nbackfill { chunk_rows = 1000 }"
	e.Drain()
	p := e.Start()
	e.AwaitStreaming()
	load := e.Load(2, 3*time.Millisecond, table.Transaction)
	e.Run(1, "recover", "--yes").Halts("the connector is running")
	p.Stop()
	harness.DropSlot(e)
	e.Exec(`DELETE FROM log WHERE n = 2`)
	load.Await(200)
	e.DrainHalts("slot_lost", "pgsource recover")

	if said := e.Run(1, "recover").Stdout(); !strings.Contains(said, "slot_lost") || !strings.Contains(said, "public.accounts, public.log") {
		t.Errorf("the plan lacks its cause or tables:\n%s", said)
	}
	e.DrainHalts("slot_lost")
	e.Recovers("slot_lost true [public.accounts public.log] []")
	e.Recovers("false [] []")

	for _, point := range []string{"created the slot", "repair started"} {
		p = e.Start()
		p.AwaitLog(point)
		p.Kill()
	}
	e.Drain()
	load.Stop()
	e.Drain()
	e.Converged("accounts", "log")
	e.Run(0, "verify")
	if ops := e.Ops("accounts"); strings.Contains(ops, "t") {
		t.Error("the topic was emptied")
	}
}

// Wherever recover is killed, the connector halts or has all that it needs.
func TestRecoverSurvivesAKill(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	e := harness.New(t)
	rounds := harness.Sized(3, 40)
	e.Rebackfills = rounds
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items SELECT generate_series(0, 99)`)
	e.Drain()
	random := rand.New(rand.NewPCG(1, 2))
	for round := range rounds {
		e.AwaitFreeSlot()
		e.Exec(`DELETE FROM items WHERE id = $1`, round)
		e.Admin(`SELECT pg_replication_slot_advance($1, pg_current_wal_flush_lsn())`, e.Slot())
		p := e.Spawn("recover", "--yes")
		if round%3 == 0 {
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		} else { // between the slot and the offsets
			conn := e.Connect()
			for exists := true; exists && !p.Exited(); {
				e.Must(conn.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1)`, e.Slot()).Scan(&exists))
			}
		}
		p.Kill()
		if round%3 == 2 { // which ends a transaction that was left open
			e.Run(0, "recover", "--yes")
		}
		if run := e.Start("--drain"); run.Wait() != 0 {
			run.Halts("slot_lost")
			e.Recovers("slot_lost true [public.items] []")
			e.Drain()
		}
		e.Converged("items")
	}
}

func TestRecoverFromEachHalt(t *testing.T) {
	t.Parallel()
	const both = " [public.items public.other] []"
	for name, c := range map[string]struct {
		connector string
		// harm comes after row 2 is deleted.
		harm       func(e *harness.Env)
		halt, plan string
	}{
		"publication dropped": {
			harm: func(e *harness.Env) { e.Exec("DROP PUBLICATION " + e.Slot() + "; DELETE FROM items WHERE id = 3") },
			halt: "publication_lost", plan: "true" + both,
		},
		"token damaged": {
			harm: func(e *harness.Env) { e.OverwriteOffsets("job/1") },
			halt: "snapshot_progress_invalid", plan: "false" + both,
		},
		"signing key changed": {
			harm: func(e *harness.Env) { e.Config.Kafka = `offsets_signing_key = "a key that has signed nothing so far"` },
			halt: "offsets_invalid", plan: "true" + both,
		},
		"table record damaged": {
			harm: func(e *harness.Env) { e.OverwriteOffsets("table/public.items") },
			halt: "offsets_invalid", plan: "false" + both,
		},
		"no backfill unasked": {
			connector: `backfill { mode = "never" }`, harm: harness.DropSlot,
			halt: "slot_lost", plan: "true" + both,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Connector = "topics { partitions = 2 }\n" + c.connector
			e.Exec(`CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY)`)
			e.Drain()
			e.Exec(`INSERT INTO items SELECT generate_series(1, 50); INSERT INTO other VALUES (1)`)
			e.Drain()
			e.Exec(`DELETE FROM items WHERE id = 2`)
			c.harm(e)
			e.DrainHalts(c.halt)
			e.Recovers(c.halt + " " + c.plan)
			e.Exec(`UPDATE items SET id = -id WHERE id = 4`)
			e.Drain()
			e.FoldsToTable("items")
			e.FoldsToTable("other")
			e.Run(0, "verify")
		})
	}
}

func TestRecoverKeepsTheSlotOnceTheFileIsCorrected(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	e.Drain()
	e.Exec("INSERT INTO items VALUES (2)")
	e.Config.Postgres = `slot = "misspelt"`
	e.DrainHalts("slot_lost", "postgres.slot")
	e.Config.Postgres = ""
	e.Recovers("false [] []")
	e.Drain()
	e.ExpectOps("items", "rc")
}

func TestRecoverOnAnotherDatabase(t *testing.T) {
	t.Parallel()
	e, restored := harness.New(t), harness.New(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'new'), (2, 'new')`)
	restored.Exec(`CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'old'), (3, 'old')`)
	e.Config.Connector = "topics { partitions = 1 }"
	e.Drain()

	e.Config.URL = restored.DB.URL
	e.Run(1, "recover", "--yes").Halts("belongs to another database")
	harness.DropSlot(e)
	e.DrainHalts("source_changed")
	e.Recovers("source_changed true [public.items] []")
	e.Drain()
	e.Run(0, "verify")
	if got, want := e.Ops("items"), "rr"+"rrd-"; got != want {
		t.Errorf("the records are %s, want %s", got, want)
	}
}
