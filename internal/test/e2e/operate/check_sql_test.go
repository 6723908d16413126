package operate

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// hostile would end a name, a string, a DO block or a comment, or be a command to psql, if it were not escaped.
const hostile = "\"; x'$$\n\\! :a é\x1b--"

// useBareRole makes the connector log in as a new role that has no rights, and returns its name as SQL.
func useBareRole(e *harness.Env, suffix, attributes string) string {
	e.T.Helper()
	role := pgx.Identifier{e.Name + suffix}.Sanitize()
	e.Admin(fmt.Sprintf("CREATE ROLE %s LOGIN %s PASSWORD '%s'", role, attributes, harness.SecretMark))
	address, err := url.Parse(e.DB.URL)
	e.Must(err)
	address.User = url.UserPassword(e.Name+suffix, harness.SecretMark)
	e.Config.URL = address.String()
	return role
}

// psql runs a script as its heading says.
func psql(e *harness.Env, url, script string) (output string, err error) {
	cmd := e.Postgres.Command("psql", "-X", "-v", "ON_ERROR_STOP=1", "-f", "-", url)
	cmd.Stdin = strings.NewReader(script)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// runScript runs what check --sql prints as the superuser, and returns it.
func runScript(e *harness.Env, status int, flags ...string) string {
	e.T.Helper()
	script := e.Run(status, append([]string{"check", "--sql"}, flags...)...).Stdout()
	if strings.ContainsAny(script, "\x1b\r") || strings.Contains(script, harness.SecretMark) {
		e.T.Errorf("the script is not safe to show:\n%q", script)
	}
	if out, err := psql(e, e.DB.AdminURL, script); err != nil {
		e.T.Fatalf("%v: %s\n%s", err, out, script)
	}
	return script
}

// everyProblem makes tables with each problem that SQL can fix. It returns an update of each.
func everyProblem(e *harness.Env) (updates string) {
	e.T.Helper()
	odd, owner := pgx.Identifier{hostile}.Sanitize(), pgx.Identifier{e.Name + " owner" + hostile}.Sanitize()
	e.Exec(harness.OneItem + `; CREATE TABLE "No Key" (n int); CREATE UNLOGGED TABLE fleeting (n int);
		CREATE TABLE deferred (n int PRIMARY KEY DEFERRABLE); CREATE TABLE users (n int PRIMARY KEY, ssn text);
		CREATE TABLE parts (n int) PARTITION BY LIST (n); CREATE TABLE parts_1 PARTITION OF parts DEFAULT;
		CREATE TABLE parent (n int PRIMARY KEY); CREATE TABLE heir () INHERITS (parent);
		CREATE SCHEMA other; CREATE TABLE other.hidden (n int PRIMARY KEY); INSERT INTO other.hidden VALUES (1);
		ALTER TABLE other.hidden ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`)
	e.Admin(fmt.Sprintf(`CREATE ROLE %s; CREATE SCHEMA %s; CREATE TABLE %[2]s.%[2]s (%[2]s int); ALTER TABLE %[2]s.%[2]s OWNER TO %[1]s;
		REVOKE USAGE ON SCHEMA public FROM PUBLIC; GRANT USAGE ON SCHEMA public TO %[3]s; REVOKE ALL ON FUNCTION pg_blocking_pids FROM PUBLIC`, owner, odd, e.Name))
	e.Admin(`DO $$ DECLARE f regprocedure; BEGIN FOR f IN SELECT oid FROM pg_proc WHERE proname = 'pg_logical_emit_message' LOOP
		EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', f); END LOOP; END $$`)
	e.Config.Tables = []string{"*.*"}
	e.Config.Connector = "exclude_tables = [\"public.heir\"]\ntable \"public.users\" { exclude_columns = [\"ssn\"] }"
	for _, table := range []string{`"No Key"`, "fleeting", "deferred", "parts", "heir"} {
		updates += "INSERT INTO " + table + " VALUES (1); UPDATE " + table + " SET n = 2;"
	}
	return updates + fmt.Sprintf("UPDATE %s.%[1]s SET %[1]s = 2", odd)
}

func TestCheckPassesAfterItsScript(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct {
		postgres string
		flags    []string
	}{
		"the script publishes": {},
		"read-only":            {postgres: "read_only = true"},
		"pgsource publishes":   {flags: []string{"--manage-publication"}},
	} {
		t.Run(name, func(t *testing.T) {
			harness.LongUnless(t, name, "the script publishes")
			t.Parallel()
			e := harness.New(t)
			updates := everyProblem(e)
			role := useBareRole(e, hostile, "NOINHERIT")
			e.Config.Postgres = way.postgres
			before := e.RunCheck(1)

			script := e.Run(0, append([]string{"check", "--sql"}, way.flags...)...).Stdout()
			if out, err := psql(e, e.Postgres.URL("postgres"), script); err == nil || !strings.Contains(out, "another database") {
				t.Errorf("in the wrong database: %v: %s", err, out)
			}
			runScript(e, 0, way.flags...)
			if after := e.RunCheck(0); len(after.Tables) != len(before.Tables) || len(after.Tables) != 9 {
				t.Errorf("the tables were %v, and are %v", before.Tables, after.Tables)
			}
			harness.Says(t, e.Run(0, "check", "--sql").Stdout(), "There is no SQL to run")
			e.Drain()
			e.Admin(updates)
			e.Drain()
			e.Converged("items", "other.hidden", "fleeting", "parts")

			manages := way.flags != nil
			if harness.Query[bool](e, `SELECT has_column_privilege($1::regrole, 'users', 'ssn', 'SELECT') OR has_table_privilege($1::regrole, 'items', 'UPDATE')
				OR has_database_privilege($1::regrole, current_database(), 'CREATE')`, role) != manages {
				t.Errorf("the role has the wrong rights after:\n%s", script)
			}

			// A table that comes later.
			e.Exec(`CREATE TABLE later (n int PRIMARY KEY); INSERT INTO later VALUES (1)`)
			if !manages {
				harness.Says(t, e.Run(0, "check").Stdout(), "lacks tables that match `tables`, so they are not replicated: public.later\n")
				harness.Says(t, e.Run(2, "check", "--sql", "--manage-publication").Log(), "cannot be used, because")
				e.Config.Tables = append(e.Config.Tables, "public.later")
				runScript(e, 0)
			}
			e.Drain()
			e.Converged("later")
		})
	}
}

func TestScriptPublishesOnlyTheInsertsOfOutboxes(t *testing.T) {
	t.Parallel()
	for name, postgres := range map[string]string{"the script publishes": "", "read-only": "read_only = true"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(harness.OneItem)
			useBareRole(e, "bare", "")
			e.Config.Postgres = postgres
			for i, box := range []string{"first", "later"} {
				e.Exec(harness.OnTable(box, `CREATE TABLE @ (payload text)`))
				e.Config.Tables = append(e.Config.Tables, "public."+box)
				e.Config.Connector += fmt.Sprintf("outbox \"public.%s\" {\ntopic = %q\npayload = \"payload\"\n}\n", box, e.Topic("events"))
				if script := runScript(e, 0); strings.Contains(script, "REPLICA IDENTITY") {
					t.Errorf("the script changes an outbox:\n%s", script)
				}
				e.RunCheck(0)
				e.Drain()
				e.Exec(harness.OnTable(box, `INSERT INTO @ VALUES ('event'); UPDATE @ SET payload = ''; DELETE FROM @; UPDATE items SET note = '@'`))
				e.Drain()
				if events := len(e.Read(e.Topic("events"))); events != i+1 {
					t.Errorf("%d events were sent, want %d", events, i+1)
				}
			}
			e.Converged("items")
			e.Run(0, "teardown", "--yes")
		})
	}
}

func TestScriptCorrectsAPublicationWithoutBreakingUpdates(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem + `; CREATE TABLE theirs (n int); CREATE TABLE ours (n int); CREATE PUBLICATION "Mine" FOR TABLE items, theirs WITH (publish = 'insert')`)
	e.Config.Postgres, e.Config.Tables = `publication = "Mine"`, []string{"public.items", "public.ours", `public."no` + "\n" + `SELECT 1/0;"`}
	harness.Says(t, runScript(e, 1), "does not fix", "table_missing")
	e.Config.Tables = e.Config.Tables[:2]
	e.RunCheck(0)
	e.Exec(`UPDATE theirs SET n = 1; UPDATE ours SET n = 1`)
}

func TestScriptLeavesOurPublicationOurs(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE keyless (n int)`)
	if script := runScript(e, 0); strings.Contains(script, "PUBLICATION") {
		t.Errorf("the role could have created the publication:\n%s", script)
	}
	e.Drain()
	e.Admin(`CREATE TABLE foreign_owned (n int PRIMARY KEY); INSERT INTO foreign_owned VALUES (1); ALTER PUBLICATION ` + e.Slot() + ` OWNER TO postgres`)
	harness.Says(t, e.Run(0, "check", "--sql", "--manage-publication").Stdout(), "as powerful as a superuser")
	runScript(e, 0)
	e.RunCheck(0)
	e.Drain()
	e.Converged("foreign_owned")
}

func TestScriptCoversFiltersAndKeys(t *testing.T) {
	t.Parallel()
	e := harness.NewFiltering(t)
	e.Exec(`CREATE TABLE orders (id int PRIMARY KEY, at timestamptz, note text); INSERT INTO orders VALUES (1, '2020-01-01 03:00Z');
		CREATE TABLE keyed (id int PRIMARY KEY, tenant int); ALTER DATABASE ` + e.Name + ` SET TimeZone = 'America/Denver'`)
	useBareRole(e, "_bare", "")
	// The second script has to change the filter that the first has set.
	for _, year := range []string{"2030", "2020"} {
		e.Config.Connector = `table "public.keyed" { key = ["tenant", "id"] }
			table "public.orders" {
				where           = "at >= '` + year + `-01-01'"
				exclude_columns = ["at"]
			}`
		e.RunCheck(1)
		runScript(e, 0)
		e.RunCheck(0)
	}
	e.Drain()
	harness.Says(t, e.Run(0, "verify").Stdout(), "public.orders")
	if !harness.Query[bool](e, `SELECT pg_get_expr(prqual, prrelid) LIKE '%2019-12-31 17:00:00-07%' FROM pg_publication_rel WHERE prqual IS NOT NULL`) {
		t.Error("the filter's time is not in UTC")
	}
	e.Exec(`UPDATE orders SET note = 'still allowed'`)
}

func TestCheckGroupsFindingsByCause(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	const tables = 56
	e.Exec(fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP EXECUTE format('CREATE TABLE t%%s (id int PRIMARY KEY)', i); END LOOP; END $$`, tables))
	useBareRole(e, "_bare", "")
	text := e.Run(1, "check").Stdout()
	t.Logf("%d lines:\n%s", strings.Count(text, "\n"), text)
	harness.Says(t, text, "not ready, 4 errors", "the same for 55 more tables: public.t2, ", "fixes 4 of these errors")
	if n := len(e.RunCheck(1).Errors); n != 2*tables+2 {
		t.Errorf("the JSON has %d errors, not one for each table and problem", n)
	}
}
