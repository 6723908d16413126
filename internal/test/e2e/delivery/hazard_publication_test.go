package delivery

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

// Row filters, column lists and schemas came with PostgreSQL 15.
func TestHazardPublicationsOfOthers(t *testing.T) {
	t.Parallel()
	plain := rowCase{name: "plain", table: harness.ThreeRows + toastedBody, changes: everyChange, key: byID}
	appendOnly := rowCase{name: "append_only", table: `CREATE TABLE @ (n int); INSERT INTO @ VALUES (1), (1)`, changes: `INSERT INTO @ VALUES (1)`}
	stored := rowCase{name: "stored", table: harness.ThreeRows + `ALTER TABLE @ ADD twice int GENERATED ALWAYS AS (id * 2) STORED`,
		changes: everyChange, key: byID, query: `SELECT id, n, body FROM @`}
	common := append([]rowCase{plain, appendOnly, stored}, partitionCases...)
	for name, c := range map[string]struct {
		publication string
		from        int
		cases       []rowCase
	}{
		"all tables":          {publication: `ALL TABLES`, cases: common},
		"schema through root": {publication: `TABLES IN SCHEMA public WITH (publish_via_partition_root)`, from: 15, cases: common},
		"partitions": {publication: `TABLE parts_low, parts_high`, cases: []rowCase{
			{name: "parts_low", table: harness.OnTable("parts", harness.PartitionedRows), changes: `UPDATE parts SET id = 4 WHERE id = 1`, key: `{"id":1}`},
			{name: "parts_high", table: `SELECT`, changes: `DELETE FROM parts WHERE id = 3`, key: byID},
		}},
		"filters and lists": {from: 15, publication: `TABLE filtered WHERE (id % 2 = 1 AND id <> 7), listed (body, id), keyless WHERE (t > 1 OR body = 'it''s \'),
			parts (id, body) WHERE (id > 1) WITH (publish_via_partition_root)`, cases: []rowCase{
			{name: "filtered", table: harness.ThreeRows + toastedBody, changes: `UPDATE @ SET id = 9 WHERE id = 2; UPDATE @ SET id = 7 WHERE id = 1; DELETE FROM @ WHERE id = 3`,
				key: byID, query: `SELECT * FROM @ WHERE id = 9`},
			{name: "listed", table: harness.ThreeRows + toastedBody, changes: everyChange, key: byID, query: `SELECT id, body FROM @`},
			{name: "keyless", table: harness.KeylessRows + toastedBody + `ALTER TABLE @ RENAME n TO t`, changes: `UPDATE @ SET t = nullif(3 - t, 0)`, query: `SELECT * FROM @ WHERE t > 1`},
			{name: "parts", table: harness.PartitionedRows + toastedBody, changes: everyChange, key: byID, query: `SELECT id, body FROM @`},
		}},
		// A schema overrides the filter of a table in it.
		"filter inside a schema": {from: 15, publication: `TABLES IN SCHEMA public, TABLE plain WHERE (id > 2)`, cases: []rowCase{plain}},
		"generated in a list": {from: 18, publication: `TABLE stored (id, twice)`, cases: []rowCase{
			{name: stored.name, table: stored.table, changes: everyChange, key: byID, query: `SELECT id, twice FROM @`},
		}},
	} {
		if testenv.SharedPostgres(t).Major < c.from {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Tables, e.Config.Postgres = nil, `publication = "theirs"`
			runRowCases(e, c.cases, func() { e.Admin(`CREATE PUBLICATION theirs FOR ` + c.publication) })
		})
	}
}

// While a table is out of the publication its changes are lost, however briefly that is.
func TestHazardTableLeavesThePublicationAndReturns(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		members, leave, comeBack string
		from                     int
	}{
		"ours":    {leave: `ALTER PUBLICATION @ DROP TABLE items`},
		"table":   {members: `TABLE items`, leave: `ALTER PUBLICATION @ DROP TABLE items`, comeBack: `ALTER PUBLICATION @ ADD TABLE items`},
		"actions": {members: `ALL TABLES`, leave: `ALTER PUBLICATION @ SET (publish = 'delete')`, comeBack: `ALTER PUBLICATION @ SET (publish = 'insert, update, delete')`},
		"filter":  {from: 15, members: `TABLE items`, leave: `ALTER PUBLICATION @ SET TABLE items WHERE (id = 1)`, comeBack: `ALTER PUBLICATION @ SET TABLE items`},
		"schema": {from: 15, members: `TABLES IN SCHEMA public`, leave: `ALTER PUBLICATION @ DROP TABLES IN SCHEMA public`,
			comeBack: `ALTER PUBLICATION @ ADD TABLES IN SCHEMA public`},
	} {
		if testenv.SharedPostgres(t).Major < c.from {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(harness.OnTable("items", harness.ThreeRows))
			if e.Rebackfills = 2; c.members != "" {
				e.Admin(fmt.Sprintf(`CREATE PUBLICATION %s FOR %s`, e.Slot(), c.members))
			}
			e.Drain()
			e.Admin(harness.OnTable(e.Slot(), c.leave+`; COMMIT; INSERT INTO items VALUES (4); UPDATE items SET n = 0; COMMIT;`+c.comeBack))
			e.Drain()
			e.Converged("items")
		})
	}
}

func TestHazardPublicationIsLost(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ sql, reason string }{
		"dropped":             {`DROP PUBLICATION @`, "publication_lost"},
		"dropped and a write": {`DROP PUBLICATION @; COMMIT; INSERT INTO items VALUES (5)`, "publication_lost"},
		"without updates":     {`ALTER PUBLICATION @ SET (publish = 'insert')`, "publication_invalid"},
		"without the table":   {`ALTER PUBLICATION @ DROP TABLE items`, "publication_invalid"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(harness.OnTable("items", harness.ThreeRows) + `CREATE PUBLICATION ` + e.Slot() + ` FOR TABLE items`)
			e.Config.Tables = []string{"public.items"}
			p := e.Start()
			p.AwaitLog("backfill complete")
			e.Exec(`INSERT INTO items VALUES (4); COMMIT;` + harness.OnTable(e.Slot(), c.sql))
			p.Halts(c.reason)
			e.ExpectOps("items", "rrrc")
			e.DrainHalts(c.reason)
		})
	}
}
