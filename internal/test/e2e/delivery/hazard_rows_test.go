package delivery

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// rowCase is a table that is backfilled, then changed, and must converge.
type rowCase struct {
	name, table, changes string
	// key is that of the last record, and "" for none. query is by default the whole table.
	key, query string
	// from and to bound the PostgreSQL versions, if set.
	from, to int
}

func (c rowCase) runsOn(e *harness.Env) bool {
	return e.Postgres.Major >= c.from && e.Postgres.Major <= cmp.Or(c.to, e.Postgres.Major)
}

// runRowCases calls publish, if it is not nil, once the tables exist.
func runRowCases(e *harness.Env, all []rowCase, publish func()) {
	e.T.Helper()
	var cases []rowCase
	for _, c := range all {
		if c.runsOn(e) {
			cases = append(cases, c)
			e.Exec(harness.OnTable(c.name, c.table))
		}
	}
	if publish != nil {
		publish()
	}
	e.Config.Connector += `backfill { chunk_rows = 2 }`
	e.Drain()
	for _, c := range cases {
		e.Exec(harness.OnTable(c.name, c.changes))
	}
	e.Drain()
	for _, c := range cases {
		e.Rebackfills = strings.Count(c.changes, "TRUNCATE")
		e.ExpectFolds(c.name, harness.OnTable(c.name, c.query))
		if records := e.Records(c.name); len(records) == 0 {
			e.T.Errorf("%s has no records", c.name)
		} else if last := records[len(records)-1]; string(last.Key) != c.key || last.Op == "r" {
			e.T.Errorf("the last record of %s is %v, want a change with the key %s", c.name, last, c.key)
		}
	}
}

const (
	fullIdentity = `ALTER TABLE @ REPLICA IDENTITY FULL;`
	toastedBody  = `ALTER TABLE @ ALTER body SET STORAGE EXTERNAL; UPDATE @ SET body = repeat(md5(id::text), 280);`
	// everyChange ends by deleting the row whose id and n are 3.
	everyChange = `INSERT INTO @ (id, n) VALUES (4, 4); UPDATE @ SET n = NULL WHERE id = 2; UPDATE @ SET id = 5 WHERE id = 1; DELETE FROM @ WHERE id = 3`
	keptN       = `INSERT INTO @ (id, n) VALUES (4, 4); UPDATE @ SET n = 9 WHERE id = 2; UPDATE @ SET id = 5 WHERE id = 1; DELETE FROM @ WHERE id = 3`
	uniqueN     = `ALTER TABLE @ ALTER n SET NOT NULL; CREATE UNIQUE INDEX @_n ON @ (n);`
	leavesFull  = `ALTER TABLE @_low REPLICA IDENTITY FULL; ALTER TABLE @_leaf REPLICA IDENTITY FULL;`
	byID        = `{"id":3}`
)

// partitionCases hold whether partitions stream under their root's name or their own.
var partitionCases = []rowCase{
	{name: "parts", table: harness.PartitionedRows + toastedBody, changes: everyChange, key: byID},
	{name: "root_full", table: harness.PartitionedRows + toastedBody + fullIdentity, changes: everyChange, key: byID},
	{name: "leaves_full", table: harness.PartitionedRows + toastedBody + leavesFull, changes: everyChange, key: byID},
	{name: "one_leaf_full", table: harness.PartitionedRows + toastedBody + `ALTER TABLE @_low REPLICA IDENTITY FULL`, changes: everyChange, key: byID},
	{name: "keyless_parts", table: harness.PartitionedRows + `ALTER TABLE @ DROP CONSTRAINT @_pkey; UPDATE @ SET body = NULL;` + leavesFull, changes: everyChange},
	{name: "reordered", table: harness.PartitionedRows + `DROP TABLE @_low; CREATE TABLE @_low (gone int, body text, n int, id int NOT NULL); ALTER TABLE @_low DROP gone;
		ALTER TABLE @ ATTACH PARTITION @_low DEFAULT; INSERT INTO @ VALUES (1, 1), (2, 2);` + toastedBody, changes: everyChange, key: byID},
	{name: "emptied", table: harness.PartitionedRows, changes: `TRUNCATE @; INSERT INTO @ VALUES (1), (2)`, key: byID},
}

func TestHazardIdentitiesAndTableKinds(t *testing.T) {
	t.Parallel()
	generated := `ALTER TABLE @ ADD twice int GENERATED ALWAYS AS (id * 2) `
	runRowCases(harness.New(t), append([]rowCase{
		{name: "by_index", table: harness.ThreeRows + toastedBody + uniqueN + `ALTER TABLE @ REPLICA IDENTITY USING INDEX @_n`, changes: keptN, key: `{"n":3}`},
		{name: "whole", table: harness.ThreeRows + toastedBody + uniqueN + fullIdentity, changes: keptN, key: byID},
		{name: "whole_unique", table: harness.KeylessRows + uniqueN, changes: keptN, key: `{"n":3}`},
		{name: "no_true_key", table: harness.KeylessRows + `ALTER TABLE @ ALTER id SET NOT NULL; CREATE UNIQUE INDEX ON @ (n);
			CREATE UNIQUE INDEX ON @ (id) WHERE id > 9; CREATE UNIQUE INDEX ON @ ((id + n), id); CREATE INDEX ON @ (id)`, changes: everyChange},
		{name: "unproven_not_null", from: 18, table: harness.KeylessRows + `INSERT INTO @ VALUES (NULL), (NULL);
			ALTER TABLE @ ADD UNIQUE (id), ADD NOT NULL id NOT VALID`, changes: `DELETE FROM @ WHERE id = 1`},
		{name: "deferred", table: harness.KeylessRows + `ALTER TABLE @ ADD PRIMARY KEY (id) DEFERRABLE`, changes: `UPDATE @ SET id = 3 - id`},
		{name: "twins", table: harness.KeylessRows + toastedBody + `INSERT INTO @ TABLE @`, changes: `DELETE FROM @ WHERE ctid = (SELECT min(ctid) FROM @); UPDATE @ SET n = 0`},
		{name: "equal_keys", table: `CREATE TABLE @ (id numeric PRIMARY KEY); INSERT INTO @ VALUES (1.0)`, changes: `UPDATE @ SET id = 1.00`, key: `{"id":1.00}`},
		{name: "no_columns", table: `CREATE TABLE @ (); INSERT INTO @ DEFAULT VALUES;` + fullIdentity, changes: `INSERT INTO @ DEFAULT VALUES`},
		{name: "dropped", table: `CREATE TABLE @ (a int, n int, b int, id int PRIMARY KEY); ALTER TABLE @ DROP a, DROP b; INSERT INTO @ VALUES (1, 1), (2, 2), (3, 3)`,
			changes: everyChange, key: byID},
		{name: "preset", table: harness.ThreeRows + `ALTER TABLE @ ADD extra int NOT NULL DEFAULT 7;` + fullIdentity, changes: everyChange, key: byID},
		{name: "keyless_preset", table: harness.KeylessRows + `ALTER TABLE @ ADD extra int DEFAULT 7`, changes: everyChange},
		{name: "parent", table: harness.ThreeRows + toastedBody + `CREATE TABLE child (extra int, PRIMARY KEY (id)) INHERITS (@); INSERT INTO child VALUES (1, 7), (2, 7), (3, 7)`,
			changes: everyChange, key: byID, query: `TABLE ONLY @`},
		{name: "child", table: `SELECT`, changes: `DELETE FROM parent WHERE id = 2 AND tableoid = '@'::regclass`, key: `{"id":2}`},
		{name: "stored", to: 17, table: harness.ThreeRows + generated + `STORED`, changes: everyChange, key: byID, query: `SELECT id, n, body FROM @`},
		{name: "stored", from: 18, table: harness.ThreeRows + generated + `STORED;` + fullIdentity, changes: everyChange, key: byID},
		{name: "stored_key", from: 18, table: harness.KeylessRows + generated + `STORED PRIMARY KEY, REPLICA IDENTITY DEFAULT`, changes: everyChange, key: `{"twice":6}`},
		{name: "virtual", from: 18, table: harness.ThreeRows + generated + `VIRTUAL`, changes: everyChange, key: byID, query: `SELECT id, n, body FROM @`},
		{name: `"Odd ""name"".é 'x' \ $1 %s"`, table: harness.ThreeRows + toastedBody, changes: everyChange, key: byID},
		{name: `"select"`, table: harness.ThreeRows + toastedBody, changes: everyChange, key: byID},
		{name: "t", table: harness.ThreeRows + toastedBody + `ALTER TABLE @ ADD t int`, changes: everyChange, key: byID},
		{name: "pg_class_" + strings.Repeat("x", 54), table: harness.ThreeRows, changes: everyChange, key: byID},
	}, partitionCases...), nil)
}

// No such table is ever published, so the application can still write to it.
func TestHazardTablesThatCannotBeCarried(t *testing.T) {
	t.Parallel()
	const missing, unsupported = "replica_identity_missing", "table_unsupported"
	const bare = `CREATE TABLE @ (id int NOT NULL, n int); INSERT INTO @ VALUES (1, 1);`
	e := harness.New(t)
	e.Admin(`CREATE EXTENSION btree_gist`)
	for _, c := range []struct {
		rowCase
		reason string
	}{
		{rowCase{name: "bare", table: bare}, missing},
		{rowCase{name: "deferred", table: bare + `ALTER TABLE @ ADD PRIMARY KEY (id) DEFERRABLE`}, missing},
		{rowCase{name: "only_unique", table: bare + `ALTER TABLE @ ADD UNIQUE (id)`}, missing},
		{rowCase{name: "switched_off", table: harness.ThreeRows + `ALTER TABLE @ REPLICA IDENTITY NOTHING`}, missing},
		{rowCase{name: "index_gone", table: harness.ThreeRows + uniqueN + `ALTER TABLE @ REPLICA IDENTITY USING INDEX @_n; DROP INDEX @_n`}, missing},
		{rowCase{name: "root_only", table: harness.PartitionedRows + `ALTER TABLE @ DROP CONSTRAINT @_pkey;` + fullIdentity}, missing},
		{rowCase{name: "leaf_keys", table: harness.PartitionedRows + `ALTER TABLE @ DROP CONSTRAINT @_pkey;
			ALTER TABLE @_low ADD PRIMARY KEY (n); ALTER TABLE @_leaf ADD PRIMARY KEY (n)`}, unsupported},
		{rowCase{name: "unlogged", table: harness.ThreeRows + `ALTER TABLE @ SET UNLOGGED`}, unsupported},
		{rowCase{name: "generated_key", to: 17, table: bare + `ALTER TABLE @ ADD k int GENERATED ALWAYS AS (id) STORED PRIMARY KEY`}, unsupported},
		{rowCase{name: "virtual", from: 18, table: harness.KeylessRows + `ALTER TABLE @ ADD v int GENERATED ALWAYS AS (id)`}, unsupported},
		{rowCase{name: "temporal", from: 18, table: bare + `ALTER TABLE @ ADD during int4range DEFAULT '[1,2)', ADD PRIMARY KEY (id, during WITHOUT OVERLAPS)`}, unsupported},
	} {
		if c.runsOn(e) {
			e.Exec(harness.OnTable(c.name, c.table))
			e.Config.Tables = []string{"public." + c.name}
			e.DrainHalts(c.reason, "public."+c.name, map[string]string{missing: "REPLICA IDENTITY FULL;"}[c.reason])
			e.Exec(harness.OnTable(c.name, `UPDATE @ SET n = -n; DELETE FROM @`))
		}
	}
}

func TestHazardRowSecurity(t *testing.T) {
	t.Parallel()
	const hide = `ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`
	const show = `ALTER TABLE items DISABLE ROW LEVEL SECURITY`
	e := harness.New(t)
	e.Exec(slowRows + `; CREATE POLICY few ON items USING (id < 100);` + hide)
	e.DrainHalts("snapshot_failed", "public.items", "row-level security")

	e.Exec(show)
	p := copySlowly(e, "")
	e.Exec(hide)
	p.Halts("snapshot_failed", "public.items")

	e.Exec(show)
	e.Config.Connector = ""
	e.Drain()
	// A hidden row must not pass for a deleted one when its TOAST value is looked up.
	e.Exec(`UPDATE items SET n = 1 WHERE id = 200;` + hide)
	e.DrainHalts("stream_failed", "public.items")
	e.Admin(`ALTER ROLE ` + e.DB.Name + ` BYPASSRLS`)
	e.Drain()
	e.Converged("items")
}

func TestHazardSettingsOfServerDatabaseAndRole(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t, "timezone = 'Asia/Kathmandu'", "datestyle = 'SQL, DMY'", "bytea_output = escape", "default_transaction_isolation = serializable")
	const row = `('2024-02-01 03:04:05.678+00', '2024-02-01', '-1 year +2 days -03:00', 0.10000000000000002, '\x00ff5c', '{NULL,"NULL"}', 'public.items')`
	e.Exec(`CREATE TABLE items (a timestamptz, b date, c interval, d float8, e bytea, f text[], g regclass, n int, body text, PRIMARY KEY (a, b, c, d, e, f, g));
		ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
		INSERT INTO items SELECT a::timestamptz + i * interval '1 month', b::date, c::interval, d::float8, e::bytea, f::text[], g::regclass, 0, repeat('toast', 500)
		FROM (VALUES ` + row + `) v(a, b, c, d, e, f, g), generate_series(0, 2) i;
		CREATE FUNCTION pg_current_snapshot() RETURNS text LANGUAGE sql AS 'SELECT 1 / 0';
		CREATE VIEW pg_publication AS SELECT`)
	for _, setting := range []string{
		"intervalstyle = sql_standard", "extra_float_digits = -5", "array_nulls = off", "quote_all_identifiers = on",
		"standard_conforming_strings = off", "search_path = public, pg_catalog", "client_encoding = LATIN1", "client_min_messages = debug1",
		"default_transaction_read_only = on", "default_transaction_deferrable = on", "lock_timeout = 1", "idle_in_transaction_session_timeout = 1",
	} {
		e.Admin(fmt.Sprintf(`ALTER ROLE %s SET %s`, e.DB.Name, setting))
	}
	e.Admin(`ALTER DATABASE ` + e.DB.Name + ` SET timezone = 'America/St_Johns'`)
	e.Config.URL += "&options=-c%20datestyle%3DGerman"
	e.Environ = []string{"PGTZ=Pacific/Chatham", "TZ=Pacific/Chatham"}
	e.Config.Connector = `backfill { chunk_rows = 1 }`
	e.Drain()
	e.Admin(`UPDATE items SET n = 1`)
	if log := e.Drain().Log(); strings.Contains(log, "retrying") {
		t.Errorf("it was interrupted:\n%s", log)
	}
	e.ExpectOps("items", "rrruuu")
	e.Must(e.Compare("items", `SELECT a, b, c, d, e, f, 'public.items' AS g, n, body FROM items`))
}

func TestHazardDatabaseEncodings(t *testing.T) {
	t.Parallel()
	// Each has text that it can hold, and perhaps a byte that is no character.
	for encoding, c := range map[string]struct{ text, invalid string }{
		"WIN1252":   {"é€", `\x81`},
		"EUC_JP":    {"表示", ""},
		"SQL_ASCII": {"é表", `\xe9`},
	} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			e := harness.NewOn(t, harness.Servers{DatabaseOptions: "ENCODING " + encoding})
			table := `"t` + c.text + `"`
			runRowCases(e, []rowCase{{
				name: table,
				table: strings.ReplaceAll(`CREATE TYPE "e#" AS ENUM ('#'); CREATE TABLE @ ("k#" text PRIMARY KEY, label "e#", body text);
					ALTER TABLE @ ALTER body SET STORAGE EXTERNAL;
					INSERT INTO @ SELECT '#' || i, '#', repeat('#', 3000) FROM generate_series(1, 5) i`, "#", c.text),
				changes: `UPDATE @ SET label = NULL`, key: strings.ReplaceAll(`{"k#":"#5"}`, "#", c.text),
			}}, nil)
			if c.invalid == "" {
				return
			}
			// The second run may resume just before the row, and must not blame its bound.
			e.Exec(`CREATE SCHEMA later; CREATE TABLE later.items (id int PRIMARY KEY, body text); INSERT INTO later.items VALUES (1), (2)`)
			invalid := fmt.Sprintf(`convert_from('%s', '%s')`, c.invalid, encoding)
			e.Exec(`INSERT INTO later.items VALUES (3, ` + invalid + `)`)
			e.Config.Tables = []string{"*.*"}
			e.DrainHalts("snapshot_failed", "later.items", "UTF-8")
			e.DrainHalts("snapshot_failed", "later.items", "UTF-8")
			e.Exec(`UPDATE later.items SET body = 'mended' WHERE id = 3`)
			e.Drain()
			e.Converged("later.items")
			e.Exec(`INSERT INTO later.items VALUES (4); COMMIT; INSERT INTO later.items VALUES (5, ` + invalid + `)`)
			e.DrainHalts("stream_failed", "UTF-8")
			e.Must(e.Compare("later.items", `SELECT * FROM later.items WHERE id < 5`))
		})
	}
}
