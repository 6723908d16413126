package schema

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// ddlCase is DDL on a table that is carried. The topic must follow by itself.
type ddlCase struct {
	name, ddl string
	// report is part of the cause that on_schema_change = "report" shows in place of a repair.
	report string
	// table is threeRows by default, and topic is that of the table's own name.
	table, topic string
}

var ddlCases = []ddlCase{
	{name: "add_column", ddl: `ALTER TABLE @ ADD extra int; UPDATE @ SET extra = id`},
	{name: "widen", ddl: `ALTER TABLE @ ALTER body TYPE varchar, ALTER n SET DEFAULT 1, ALTER n SET NOT NULL`},
	{name: "cluster", ddl: `CLUSTER @ USING @_pkey`},
	{name: "truncate", ddl: `TRUNCATE @; INSERT INTO @ VALUES (2, 0), (900, 0)`},
	{name: "rename", ddl: `ALTER TABLE @ RENAME TO @_new; DELETE FROM @_new WHERE id = 1`, topic: "@_new"},
	{name: "move", ddl: `CREATE SCHEMA @; ALTER TABLE @ SET SCHEMA @; DELETE FROM @.@ WHERE id = 1`, topic: "@.@"},
	{name: "there_and_back", ddl: `ALTER TABLE @ RENAME TO @_new; DELETE FROM @_new WHERE id = 1; ALTER TABLE @_new RENAME TO @`},
	{name: "recreate", ddl: `DROP TABLE @; CREATE TABLE @ (id int PRIMARY KEY, other text); INSERT INTO @ VALUES (2), (900)`},
	{name: "swap", table: harness.ThreeRows + `CREATE TABLE @_next (LIKE @ INCLUDING ALL); INSERT INTO @_next VALUES (2), (900);`,
		ddl: `ALTER TABLE @ RENAME TO @_old; ALTER TABLE @_next RENAME TO @; ALTER TABLE @_old RENAME TO @_next; INSERT INTO @ VALUES (901); INSERT INTO @_next VALUES (902)`},
	{name: "retype_key", ddl: `ALTER TABLE @ ALTER id TYPE text; DELETE FROM @ WHERE id = '1'`},
	{name: "rename_key", ddl: `ALTER TABLE @ RENAME id TO k; DELETE FROM @ WHERE k = 1`},
	{name: "other_key", ddl: `ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY (n, id); DELETE FROM @ WHERE id = 1`},
	{name: "key_and_back", ddl: `ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY (n); UPDATE @ SET id = 900 WHERE id = 1;
		ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY (id)`},
	{name: "new_index", ddl: `ALTER TABLE @ ALTER n SET NOT NULL, ADD UNIQUE (n), REPLICA IDENTITY FULL; DELETE FROM @ WHERE id = 1`},
	{name: "gain_key", table: harness.KeylessRows, ddl: `ALTER TABLE @ ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT; DELETE FROM @ WHERE id = 1`},
	{name: "keyless_truncate", table: harness.KeylessRows, ddl: `TRUNCATE @; INSERT INTO @ VALUES (1), (1)`},
	{name: "enum_grows", table: harness.WithEnum, ddl: `ALTER TYPE @_e ADD VALUE 'more' BEFORE 'text'; COMMIT; UPDATE @ SET body = 'more' WHERE id = 1`},
	{name: "composite_grows", table: `CREATE TYPE @_c AS (a text); ` + harness.ThreeRows + `ALTER TABLE @ ADD c @_c DEFAULT ROW('a');`,
		ddl: `ALTER TYPE @_c ADD ATTRIBUTE b int; UPDATE @ SET n = 0 WHERE id < 800`},
	{name: "new_partition", table: harness.PartitionedRows, ddl: `CREATE TABLE @_new PARTITION OF @ DEFAULT; INSERT INTO @ VALUES (1000)`},
	{name: "empty_partitions", table: harness.PartitionedRows, ddl: `CREATE TABLE @_new (LIKE @); ALTER TABLE @ ATTACH PARTITION @_new DEFAULT; COMMIT;
		CREATE TABLE @_newer PARTITION OF @ FOR VALUES FROM (1000) TO (2000); UPDATE @ SET id = 1000 WHERE id = 1; ALTER TABLE @_newer RENAME TO @_newest`},
	{name: "truncate_root", table: harness.PartitionedRows, ddl: `TRUNCATE @; INSERT INTO @ VALUES (2), (900)`},

	{name: "add_default", ddl: `ALTER TABLE @ ADD extra int DEFAULT 7`, report: "added with a default"},
	{name: "add_volatile", ddl: `ALTER TABLE @ ADD extra serial`, report: "rewritten"},
	{name: "add_domain", ddl: `CREATE DOMAIN @_d AS int DEFAULT 7; ALTER TABLE @ ADD extra @_d`, report: "added with a default"},
	{name: "drop_column", ddl: `ALTER TABLE @ DROP n`, report: "dropped, renamed or retyped"},
	{name: "replace_column", ddl: `ALTER TABLE @ DROP body, ADD body text`, report: "dropped, renamed or retyped"},
	{name: "retype", ddl: `ALTER TABLE @ ALTER n TYPE text`, report: "dropped, renamed or retyped"},
	{name: "rewrite", ddl: `ALTER TABLE @ ALTER n TYPE int USING -n`, report: "rewritten"},
	{name: "rename_label", table: harness.WithEnum, ddl: `ALTER TYPE @_e RENAME VALUE 'text' TO 'other'`, report: "enum label"},
	{name: "root_default", table: harness.PartitionedRows, ddl: `ALTER TABLE @ ADD extra int DEFAULT 7; ALTER TABLE @ ALTER extra DROP DEFAULT`, report: "added with a default"},
	{name: "attach", table: harness.PartitionedRows, ddl: `CREATE TABLE @_new (body text, n int, id int NOT NULL); INSERT INTO @_new VALUES ('new', 0, 1000);
		ALTER TABLE @ ATTACH PARTITION @_new DEFAULT`, report: "attached"},
	{name: "reattach", table: harness.PartitionedRows, ddl: `ALTER TABLE @ DETACH PARTITION @_high; UPDATE @_leaf SET n = -n;
		ALTER TABLE @ ATTACH PARTITION @_high DEFAULT`, report: "attached"},
	{name: "detach", table: harness.PartitionedRows, ddl: `ALTER TABLE @ DETACH PARTITION @_low`, report: "detached"},
	{name: "drop_partition", table: harness.PartitionedRows, ddl: `DROP TABLE @_leaf`, report: "dropped"},
	{name: "truncate_partition", table: harness.PartitionedRows, ddl: `TRUNCATE @_low`, report: "truncated"},
}

func (c ddlCase) create(e *harness.Env) {
	e.Exec(harness.OnTable(c.name, cmp.Or(c.table, harness.ThreeRows)))
}

func (c ddlCase) apply(e *harness.Env) {
	e.Exec(harness.OnTable(c.name, `UPDATE @ SET n = -2 WHERE id = 2; `+c.ddl))
}

func (c ddlCase) now() string { return harness.OnTable(c.name, cmp.Or(c.topic, "@")) }

func runDDLCases(e *harness.Env, m migration) {
	e.T.Helper()
	e.Config.Tables, e.Rebackfills = []string{"*.*"}, 4
	for _, c := range ddlCases {
		c.create(e)
	}
	m.firstRun(e)
	m.run(e, func() {
		for _, c := range ddlCases {
			c.apply(e)
		}
	})
}

func expectDDLCasesFold(e *harness.Env) {
	e.T.Helper()
	for _, c := range ddlCases {
		e.ExpectFolds(c.now(), "")
	}
	e.ExpectFolds("swap_next", "")
	expectNothingReported(e)
}

func TestHazardDDLAfterTheBackfill(t *testing.T) {
	t.Parallel()
	for _, m := range harness.Sized([]migration{{live: true}}, everyMigration[:4]) {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			runDDLCases(e, m)
			expectDDLCasesFold(e)
		})
	}
}

func TestHazardDDLIsReported(t *testing.T) {
	t.Parallel()
	for _, m := range harness.Sized([]migration{{allTables: true}}, everyMigration[:4]) {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Connector = reportSchemaChanges
			runDDLCases(e, m)

			status, again := e.ReadStatus(), []string{"backfill"}
			for _, c := range ddlCases {
				got := status.Table(c.now()).NeedsBackfill
				if got == "" && c.report != "" { // the rows may have streamed all the same, as on all tables
					e.ExpectFolds(c.now(), "")
				} else if !strings.Contains(got, c.report) || c.report == "" && got != "" {
					t.Errorf("%s is reported as %q, want %q", c.name, got, c.report)
				}
				if c.report != "" {
					again = append(again, "public."+c.name)
				}
			}
			e.Run(0, again...)
			e.Drain()
			expectDDLCasesFold(e)
		})
	}
}

// Each DDL holds its lock until the next chunk waits for it. The backfill goes on,
// and a second job mends what the DDL has outdated.
func TestHazardDDLDuringTheBackfill(t *testing.T) {
	t.Parallel()
	chosen := strings.Fields(`add_column cluster truncate rename retype_key composite_grows drop_column rewrite drop_partition`)
	for _, c := range append(slices.Clone(ddlCases), ddlCase{name: "drop", ddl: `DROP TABLE @`}) {
		if c.name != "drop" && !*harness.Long && !slices.Contains(chosen, c.name) || c.table == harness.KeylessRows {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Tables, e.Config.Connector, e.Rebackfills = []string{"public.*", c.name + ".*"}, harness.Paced(5, 20), 4
			c.create(e)
			e.Exec(harness.OnTable(c.name, `INSERT INTO @ SELECT i, i, 'text' FROM generate_series(4, 800) i`))
			p := e.Start()
			e.AwaitCopying(c.name)
			migration := e.OpenTransaction(`LOCK TABLE ` + c.name)
			e.AwaitSQL(`SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND relation = $1::regclass`, c.name)
			e.ExecOn(migration, harness.OnTable(c.name, c.ddl+`; COMMIT`))
			if c.name == "drop" {
				p.AwaitLog("backfill complete")
				return
			}
			// It goes on, from where it was or from the start.
			copied := strings.Count(e.Ops(c.now()), "r")
			e.Await("more rows", func() bool {
				return strings.Count(e.Ops(c.now()), "r") > copied+5 || strings.Contains(p.Log(), "backfill complete")
			})
			p.Stop()
			e.Config.Connector = ""
			e.Drain()
			e.Converged(c.now())
			if got := e.ReadStatus().Table(c.now()).NeedsBackfill; got != "" {
				t.Errorf("reported as %q", got)
			}
		})
	}
}

func TestHazardNamedTableIsRecreated(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Config.Tables, e.Rebackfills = []string{"public.items"}, 1
	p := e.Start()
	p.AwaitLog("backfill complete")
	e.Exec(`DROP TABLE items`)
	p.AwaitLog("table_missing")
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (2), (9)`)
	e.AwaitConverged("items")
}
