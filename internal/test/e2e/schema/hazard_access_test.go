package schema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

func TestColumnGrantWithoutTheExcludedColumns(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	role := e.Name + "_reader"
	e.Admin(fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION PASSWORD '%s'; GRANT CONNECT ON DATABASE %s TO %[1]s", role, harness.SecretMark, e.DB.Name))
	secrets := secretColumns{"keyed": "ssn", "keyless": "ssn", "parts": "ssn"}
	for table, create := range map[string]string{"keyed": withSSN, "keyless": keylessSSN, "parts": partitionedSSN} {
		e.Exec(harness.OnTable(table, create+toastedNote+`GRANT SELECT (id, n) ON @ TO `+role))
	}
	e.Admin(`CREATE PUBLICATION ` + e.Slot() + ` FOR TABLE keyed, keyless, parts WITH (publish_via_partition_root); GRANT USAGE ON SCHEMA public TO ` + role)
	e.Config.URL, e.Config.Connector, e.Rebackfills = e.KeywordURL(role, "password="+harness.SecretMark), secrets.blocks()+`backfill { chunk_rows = 2 }`, 1

	// One column is missing from the grant. The advice adds it, and not the excluded one.
	for _, finding := range e.RunCheck(1).Errors {
		e.Admin(finding.Remedy[:strings.LastIndex(finding.Remedy, ";")+1])
	}
	for table := range secrets {
		if harness.Query[bool](e, `SELECT has_column_privilege($1::name, $2::text, 'ssn', 'SELECT')`, role, table) {
			t.Errorf("the advice lets the role read %s.ssn", table)
			e.Admin(harness.OnTable(table, `REVOKE SELECT ON @ FROM `+role+`; GRANT SELECT (id, n, note) ON @ TO `+role))
		}
	}

	e.RunCheck(0)
	e.Drain()
	secrets.write(e) // the stream leaves note out, so it is read from the table
	e.Drain()
	e.Run(0, "verify")
	backfillAndPrune(e, []string{"keyed", "keyless", "parts"})
	for table, err := range e.CompareAll(secrets.queries(e)) {
		t.Errorf("the topic of %s is wrong: %.400v", table, err)
	}
	e.ExpectNoSecretInAnyTopic("in the end")
}

// PostgreSQL accepts each of these publications. With some, it then refuses the application's updates.
func TestCheckOfPublicationsThatBreakUpdates(t *testing.T) {
	t.Parallel()
	const byIndex = harness.ThreeRows + `ALTER TABLE @ ALTER n SET NOT NULL; CREATE UNIQUE INDEX @_n ON @ (n); ALTER TABLE @ REPLICA IDENTITY USING INDEX @_n;`
	for name, c := range map[string]struct {
		table, member string
		breaks        bool
		from          int
	}{
		"no filter":                 {harness.ThreeRows, `items`, false, 14},
		"filter on the key":         {harness.ThreeRows, `items WHERE (id > 0)`, false, 15},
		"filter on another column":  {harness.ThreeRows, `items WHERE (id > 0 AND n > 0)`, true, 15},
		"filter with a full row":    {harness.KeylessRows, `items WHERE (n > 0)`, false, 15},
		"filter on the index":       {byIndex, `items WHERE (n > 0)`, false, 15},
		"filter outside the index":  {byIndex, `items WHERE (id > 0)`, true, 15},
		"filter on a root":          {harness.PartitionedRows, `items WHERE (n > 0)`, true, 15},
		"filter on full partitions": {harness.PartitionedRows + `ALTER TABLE @ REPLICA IDENTITY FULL; ALTER TABLE @_low REPLICA IDENTITY FULL; ALTER TABLE @_leaf REPLICA IDENTITY FULL`, `items WHERE (n > 0)`, false, 15},
		"list with the key":         {harness.ThreeRows, `items (id, n)`, false, 15},
		"list without the key":      {harness.ThreeRows, `items (n, body)`, true, 15},
		"list with a full row":      {harness.ThreeRows + `ALTER TABLE @ REPLICA IDENTITY FULL`, `items (id, n)`, true, 15},
	} {
		if testenv.SharedPostgres(t).Major < c.from {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(harness.OnTable("items", c.table))
			e.Exec(`CREATE PUBLICATION theirs FOR TABLE ` + c.member + ` WITH (publish_via_partition_root)`)
			e.Config.Tables, e.Config.Postgres = nil, `publication = "theirs"`
			if _, err := e.Connect().Exec(t.Context(), `UPDATE items SET body = 'new'`); (err != nil) != c.breaks {
				t.Fatalf("the update gives %v", err)
			}
			if c.breaks {
				harness.Says(t, fmt.Sprint(e.RunCheck(1).Errors), "public.items")
			} else {
				e.RunCheck(0)
			}
		})
	}
}

func TestHazardNamedTableIsDropped(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("stays", harness.ThreeRows) + harness.OnTable("dropped_live", harness.ThreeRows) + harness.OnTable("dropped_stopped", harness.ThreeRows))
	e.Config.Tables = []string{"public.stays", "public.dropped_live", "public.dropped_stopped"}
	p := e.Start()
	p.AwaitLog("backfill complete")
	e.Exec(`DROP TABLE dropped_live`)
	p.AwaitLog("table_missing")
	e.Exec(`INSERT INTO stays VALUES (4)`)
	e.AwaitConverged("stays")
	p.Stop()

	e.Exec(`INSERT INTO dropped_stopped VALUES (4); COMMIT; DROP TABLE dropped_stopped`)
	for id := 5; id <= 6; id++ {
		e.Exec(`INSERT INTO stays VALUES ($1)`, id)
		e.DrainLeavesOut("table_missing")
		e.Converged("stays")
		reports := e.ReadTableReports()
		for _, table := range []string{"dropped_live", "dropped_stopped"} {
			if got := reports[table].Problem.Reason; got != "table_missing" {
				t.Errorf("status has %q for %s, want table_missing", got, table)
			}
		}
	}
}
