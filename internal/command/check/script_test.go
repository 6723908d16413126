package check

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/postgres"
	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// database is checked without Kafka. In SQL, @ is the name of the connector's role.
type database struct {
	*testenv.Database
	t     *testing.T
	admin *pgx.Conn
}

func newDatabase(t *testing.T, sql string) database {
	t.Helper()
	d := database{Database: testenv.SharedPostgres(t).NewDatabase(t), t: t}
	var err error
	if d.admin, err = pgx.Connect(t.Context(), d.AdminURL); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { postgres.Close(d.admin) })
	d.exec(sql)
	return d
}

func (d database) exec(sql string) {
	d.t.Helper()
	if _, err := d.admin.Exec(d.t.Context(), strings.ReplaceAll(sql, "@", d.Name)); err != nil {
		d.t.Fatalf("%v\n%s", err, sql)
	}
}

// check takes lines of the connector block. The publication is named ours.
func (d database) check(lines string) Report {
	d.t.Helper()
	path := filepath.Join(d.t.TempDir(), "pgsource.hcl")
	text := fmt.Sprintf("kafka { brokers = [\"unused:9092\"] }\nconnector %q {\npostgres {\nurl = %q\npublication = \"ours\"\n}\n%s\n}\n", d.Name, d.URL, lines)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		d.t.Fatal(err)
	}
	file, err := config.Load(path)
	if err != nil {
		d.t.Fatal(err)
	}
	c := &checker{kafka: file.Kafka, connector: file.Connectors[0]}
	c.checkSource(d.t.Context())
	return c.Report
}

func scriptOf(r Report, manage bool) string {
	var text strings.Builder
	r.WriteScript(&text, manage)
	return text.String()
}

func TestScriptAndFixesLeaveUpdatesWorking(t *testing.T) {
	const (
		keyed     = "CREATE TABLE t (id int PRIMARY KEY, n int);"
		parted    = "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT;"
		generated = "CREATE TABLE t (id int PRIMARY KEY, n int, g int GENERATED ALWAYS AS (n) STORED);"
		byN       = "tables = [\"public.t\"]\ntable \"public.t\" { key = [\"n\"] }"
		inserts   = "CREATE PUBLICATION ours FOR TABLE t WITH (publish = 'insert');"
	)
	for name, c := range map[string]struct {
		major             int
		sql, lines, cause string
	}{
		"another's column list":      {15, keyed + "CREATE PUBLICATION theirs FOR TABLE t (id, n)", byN, `"theirs"`},
		"a column list of the root":  {15, parted + "CREATE PUBLICATION theirs FOR TABLE t (id) WITH (publish_via_partition_root)", byN, `"theirs"`},
		"a generated column":         {18, generated + "CREATE PUBLICATION theirs FOR ALL TABLES", byN, `"theirs"`},
		"inserts of a generated one": {18, generated + "ALTER TABLE t REPLICA IDENTITY FULL;" + inserts, "", "would fail"},
		"inserts with a filter":      {15, keyed + "CREATE PUBLICATION ours FOR TABLE t WHERE (n > 0) WITH (publish = 'insert')", "", "could fail"},
		"inserts without a key":      {14, "CREATE TABLE t (id int, n int);" + inserts, "", "check --sql"},
	} {
		if testenv.SharedPostgres(t).Major < c.major {
			continue // which lacks the feature
		}
		t.Run(name, func(t *testing.T) {
			d := newDatabase(t, c.sql+"; INSERT INTO t VALUES (1, 1); UPDATE t SET n = 2")
			r := d.check(c.lines)
			if !slices.ContainsFunc(r.Errors, func(f Finding) bool { return strings.Contains(f.Remedy, c.cause) }) {
				t.Errorf("no fix says %s: %+v", c.cause, r.Errors)
			}
			d.exec(scriptOf(r, false))
			d.exec("UPDATE t SET n = 3; DELETE FROM t")
		})
	}
}

func TestScriptSetsTheIdentityBesideAHarmlessPublication(t *testing.T) {
	d := newDatabase(t, `CREATE TABLE t (n int) PARTITION BY LIST (n); CREATE TABLE t1 PARTITION OF t DEFAULT; CREATE PUBLICATION theirs FOR ALL TABLES`)
	const lines = `tables = ["public.t"]`
	script := scriptOf(d.check(lines), false)
	if !strings.Contains(script, "new partition") {
		t.Errorf("no caution about new partitions:\n%s", script)
	}
	d.exec(script)
	if r := d.check(lines); len(r.Errors) > 0 {
		t.Errorf("after the script: %+v", r.Errors)
	}
}

// On a managed service, the tables' owner is often the administrator, who is no superuser.
func TestScriptWarnsOfAPowerfulOwner(t *testing.T) {
	for options, warns := range map[string]bool{"": false, "CREATEROLE": true, "IN ROLE postgres": true} {
		d := newDatabase(t, "CREATE ROLE @_owner "+options+"; CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t OWNER TO @_owner")
		if script := scriptOf(d.check(`tables = ["public.t"]`), true); strings.Contains(script, "CAUTION") != warns {
			t.Errorf("for an owner with %q:\n%s", options, script)
		}
	}
}

func TestScriptGrantsTheFunctionsThatABackfillCalls(t *testing.T) {
	d := newDatabase(t, "REVOKE ALL ON FUNCTION pg_table_size FROM PUBLIC")
	if script := scriptOf(d.check(`tables = ["public.*"]`), false); !strings.Contains(script, "GRANT EXECUTE ON FUNCTION pg_table_size") {
		t.Errorf("got:\n%s", script)
	}
}
