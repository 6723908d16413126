package repair

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

const reportSchemaChanges = `on_schema_change = "report"` + "\n"

// repairCases each have DDL that changes rows without streaming them, and the records that repair it.
var repairCases = []struct{ name, create, ddl, sent string }{
	{"rewritten", harness.ThreeRows, `ALTER TABLE @ ALTER n TYPE int USING n * 100`, "r1 r2 r3"},
	{"one_row", harness.ThreeRows, `ALTER TABLE @ ALTER n TYPE bigint USING CASE id WHEN 2 THEN 20 ELSE n END`, "r2"},
	{"no_row", harness.ThreeRows, `ALTER TABLE @ ALTER n TYPE bigint`, ""},
	{"one_key", harness.ThreeRows, `ALTER TABLE @ ALTER id TYPE bigint USING CASE id WHEN 2 THEN 20 ELSE id END`, "d2 r1 r20 r3"},
	{"every_row", harness.ThreeRows, `ALTER TABLE @ ADD flag bool DEFAULT true`, "r1 r2 r3"},
	{"label", `CREATE TYPE @_kind AS ENUM ('a', 'b'); CREATE TABLE @ (id int PRIMARY KEY, k @_kind); INSERT INTO @ VALUES (1, 'a'), (2, 'b'), (3, 'a');`,
		`ALTER TYPE @_kind RENAME VALUE 'b' TO 'c'`, "r2"},
	{"ghosts", `CREATE TABLE @ (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE @_1 PARTITION OF @ FOR VALUES IN (1);
		CREATE TABLE @_2 PARTITION OF @ DEFAULT; INSERT INTO @ VALUES (1), (2), (3);`, `DROP TABLE @_2`, "d2 d3"},
}

// sentSince names the records of a table's topic after the first n, tombstones aside: "d2 r20".
// The topic has one partition.
func sentSince(e *harness.Env, table string, n int) string {
	e.T.Helper()
	var sent []string
	for _, r := range slices.DeleteFunc(e.Records(table)[n:], func(r replay.Record) bool { return r.Op == "" }) {
		sent = append(sent, r.Op+strings.Trim(string(r.Key), `{"id:}`))
	}
	slices.Sort(sent)
	return strings.Join(sent, " ")
}

func TestSchemaRepairSendsOnlyWhatDiffers(t *testing.T) {
	t.Parallel()
	const onePartition = "topics { partitions = 1 }\n"
	for name, migrate := range map[string]func(e *harness.Env, ddl func()){
		"drain waits for it": func(e *harness.Env, ddl func()) {
			ddl()
			e.Drain()
		},
		"while it runs": func(e *harness.Env, ddl func()) {
			p := e.Start()
			p.AwaitLog("streaming")
			ddl()
			for _, c := range repairCases {
				e.AwaitConverged(c.name)
			}
			e.AwaitConverged("keyless", "keyless_undone")
			awaitNothingFlagged(e)
			p.Stop()
		},
		"after kill -9": func(e *harness.Env, ddl func()) {
			p := e.Start()
			p.AwaitLog("streaming")
			ddl()
			e.AwaitCatalogPoll()
			p.Kill()
			e.Drain()
		},
		"only reported, and then on request": func(e *harness.Env, ddl func()) {
			e.Config.Connector += reportSchemaChanges
			ddl()
			e.Drain()
			if reports := e.ReadTableReports(); reports["one_row"].NeedsBackfill == "" || sentSince(e, "one_row", 3) != "" {
				e.T.Errorf("a table was not just reported: %+v", reports)
			}
			p := e.Start()
			e.Run(0, "verify", "--repair")
			p.Stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			harness.LongUnless(t, name, "drain waits for it", "while it runs", "only reported, and then on request")
			t.Parallel()
			e := harness.New(t)
			e.Config.Connector, e.Rebackfills = onePartition, 1
			ddl := `ALTER TABLE keyless ALTER n TYPE int USING n * 2; ALTER TABLE keyless_same ALTER n TYPE bigint;
				ALTER TABLE keyless_undone ADD c int; UPDATE keyless_undone SET c = 1; ALTER TABLE keyless_undone DROP c;`
			e.Exec(harness.OnTables(harness.KeylessRows, "keyless", "keyless_same", "keyless_undone"))
			for _, c := range repairCases {
				e.Exec(harness.OnTable(c.name, c.create))
				ddl += harness.OnTable(c.name, c.ddl) + ";"
			}
			e.Drain()
			migrate(e, func() { e.Exec(ddl) })

			for _, c := range repairCases {
				if got := sentSince(e, c.name, 3); got != c.sent {
					t.Errorf("%s: sent %q, want %q", c.name, got, c.sent)
				}
				e.ExpectFolds(c.name, "")
			}
			e.Converged("keyless", "keyless_undone")
			e.ExpectOps("keyless_same", "trrr")
			for table, report := range e.ReadTableReports() {
				if report.NeedsBackfill != "" || report.Problem.Reason != "" {
					t.Errorf("%s is flagged: %+v", table, report)
				}
			}
		})
	}
}

func TestSchemaRepairOnceForASeriesOfMigrations(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Rebackfills = 20
	tables := []string{"first", "second"}
	e.Exec(harness.OnTables(harness.ThreeRows, tables...))
	p := e.Start()
	p.AwaitLog("backfill complete")
	series, last := 1, time.Now()
	for i := range harness.Sized(3, 20) {
		began := time.Now()
		e.Exec(harness.OnTables(fmt.Sprintf(`ALTER TABLE @ ADD c%d int DEFAULT 1; ALTER TABLE @ ALTER n TYPE int USING n + 1;`, i), tables...))
		e.AwaitCatalogPoll()
		if time.Since(last) >= 10*time.Second { // a busy machine has broken the series in two
			series++
		}
		last = began
	}
	e.AwaitConverged("first", "second")
	p.Stop()
	log := p.Log() + e.Drain().Log()
	for _, table := range tables {
		if repairs, rows := harness.LogLines(log, "repair started", table), e.BackfillRowsIn(table)-3; repairs < 1 || repairs > series || rows > 3*series {
			t.Errorf("%s had %d repairs, which sent %d rows, for %d series", table, repairs, rows, series)
		}
	}
}

func TestSchemaRepairKeepsToTheBackfillRate(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	const rows, perSecond = 300, 100
	e.Exec(harness.OnTable("items", harness.ThreeRows) + fmt.Sprintf(`INSERT INTO items SELECT generate_series(4, %d)`, rows))
	e.Drain()
	e.Config.Connector, e.Rebackfills = harness.Paced(20, perSecond), 1
	e.Exec(`ALTER TABLE items ALTER n TYPE int USING -id`)
	e.Drain()
	e.Converged("items")
	repair := e.Read(e.Topic("items"))
	slices.SortFunc(repair, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
	if took, least := repair[2*rows-1].Timestamp.Sub(repair[rows].Timestamp), rows*time.Second/perSecond/2; took < least {
		t.Errorf("the repair sent its rows within %v, want %v or more", took, least)
	}
}
