package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// silentChanges remove or change rows, and PostgreSQL streams no delete or update for them.
var silentChanges = []struct{ name, table, ddl string }{
	{name: "truncated", ddl: `TRUNCATE @; INSERT INTO @ VALUES (2, 0), (9, 0)`},
	{name: "emptied", ddl: `TRUNCATE @`},
	{name: "recreated", ddl: `DROP TABLE @; CREATE TABLE @ (id int PRIMARY KEY, other text); INSERT INTO @ VALUES (2), (9)`},
	{name: "key_renamed", ddl: `ALTER TABLE @ RENAME id TO k`},
	{name: "rewritten", ddl: `ALTER TABLE @ ALTER n TYPE int USING n * 100`},
	{name: "key_rewritten", ddl: `ALTER TABLE @ ALTER id TYPE int USING id * 2`},
	{name: "key_widened", ddl: `ALTER TABLE @ ALTER id TYPE bigint USING id * 2`},
	{name: "root_rewritten", table: harness.PartitionedRows, ddl: `ALTER TABLE @ ALTER n TYPE int USING n * 100`},
	{name: "partition_dropped", table: harness.PartitionedRows, ddl: `DROP TABLE @_low`},
	{name: "field_added", table: withComposite, ddl: `ALTER TYPE @_c ADD ATTRIBUTE z int`},
	{
		name: "field_added_to_a_new_type",
		ddl:  `CREATE TYPE @_c AS (a int); ALTER TABLE @ ADD c @_c; UPDATE @ SET c = ROW(1); ALTER TYPE @_c ADD ATTRIBUTE z int`,
	},
	{name: "keyless_truncated", table: harness.KeylessRows, ddl: `TRUNCATE @; INSERT INTO @ VALUES (2, 0)`},
	{name: "keyless_rewritten", table: harness.KeylessRows, ddl: `ALTER TABLE @ ALTER n TYPE int USING n * 100`},
	{
		name:  "large", // by its estimate
		table: harness.PartitionedRows + `ANALYZE @;`,
		ddl:   `CREATE TABLE @_new PARTITION OF @ DEFAULT; INSERT INTO @ VALUES (1000); TRUNCATE @_new`,
	},
}

func TestSilentChangesReachAPlainConsumer(t *testing.T) {
	t.Parallel()
	for i, s := range everyShape {
		m := migration{live: i%2 == 1}
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Connector = s.settings() + `topics { partitions = 3 }`
			var tables []string
			for _, c := range silentChanges {
				tables = append(tables, c.name)
				e.Exec(harness.OnTable(c.name, cmp.Or(c.table, harness.ThreeRows)))
			}
			e.Admin(`UPDATE pg_class SET reltuples = 5e6 WHERE relname IN ('large', 'large_low', 'large_leaf')`)
			m.firstRun(e)
			m.run(e, func() {
				for _, c := range silentChanges {
					e.Exec(harness.OnTable(c.name, c.ddl))
				}
			})
			for table, err := range s.wrongTopics(e, tables) {
				t.Errorf("the topic of %s is wrong: %v", table, err)
			}
			for _, table := range tables {
				if !strings.HasPrefix(table, "keyless") {
					expectNoTruncateRecord(e, table)
				}
			}
			expectNothingReported(e)
			e.Run(0, "verify")
		})
	}
}

func expectNoTruncateRecord(e *harness.Env, table string) {
	e.T.Helper()
	for _, r := range e.Read(e.Topic(table)) {
		if len(r.Key) <= len("{}") {
			e.T.Errorf("the topic of %s has a record with the key %q", table, r.Key)
		}
	}
}

func expectNothingReported(e *harness.Env) {
	e.T.Helper()
	for table, report := range e.ReadTableReports() {
		if report.NeedsBackfill != "" || report.Problem.Reason != "" {
			e.T.Errorf("%s is flagged: %+v", table, report)
		}
	}
}

func TestTableLeavesASharedTopicTogetherWithItsBlock(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	share := func(tables ...string) {
		e.Config.Tables, e.Config.Connector = nil, ""
		for _, table := range tables {
			e.Config.Tables = append(e.Config.Tables, withSchema(table))
			e.Config.Connector += fmt.Sprintf("table %q {\ntopic = \"{prefix}.all\"\ntable_value = %q\n}\n", withSchema(table), table)
		}
		e.Drain()
		var want []string
		for _, table := range tables {
			want = append(want, fmt.Sprintf(`{"id":1,"__table":%q}`, table))
		}
		slices.Sort(want)
		if got := e.LiveKeys(e.Name + ".all"); !slices.Equal(got, want) {
			t.Fatalf("the topic has %q, want %q", got, want)
		}
	}
	e.Exec(harness.OnTables(`CREATE TABLE @ (id int PRIMARY KEY); INSERT INTO @ VALUES (1);`, "stays", "too", "old", "dropped"))
	share("stays", "too", "old", "dropped")
	e.Exec(`ALTER TABLE old RENAME TO new`)
	share("stays", "too", "new", "dropped")
	e.Exec(`DROP TABLE dropped`)
	share("stays", "too", "new")
}
