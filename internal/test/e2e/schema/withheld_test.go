package schema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

const (
	secretRows = `CREATE TABLE @ (id int PRIMARY KEY, ssn text DEFAULT 'canary'); INSERT INTO @ VALUES (1);`
	twoMonths  = `CREATE TABLE log (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
		CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (0) TO (10); CREATE TABLE log_2 PARTITION OF log FOR VALUES FROM (10) TO (20);
		INSERT INTO log VALUES (1), (11);`
)

func TestHiddenRowsAndCopiesWaitForTheFile(t *testing.T) {
	t.Parallel()
	for _, m := range []migration{{}, {live: true}} {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.NewFiltering(t)
			e.Exec(harness.OnTables(secretRows, "users", "secrets", "filtered") + twoMonths +
				`CREATE TABLE staging (id int PRIMARY KEY, note text); CREATE TABLE audit (id int PRIMARY KEY);`)
			const hideSSN = "table \"public.users\" { exclude_columns = [\"ssn\"] }\n"
			e.Config.Connector = hideSSN + `exclude_tables = ["public.secrets", "public.staging"]
				table "public.filtered" { where = "id > 100" }`
			e.Rebackfills = 3
			m.firstRun(e)
			m.stopsTables = true
			m.run(e, func() {
				e.Exec(`ALTER TABLE secrets RENAME TO secrets_old; ALTER TABLE filtered RENAME TO filtered_old;
					CREATE TABLE copy (LIKE users INCLUDING ALL); INSERT INTO copy TABLE users;
					ALTER TABLE staging RENAME TO log_3; ALTER TABLE log ATTACH PARTITION log_3 DEFAULT; INSERT INTO log_3 VALUES (21, 'canary');
					ALTER TABLE audit ADD old users; INSERT INTO audit SELECT 1, users FROM users;`)
				e.Exec(`INSERT INTO secrets_old VALUES (2); INSERT INTO filtered_old VALUES (2)`)
			})
			e.Exec(`INSERT INTO secrets_old VALUES (3); INSERT INTO filtered_old VALUES (3); INSERT INTO copy VALUES (3)`)
			e.DrainLeavesOut() // a restart forgets nothing
			e.ExpectNoSecretInAnyTopic("with the old file")

			// Each remedy ends with the block that sends the table.
			held := []string{"secrets_old", "filtered_old", "copy", "log"}
			reports := e.ReadTableReports()
			harness.Says(t, reports["audit"].Problem.Remedy, `add "old" to exclude_columns`)
			e.Config.Connector = hideSSN + "table \"public.audit\" { exclude_columns = [\"old\"] }\n"
			for _, table := range held {
				remedy := reports[table].Problem.Remedy
				e.Config.Connector += remedy[strings.LastIndex(remedy, ":")+1:] + "\n"
			}
			e.Drain()
			e.Converged(held[0], held[1:]...)
			e.ExpectFolds("audit", "SELECT id FROM audit")
		})
	}
}

func TestDetachedPartitionIsNoNewTable(t *testing.T) {
	t.Parallel()
	for _, m := range []migration{{live: true}, {allTables: true}, {upgrade: true}} {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(twoMonths)
			e.Rebackfills = 1
			m.firstRun(e)
			m.run(e, func() { e.Exec(`ALTER TABLE log DETACH PARTITION log_1`) })
			e.Exec(`INSERT INTO log_1 VALUES (2)`)
			backfillAndPrune(e, []string{"log"})
			if _, exists := e.ReadAll()[e.Topic("log_1")]; exists || e.ReadStatus().Table("log_1").Name != "" {
				t.Error("the detached partition has a topic, or is in the status")
			}
			e.Run(0, "verify")

			e.Config.Tables = append(e.Config.Tables, "public.log_1")
			e.Drain()
			e.Converged("log", "log_1")
		})
	}
}

func TestUpgradeHoldsBackNoTableThatWasDelivered(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTables(secretRows, "users", "alike", "of_extension") + twoMonths)
	e.Admin(`ALTER EXTENSION plpgsql ADD TABLE of_extension`)
	e.Config.Connector = `table "public.users" { exclude_columns = ["ssn"] }
		table "public.dropped_long_ago" { exclude_columns = ["ssn"] }`
	e.UseRelease(true)
	e.Drain()
	e.Exec(`ALTER TABLE log DETACH PARTITION log_1`)
	e.Drain()
	e.UseRelease(false)
	e.Exec(`INSERT INTO alike VALUES (2); INSERT INTO of_extension VALUES (2); INSERT INTO log_1 VALUES (2)`)
	e.Drain()
	for _, table := range []string{"alike", "of_extension", "log_1"} {
		e.ExpectOps(table, "rc")
	}

	// Nor does a recovery, after which every table is read afresh.
	harness.DropSlot(e)
	e.Run(0, "recover", "--yes")
	e.Rebackfills = 2
	e.Exec(`INSERT INTO alike VALUES (3); INSERT INTO of_extension VALUES (3); INSERT INTO log_1 VALUES (3)`)
	e.Drain()
	e.Converged("alike", "of_extension", "log_1")
}

func TestLockOnAFilteredTableKeepsNoOtherWaiting(t *testing.T) {
	t.Parallel()
	e := harness.NewFiltering(t)
	e.Exec(harness.OnTables(secretRows, "users", "filtered"))
	e.Config.Connector = `table "public.users" { exclude_columns = ["ssn"] }
		table "public.filtered" { where = "id > 100" }`
	e.Rebackfills = 1
	e.Drain()
	e.Run(0, "backfill", "public.filtered")
	migration := e.OpenTransaction(`INSERT INTO filtered VALUES (101, 'plain'); LOCK TABLE filtered`)
	p := e.Start()
	e.Exec(`ANALYZE users; INSERT INTO users VALUES (2)`)
	e.AwaitRecords("users", 2)
	e.ExecOn(migration, `COMMIT`)
	e.AwaitRecords("filtered", 1)
	p.Stop()
	e.Drain()
	e.ExpectFolds("filtered", "SELECT * FROM filtered WHERE id > 100")
	e.ExpectNoSecretInAnyTopic("after the lock")
}

func TestThousandsOfPartitionsWithManyExcludedColumns(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t, "max_locks_per_transaction=256")
	var columns []string
	for i := range 45 {
		columns = append(columns, fmt.Sprint("personal_column_", i))
	}
	e.Exec(`CREATE TABLE wide (id int NOT NULL, ` + strings.Join(columns, " int, ") + ` int) PARTITION BY LIST (id);
		CREATE UNIQUE INDEX ON wide (id)`)
	for first := 0; first < 2000; first += 500 {
		var sql strings.Builder
		for i := first; i < first+500; i++ {
			fmt.Fprintf(&sql, "CREATE TABLE wide_%d PARTITION OF wide FOR VALUES IN (%[1]d); ALTER TABLE wide_%[1]d REPLICA IDENTITY FULL;", i)
		}
		e.Exec(sql.String())
	}
	e.Config.Connector = `table "public.wide" { exclude_columns = ["` + strings.Join(columns, `", "`) + `"] }`
	for id := range 2 {
		e.Exec(`INSERT INTO wide VALUES ($1)`, id)
		e.Drain()
	}
	e.ExpectFolds("wide", "SELECT id FROM wide")
}

func TestDroppedKeyInAUsersPublicationSaysThatWritesFail(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows) + `CREATE PUBLICATION ` + e.Slot() + ` FOR TABLE items`)
	e.Rebackfills = 1
	e.Drain()
	e.Exec(`ALTER TABLE items DROP CONSTRAINT items_pkey`)
	e.DrainLeavesOut()
	problem := e.ReadTableReports()["items"].Problem
	harness.Says(t, problem.Detail, "UPDATE and DELETE on public.items are failing")
	_, sql, _ := strings.Cut(problem.Remedy, ": ")
	sql, _, _ = strings.Cut(sql, ";")
	e.Exec(strings.Replace(sql, "its unique columns", "id", 1))
	e.Exec(`UPDATE items SET n = 0`)
	e.Drain()
	e.Converged("items")
}

func TestGapsInAUsersPublicationAreRepairedOrShown(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items SELECT generate_series(1, 1500);` + twoMonths +
		`CREATE PUBLICATION ` + e.Slot() + ` FOR TABLE ONLY items, log WITH (publish = 'insert, update, delete')`)
	e.Rebackfills = 1
	e.Drain()
	e.Exec(`TRUNCATE items, log; INSERT INTO items VALUES (7); INSERT INTO log VALUES (7);
		CREATE TABLE later (id int PRIMARY KEY); CREATE SCHEMA other; CREATE TABLE other.heir () INHERITS (items)`)
	e.Drain()
	e.Converged("items", "log")
	status := e.Spawn("status")
	status.Wait()
	harness.Says(t, status.Stdout(), "not replicated: public.later", "inherit from it: other.heir")
}
