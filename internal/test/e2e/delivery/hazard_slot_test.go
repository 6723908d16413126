package delivery

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// The walsender's keepalives point past changes that Kafka has yet to take.
func TestHazardKafkaStallsBeforeTheFirstAck(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Drain()
	kafka := e.ProxyKafka()
	p := e.Start()
	e.AwaitStreaming()
	kafka.Stall()
	e.Exec(`INSERT INTO items VALUES (4)`)
	after := harness.Query[string](e, `SELECT pg_current_wal_flush_lsn()::text`)
	const ours = ` FROM pg_stat_replication WHERE application_name = $1`
	e.AwaitSQL(`SELECT sent_lsn >= $2::pg_lsn`+ours, e.Slot(), after)
	sent := harness.Query[string](e, `SELECT now()::text`)
	e.AwaitSQL(`SELECT reply_time > $2::timestamptz + '1 s'`+ours, e.Slot(), sent)
	p.Kill()
	kafka.Cut()
	kafka.Resume()
	e.Drain()
	e.ExpectOps("items", "rrrc")
}

func TestHazardKillAfterTheSlotIsCreated(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	kafka := e.ProxyKafka()
	blocker := e.OpenTransaction(`INSERT INTO items VALUES (4)`)
	waiting := fmt.Sprintf(`waiting_for="pid %d"`, blocker.PgConn().PID())

	// First, an interrupted creation leaves no slot behind.
	p := e.Start()
	p.AwaitLog(waiting)
	p.Signal(syscall.SIGINT)
	p.Exits(0)
	e.AwaitSQL(`SELECT count(*) = 0 FROM pg_replication_slots`)

	p = e.Start()
	p.AwaitLog(waiting)
	kafka.Down()
	e.ExecOn(blocker, `COMMIT`)
	p.AwaitLog("created the slot")
	p.Kill()
	kafka.Up()
	e.Drain()
	e.ExpectOps("items", "rrrr")
}

func TestHazardEachChangeOnce(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t, "logical_decoding_work_mem = 64kB")
	e.Exec(`CREATE TABLE copied (id int PRIMARY KEY); CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE saved (id int PRIMARY KEY)`)
	e.Drain()

	// The commits are in another order than the changes.
	first, second := e.OpenTransaction(`INSERT INTO items VALUES (1)`), e.OpenTransaction(`INSERT INTO items VALUES (2)`)
	e.ExecOn(first, `INSERT INTO items VALUES (3)`)
	e.ExecOn(second, `COMMIT`)
	e.Drain()
	e.ExecOn(first, `COMMIT`)
	for id := 4; id <= 6; id++ {
		p := e.Start()
		e.Exec(`INSERT INTO items VALUES ($1)`, id)
		e.AwaitRecords("items", id)
		p.Kill()
	}
	e.Exec(`INSERT INTO saved SELECT generate_series(1, 2000);
		BEGIN; SAVEPOINT a; INSERT INTO saved SELECT generate_series(2001, 4000); SAVEPOINT b; TRUNCATE saved; RELEASE b; ROLLBACK TO a;
		SAVEPOINT c; INSERT INTO saved SELECT generate_series(3001, 5000); RELEASE c; COMMIT;
		BEGIN; DELETE FROM saved; ROLLBACK`)

	// The rows of a COPY share their LSNs. Kafka gets this one in several transactions.
	const rows = 100_000
	e.Admin(fmt.Sprintf(`COPY copied FROM PROGRAM 'seq %d'`, rows))
	p := e.Start()
	e.AwaitWritten("copied", rows/3)
	p.Kill()
	e.Drain()
	e.ExpectOps("copied", strings.Repeat("c", rows))
	e.ExpectOps("items", "cccccc")
	e.ExpectOps("saved", strings.Repeat("c", 4000))
	e.Converged("copied", "items", "saved")
}

func TestHazardCrashTakesTheSlotBack(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Drain()
	e.Exec(`UPDATE items SET n = 0`)
	e.Drain()
	e.AwaitFreeSlot()
	before := slotPosition(e)
	e.Postgres.Crash()
	e.Must(e.Postgres.Start())
	if slotPosition(e) >= before {
		t.Log("the server had saved the slot, so this tests little")
	}
	e.Exec(`INSERT INTO items VALUES (4)`)
	e.Drain()
	e.ExpectOps("items", "rrruuuc")
}

func TestHazardSlotKeepsUpWhileOthersWrite(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Start().AwaitLog("backfill complete")
	other := harness.NewOn(t, harness.Servers{Postgres: e.Postgres})
	other.Exec(`CREATE TABLE busy AS SELECT generate_series(1, 10000)`)
	written := harness.Query[string](e, `SELECT pg_current_wal_flush_lsn()::text`)
	e.Await("the slot to let go of the WAL", func() bool {
		other.Admin(`INSERT INTO busy VALUES (1); CHECKPOINT`)
		return harness.Query[bool](e, `SELECT restart_lsn >= $1::pg_lsn FROM pg_replication_slots`, written)
	})
}

func TestHazardSlotIsLost(t *testing.T) {
	t.Parallel()
	const drop = `SELECT pg_drop_replication_slot('@')`
	for name, statements := range map[string][]string{
		"dropped":     {drop},
		"recreated":   {drop, `SELECT pg_create_logical_replication_slot('@', 'pgoutput')`},
		"advanced":    {`SELECT pg_replication_slot_advance('@', pg_current_wal_flush_lsn())`},
		"invalidated": {`SELECT pg_switch_wal()`, `CREATE TABLE more ()`, `SELECT pg_switch_wal()`, `DROP TABLE more`, `CHECKPOINT`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.NewPrivate(t, "max_slot_wal_keep_size = 0")
			e.Exec(harness.OnTable("items", harness.ThreeRows))
			e.Drain()
			e.AwaitFreeSlot()
			e.Exec(`INSERT INTO items VALUES (4)`)
			for _, sql := range statements {
				e.Admin(harness.OnTable(e.Slot(), sql))
			}
			const slots = `SELECT coalesce(string_agg(concat(slot_name, confirmed_flush_lsn), ''), '') FROM pg_replication_slots`
			before := harness.Query[string](e, slots)
			e.DrainHalts("slot_lost")
			e.DrainHalts("slot_lost")
			if after := harness.Query[string](e, slots); after != before {
				t.Errorf("the slots were %q and are %q", before, after)
			}
			e.ExpectOps("items", "rrr")
		})
	}
}

func TestHazardSlotNameIsTaken(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Admin(`SELECT pg_create_physical_replication_slot($1)`, e.Slot())
	e.DrainHalts("source_unsuitable", "not a pgoutput slot")
}

func TestHazardAnotherSourceAtTheAddress(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Drain()

	// A copy of the files has the same system identifier, timeline and slot.
	copyFiles := func(from, to string) {
		e.Postgres.Stop()
		e.Must(os.RemoveAll(to))
		e.Must(exec.CommandContext(t.Context(), "cp", "-Rp", from, to).Run())
		e.Must(e.Postgres.Start())
	}
	data, backup := e.Postgres.DataDir, e.Postgres.DataDir+".backup"
	copyFiles(data, backup)
	e.Exec(`INSERT INTO items SELECT generate_series(4, 1000)`)
	e.Drain()
	copyFiles(backup, data)
	e.DrainHalts("source_changed")
	e.Exec(`INSERT INTO items SELECT generate_series(2001, 9000)`) // past the stored position
	e.DrainHalts("source_changed")

	e.Must(e.Postgres.Replace())
	e.Config.URL = e.Postgres.URL("postgres")
	e.DrainHalts("source_changed")
	e.ExpectOps("items", "rrr"+strings.Repeat("c", 997))
}

func TestHazardKafkaStallsPastTheSenderTimeout(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t, "wal_sender_timeout = 5s")
	e.Exec(`CREATE TABLE items (id serial PRIMARY KEY, body text DEFAULT repeat('x', 100000))`)
	kafka := e.ProxyKafka()
	p := e.Start()
	p.AwaitLog("backfill complete")
	const holder = `SELECT active_pid FROM pg_replication_slots`
	walsender := harness.Query[int](e, holder)

	kafka.Stall()
	e.Exec(`INSERT INTO items SELECT FROM generate_series(1, 400)`) // more than pgsource takes in
	time.Sleep(harness.Sized(8*time.Second, 25*time.Second))        // the length of the outage
	kafka.Resume()
	e.AwaitConfirmed()
	if harness.Query[int](e, holder) != walsender {
		t.Error("the stream was cut")
	}
	e.ExpectOps("items", strings.Repeat("c", 400))
}

// A fast shutdown waits for each walsender, and that for its client's confirmation.
func TestHazardServerStopsPromptly(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(`CREATE TABLE items (id serial PRIMARY KEY, body text DEFAULT repeat('x', 100000))`)
	kafka := e.ProxyKafka()
	e.Drain()
	p := e.Start()
	for _, outage := range []struct{ begin, end func() }{{func() {}, func() {}}, {kafka.Stall, kafka.Resume}, {kafka.Down, kafka.Up}} {
		e.Exec(`INSERT INTO items DEFAULT VALUES`)
		e.AwaitConfirmed()
		outage.begin()
		e.Exec(`INSERT INTO items SELECT FROM generate_series(1, 10)`)
		began := time.Now()
		e.Postgres.Stop()
		if took := time.Since(began); took > 18*time.Second { // short of any timeout
			t.Errorf("the server took %v to stop", took)
		}
		e.Must(e.Postgres.Start())
		outage.end()
	}
	p.Stop()
	e.Drain()
	e.ExpectOps("items", strings.Repeat("c", 33))
}

func TestHazardWeBecomeASynchronousStandby(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t, "synchronous_commit = local")
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	standbys := func(names string) {
		e.Admin(`ALTER SYSTEM SET synchronous_standby_names = '` + names + `'`)
		e.Admin(`SELECT pg_reload_conf()`)
		e.AwaitSQL(`SELECT current_setting('synchronous_standby_names') = $1`, names)
	}
	p := e.Start()
	p.AwaitLog("backfill complete")
	standbys(`*`)
	p.Halts("synchronous_standby")
	standbys(`ANY 1 (other,"` + strings.ToUpper(e.Slot()) + `")`)
	e.DrainHalts("synchronous_standby")
	standbys(`"a,*", ` + e.Slot() + `_2`)
	e.Drain()
}

func TestHazardSecondProcessWaitsForTheSlot(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	table := harness.NewAccounts(e, "accounts", 1000)
	first := e.Start()
	first.AwaitLog("backfill complete")
	load := e.Load(1, 10*time.Millisecond, table.Transaction)
	second := e.Start()
	second.AwaitLog("waiting for the slot")
	load.Await(10)
	e.AwaitConfirmed()
	if strings.Contains(first.Log(), "retrying") || strings.Contains(second.Log(), "streaming") {
		t.Error("the second process disturbed the first")
	}
	first.Kill()
	second.AwaitLog("streaming")
	load.Await(10)
	load.Stop()
	second.Stop()
	e.Drain()
	table.Check()
}
