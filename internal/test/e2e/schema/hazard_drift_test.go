package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// driftCase is DDL that a comparison of two catalog polls does not judge rightly. The
// topic must then equal the table, or be reported if the file asks only for that.
type driftCase struct {
	// table is threeRows by default. The ddl is one transaction, unless it says COMMIT.
	name, table, ddl string
	// harmless says that no row's record changes, so that there may be no report.
	harmless bool
}

const (
	withSwitch    = `CREATE TYPE @_e AS ENUM ('on', 'off');` + harness.ThreeRows + `ALTER TABLE @ ADD e @_e DEFAULT 'on';`
	withComposite = `CREATE TYPE @_c AS (a int, b int);` + harness.ThreeRows + `ALTER TABLE @ ADD c @_c DEFAULT ROW(1, 2);`
	withoutRows   = `CREATE TYPE @_e AS ENUM ('on'); CREATE TABLE @ (id int PRIMARY KEY, n int, body text, e @_e);`
	manyChanges   = `ALTER TABLE @ ADD extra int DEFAULT 7, DROP body, ALTER n TYPE text; ALTER TABLE @ RENAME n TO m; ALTER TYPE @_e RENAME VALUE 'on' TO 'off'`
)

var driftCases = []driftCase{
	{name: "truncate_rewrite", table: harness.PartitionedRows, ddl: `TRUNCATE @; INSERT INTO @ VALUES (1, 1), (5, 5); ALTER TABLE @ ALTER n TYPE int USING n * 100`},
	{name: "truncate_rewrite_plain", ddl: `TRUNCATE @; INSERT INTO @ VALUES (1, 1), (5, 5); ALTER TABLE @ ALTER n TYPE int USING n * 100`},
	{name: "truncate_twice", table: harness.PartitionedRows, ddl: `TRUNCATE @; INSERT INTO @ VALUES (1, 1), (5, 5); TRUNCATE @_low`},
	{name: "attach_partitioned", table: harness.PartitionedRows, ddl: `CREATE TABLE @_new (LIKE @) PARTITION BY HASH (id);
		CREATE TABLE @_new_leaf PARTITION OF @_new FOR VALUES WITH (MODULUS 1, REMAINDER 0); INSERT INTO @_new VALUES (1000);
		ALTER TABLE @ ATTACH PARTITION @_new DEFAULT`},
	{name: "attach_write_detach", table: harness.PartitionedRows, ddl: `CREATE TABLE @_new (LIKE @); ALTER TABLE @ ATTACH PARTITION @_new DEFAULT;
		INSERT INTO @ VALUES (1000); ALTER TABLE @ DETACH PARTITION @_new`},
	{name: "partition_truncated", table: harness.PartitionedRows, ddl: `CREATE TABLE @_new PARTITION OF @ DEFAULT; COMMIT; INSERT INTO @ VALUES (1000); COMMIT; TRUNCATE @_new`},
	{name: "partition_truncated_at_once", table: harness.PartitionedRows, ddl: `CREATE TABLE @_new PARTITION OF @ DEFAULT; INSERT INTO @ VALUES (1000); TRUNCATE @_new`},
	{name: "partition_dropped", table: harness.PartitionedRows, ddl: `CREATE TABLE @_new PARTITION OF @ DEFAULT; INSERT INTO @ VALUES (1000); DROP TABLE @_new`},
	{name: "add_rename", ddl: `ALTER TABLE @ ADD b int; UPDATE @ SET b = n; ALTER TABLE @ RENAME b TO c`},
	{name: "add_rename_keyless", table: harness.KeylessRows, ddl: `ALTER TABLE @ ADD b int; UPDATE @ SET b = n; ALTER TABLE @ RENAME b TO c`},
	{name: "add_drop", ddl: `ALTER TABLE @ ADD b int; UPDATE @ SET b = n; ALTER TABLE @ DROP b`},
	{name: "add_drop_add", ddl: `ALTER TABLE @ ADD b int; UPDATE @ SET b = n; ALTER TABLE @ DROP b, ADD b int`},
	{name: "column_and_back", ddl: `ALTER TABLE @ RENAME n TO m; UPDATE @ SET m = 5; ALTER TABLE @ RENAME m TO n`},
	{name: "label_replaced", table: withSwitch, ddl: `ALTER TYPE @_e RENAME VALUE 'on' TO 'old'; ALTER TYPE @_e ADD VALUE 'on'`},
	{name: "labels_swapped", table: withSwitch, ddl: `ALTER TYPE @_e RENAME VALUE 'on' TO 'tmp'; ALTER TYPE @_e RENAME VALUE 'off' TO 'on'; ALTER TYPE @_e RENAME VALUE 'tmp' TO 'off'`},
	{name: "label_and_back", table: withSwitch, ddl: `ALTER TYPE @_e RENAME VALUE 'on' TO 'tmp'; UPDATE @ SET n = 5; ALTER TYPE @_e RENAME VALUE 'tmp' TO 'on'`},
	{name: "new_label_renamed", table: withSwitch, ddl: `ALTER TYPE @_e ADD VALUE 'new'; COMMIT; UPDATE @ SET e = 'new'; ALTER TYPE @_e RENAME VALUE 'new' TO 'newer'`},
	{name: "attribute_renamed", table: withComposite, ddl: `ALTER TYPE @_c RENAME ATTRIBUTE a TO z`},
	{name: "attribute_replaced", table: withComposite, ddl: `ALTER TYPE @_c DROP ATTRIBUTE b, ADD ATTRIBUTE b int`},
	{name: "widen_using", ddl: `ALTER TABLE @ ALTER n TYPE bigint USING n * 100`},

	{name: "widen", ddl: `ALTER TABLE @ ALTER n TYPE bigint`, harmless: true},
	{name: "widen_root", table: harness.PartitionedRows, ddl: `ALTER TABLE @ ALTER n TYPE bigint`, harmless: true},
	{name: "widen_keyless", table: harness.KeylessRows, ddl: `ALTER TABLE @ ALTER n TYPE bigint`, harmless: true},
	{name: "empty", table: withoutRows, ddl: manyChanges, harmless: true},
	{name: "empty_keyless", table: withoutRows + `ALTER TABLE @ DROP CONSTRAINT @_pkey, REPLICA IDENTITY FULL`, ddl: manyChanges, harmless: true},
	{name: "emptied", table: withoutRows + `INSERT INTO @ VALUES (1, 1, 'text', 'on')`, ddl: `DELETE FROM @;` + manyChanges, harmless: true},
	{name: "empty_partition_dropped", table: harness.PartitionedRows + `CREATE TABLE @_new PARTITION OF @ DEFAULT`, ddl: `DROP TABLE @_new`, harmless: true},
	{name: "unused_label", table: withSwitch, ddl: `ALTER TYPE @_e RENAME VALUE 'off' TO 'idle'`, harmless: true},
	{name: "attribute_added", table: withComposite, ddl: `ALTER TYPE @_c ADD ATTRIBUTE z int`, harmless: true},
}

// runDriftCases returns the tables, for CompareAll.
func runDriftCases(e *harness.Env, m migration) map[string]string {
	e.T.Helper()
	e.Rebackfills = 4
	tables := map[string]string{}
	for _, c := range driftCases {
		e.Exec(harness.OnTable(c.name, cmp.Or(c.table, harness.ThreeRows)))
		tables[c.name] = ""
	}
	m.firstRun(e)
	m.run(e, func() {
		for _, c := range driftCases {
			e.Exec(harness.OnTable(c.name, c.ddl))
		}
	})
	return tables
}

func TestHazardDriftIsRepaired(t *testing.T) {
	t.Parallel()
	for _, m := range harness.Sized([]migration{{live: true, allTables: true}, {}}, everyMigration[:5]) {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			for table, err := range e.CompareAll(runDriftCases(e, m)) {
				t.Errorf("the topic of %s is wrong: %.400v", table, err)
			}
			expectNothingReported(e)
			for _, c := range driftCases {
				if c.harmless && e.BackfillRowsIn(c.name) > 3 {
					t.Errorf("%s was sent again though no row has changed", c.name)
				}
			}
		})
	}
}

func TestHazardDriftIsReported(t *testing.T) {
	t.Parallel()
	for _, m := range harness.Sized([]migration{{}}, everyMigration[:5]) {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Connector = reportSchemaChanges
			tables := runDriftCases(e, m)

			reports, wrong := e.ReadTableReports(), e.CompareAll(tables)
			var outdated []string
			for _, c := range driftCases {
				report := reports[c.name].NeedsBackfill
				switch {
				case c.harmless && report != "":
					t.Errorf("%s is reported though no row has changed: %s", c.name, report)
				case wrong[c.name] != nil && report == "":
					t.Errorf("%s is not reported, and its topic is wrong: %.200v", c.name, wrong[c.name])
				}
				if report != "" || wrong[c.name] != nil {
					outdated = append(outdated, c.name)
				}
			}
			for table, report := range backfillAndPrune(e, outdated) {
				if report.NeedsBackfill != "" {
					t.Errorf("%s is still reported after a backfill: %s", table, report.NeedsBackfill)
				}
			}
			for table, err := range e.CompareAll(tables) {
				t.Errorf("%s is wrong after a backfill: %.200v", table, err)
			}
			e.Run(0, "verify", "public.attribute_added", "public.widen")
		})
	}
}

// A truncate of the whole table explains the new files of its partitions once, and no later change.
func TestHazardRewriteLongAfterATruncate(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("parts", harness.PartitionedRows))
	e.Config.Connector, e.Rebackfills = reportSchemaChanges, 1
	e.Drain()
	for _, sql := range []string{`TRUNCATE parts; INSERT INTO parts VALUES (1, 1), (5, 5)`, `TRUNCATE parts; INSERT INTO parts VALUES (2, 2), (6, 6)`} {
		e.Exec(sql)
		e.Drain()
		if report := e.ReadTableReports()["parts"].NeedsBackfill; report != "" {
			t.Fatalf("a truncate is reported: %s", report)
		}
	}
	e.Exec(`ALTER TABLE parts ALTER n TYPE int USING n * 100`)
	e.Drain()
	if e.ReadTableReports()["parts"].NeedsBackfill == "" {
		e.Converged("parts")
	}
}

// By the time that the change is decoded, the catalog no longer has the column's type.
func TestHazardValueOfADroppedType(t *testing.T) {
	t.Parallel()
	cases := map[string]struct{ create, column, value, next, drop, want string }{
		"enums":        {`CREATE TYPE @_t AS ENUM ('a', 'b'); CREATE TYPE @_next AS ENUM ('a', 'b')`, `@_t[]`, `{a,b}`, `@_next[]`, `TYPE`, `["a","b"]`},
		"enum":         {`CREATE TYPE @_t AS ENUM ('{a,b}')`, `@_t`, `{a,b}`, `text`, `TYPE`, `"{a,b}"`},
		"underscore":   {`CREATE TYPE _@_t AS ENUM ('a'); CREATE TYPE @_t AS ENUM ()`, `_@_t`, `a`, `text`, `TYPE _@_t,`, `"a"`},
		"domain":       {`CREATE DOMAIN @_t AS int`, `@_t`, `5`, `int`, `DOMAIN`, `5`},
		"array_domain": {`CREATE DOMAIN @_t AS int[]`, `@_t`, `{1,2}`, `int[]`, `DOMAIN`, `[1,2]`},
		"int_domains":  {`CREATE DOMAIN @_t AS int`, `@_t[]`, `{5}`, `int[]`, `DOMAIN`, `[5]`},
		"domains":      {`CREATE DOMAIN @_t AS text`, `@_t[]`, `{a,b}`, `text[]`, `DOMAIN`, `["a","b"]`},
	}
	e := harness.New(t)
	for name, c := range cases {
		e.Exec(harness.OnTable("of_"+name, c.create+`; CREATE TABLE @ (id int PRIMARY KEY, v `+c.column+`)`))
	}
	e.Drain()
	for name, c := range cases {
		e.Exec(harness.OnTable("of_"+name, fmt.Sprintf(`INSERT INTO @ VALUES (1, '%s'); COMMIT; ALTER TABLE @ ALTER v TYPE %s USING v::text::%[2]s; DROP %s @_t`, c.value, c.next, c.drop)))
	}
	e.Drain()
	for name, c := range cases {
		var row struct{ V json.RawMessage }
		if records := e.Records("of_" + name); len(records) > 0 {
			e.Must(json.Unmarshal(records[0].After, &row))
		}
		if string(row.V) != c.want {
			t.Errorf("%s: the record has %s, want %s", name, row.V, c.want)
		}
	}
}

func TestHazardFirstBackfillIntoAUsedTopic(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows) + harness.OnTable("parts", harness.PartitionedRows) + harness.OnTable("keyless", harness.KeylessRows) + harness.OnTable("emptied", harness.ThreeRows) + harness.OnTable("later", harness.ThreeRows))
	e.Config.Connector, e.Rebackfills = `topics { partitions = 3 }`, 1
	e.Drain()
	e.Run(0, "teardown", "--yes")
	e.Exec(`DELETE FROM items WHERE id = 2; DELETE FROM parts WHERE id = 2; DELETE FROM keyless WHERE id = 2; DELETE FROM emptied; DELETE FROM later WHERE id = 2`)
	e.Config.Tables = []string{"public.items", "public.parts", "public.keyless", "public.emptied"}
	e.Drain()
	e.Config.Tables = []string{"public.*"}
	e.Drain()
	for _, table := range []string{"items", "parts", "keyless", "emptied", "later"} {
		e.ExpectFolds(table, "")
	}
}

func TestCheckNamesWhatNoTopicGets(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE metrics (id int PRIMARY KEY); CREATE SCHEMA chunks;
		CREATE TABLE chunks.january (PRIMARY KEY (id)) INHERITS (metrics); CREATE TABLE chunks.february (PRIMARY KEY (id)) INHERITS (metrics);
		CREATE TABLE animals (id int PRIMARY KEY); CREATE TABLE selected_child (PRIMARY KEY (id)) INHERITS (animals);
		CREATE TABLE prices (id int PRIMARY KEY, doubled int GENERATED ALWAYS AS (id * 2) STORED);` + harness.OnTable("parts", harness.PartitionedRows))
	// From PostgreSQL 18 on, pgsource's own publication could have generated columns.
	e.Admin(`CREATE PUBLICATION ` + e.Slot() + ` FOR TABLE ONLY metrics, animals, prices, parts`)
	for _, when := range []string{"before the first run", "after it"} {
		warnings := fmt.Sprint(e.RunCheck(0).Warnings)
		for _, name := range []string{"chunks.january", "chunks.february", "doubled"} {
			if !strings.Contains(warnings, name) {
				t.Errorf("%s, check does not name %s: %s", when, name, warnings)
			}
		}
		for _, name := range []string{"selected_child", "parts_l"} {
			if strings.Contains(warnings, name) {
				t.Errorf("%s, check warns of %s, which is delivered: %s", when, name, warnings)
			}
		}
		e.Drain()
	}
}
