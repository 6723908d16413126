package discover

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/postgres"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/testenv"
	"github.com/pgsource/pgsource/wal"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig is a database, and a connector that polls it.
type rig struct {
	t           *testing.T
	major       int
	file        *config.Connector
	past        *tables.Past
	admin, conn *pgx.Conn
}

// newRig takes the inside of a connector block. Unless that sets `tables`, it selects all.
func newRig(t *testing.T, hcl string) *rig {
	server := testenv.SharedPostgres(t)
	db := server.NewDatabase(t)
	if !strings.HasPrefix(hcl, "tables") {
		hcl = "tables = [\"*.*\"]\n" + hcl
	}
	path := filepath.Join(t.TempDir(), "pgsource.hcl")
	text := fmt.Sprintf("kafka { brokers = [\"localhost:9092\"] }\nconnector \"c\" {\npostgres { url = %q }\n%s\n}", db.AdminURL, hcl)
	r := &rig{t: t, major: server.Major}
	r.must(os.WriteFile(path, []byte(text), 0o600))
	file, err := config.Load(path)
	r.must(err)
	r.file = file.Connectors[0]
	r.past = tables.NewPast(r.file, nil)
	r.admin, err = pgx.Connect(t.Context(), db.AdminURL)
	r.must(err)
	t.Cleanup(func() { postgres.Close(r.admin) })
	r.reconnect()
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) reconnect() {
	conn, err := postgres.Connect(r.t.Context(), r.file)
	r.must(err)
	r.t.Cleanup(func() { postgres.Close(conn) })
	r.conn = conn
}

func (r *rig) exec(sql string) {
	r.t.Helper()
	_, err := r.admin.Exec(r.t.Context(), sql)
	r.must(err)
}

func (r *rig) publish() {
	r.t.Helper()
	r.must(wal.CreatePublication(r.t.Context(), r.conn, r.file, r.major >= 18))
}

func (r *rig) poll() *catalog.Catalog {
	r.t.Helper()
	found, err := Sync(r.t.Context(), r.conn, r.file, "offsets", r.past, false)
	r.must(err)
	return found
}

// verdicts has "sent", or the table's problem, for each table of a poll.
func (r *rig) verdicts() map[string]string {
	r.t.Helper()
	verdicts := map[string]string{}
	for _, def := range r.poll().Tables {
		name := strings.TrimPrefix(def.Name.String(), "public.")
		verdicts[name] = "sent"
		plan := tables.NewPlan(r.file, def, offsets.Table{})
		if problem := cmp.Or(def.Problem, tables.Exclusions{}.Problem(r.file, plan, offsets.Table{})); problem != nil {
			verdicts[name] = problem.Detail
		}
	}
	return verdicts
}

const (
	users     = `CREATE TABLE users (id int PRIMARY KEY, ssn text);`
	orders    = `CREATE TABLE orders (id int PRIMARY KEY, total int);`
	copyUsers = `CREATE TABLE copy (LIKE users INCLUDING ALL);`
	parted    = `CREATE TABLE log (id int PRIMARY KEY, total int) PARTITION BY RANGE (id);
		CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (0) TO (10);
		CREATE TABLE log_2 PARTITION OF log FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
		CREATE TABLE log_2a PARTITION OF log_2 FOR VALUES WITH (MODULUS 1, REMAINDER 0);`
	generated = `CREATE TABLE users (id int PRIMARY KEY, ssn text,
		last4 text GENERATED ALWAYS AS (right(ssn, 4)) STORED, next int GENERATED ALWAYS AS (id + 1) STORED);`

	hideSSN      = "table \"public.users\" { exclude_columns = [\"ssn\"] }\n"
	filterOrders = "table \"public.orders\" { where = \"id > 5\" }\n"
	skipOrders   = "exclude_tables = [\"public.orders\"]\n"
)

// tableList has a part of each table's verdict. Any other table must be passed over.
type tableList map[string]string

func TestWhichTablesAreSent(t *testing.T) {
	for name, c := range map[string]struct {
		// first is there at the first poll, and then comes before the second.
		hcl, first, then string
		want             tableList
		since            int
	}{
		"a correct file": {
			hcl:   hideSSN + `exclude_tables = ["public.tmp_*", "public.day_1", "public.part_a"]`,
			first: users + copyUsers + `CREATE TABLE day_2 (id int PRIMARY KEY); CREATE TABLE part_b (id int PRIMARY KEY)`,
			want:  tableList{"users": "sent", "copy": "sent", "day_2": "sent", "part_b": "sent"},
		},
		"a misspelled label": {
			hcl: `table "public.user" { exclude_columns = ["ssn"] }`, first: users + orders,
			want: tableList{"users": "public.user matches no table", "orders": "sent"},
		},
		"a wrong label": {
			hcl: `table "public.people" { exclude_columns = ["ssn"] }`, first: users + orders,
			want: tableList{"users": "public.people matches no table", "orders": "sent"},
		},
		"a misspelled wildcard": {
			hcl: `table "*.usres" { columns = ["id"] }`, first: users + orders,
			want: tableList{"users": "*.usres matches no table", "orders": "sent"},
		},
		"a misspelled filter": {
			hcl: `table "pubic.orders" { where = "id > 5" }`, first: users + orders,
			want: tableList{"users": "sent", "orders": "pubic.orders matches no table"},
		},
		"an exclusion in another case": {
			hcl: `exclude_tables = ["public.Users", "public.Ord*"]`, first: users + orders,
			want: tableList{"users": "may mean public.users", "orders": "may mean public.orders"},
		},

		"an excluded table is renamed": {
			hcl: skipOrders, first: users + orders, then: `ALTER TABLE orders RENAME TO sales`,
			want: tableList{"users": "sent", "sales": "public.orders, which is in exclude_tables"},
		},
		"to a name with a block": {
			hcl: skipOrders + `table "public.sales" {}`, first: orders, then: `ALTER TABLE orders RENAME TO sales`,
			want: tableList{"sales": "sent"},
		},
		"an excluded table loses a partition": {
			hcl: `exclude_tables = ["public.log"]`, first: parted, then: `ALTER TABLE log DETACH PARTITION log_1`,
			want: tableList{"log_1": "public.log, which is in exclude_tables"},
		},
		"an excluded table is attached": {
			hcl: skipOrders, first: parted + orders, then: `ALTER TABLE orders RENAME TO rest; ALTER TABLE log ATTACH PARTITION rest DEFAULT`,
			want: tableList{"log": "public.orders, which is in exclude_tables"},
		},
		"a filtered table is renamed": {
			hcl: filterOrders, first: orders, then: `ALTER TABLE orders RENAME TO sales`, since: 15,
			want: tableList{"sales": "public.orders, which has a `where`"},
		},
		"a filtered table is attached": {
			hcl: filterOrders, first: parted + orders, then: `ALTER TABLE log ATTACH PARTITION orders DEFAULT`, since: 15,
			want: tableList{"log": "public.orders, which has a `where`"},
		},
		"an excluded partition": {
			hcl: `exclude_tables = ["public.log_2"]`, first: parted, want: tableList{"log": "that is a partition of public.log"},
		},
		"a wildcard for all partitions": {hcl: `exclude_tables = ["public.log_*"]`, first: parted, want: tableList{"log": "sent"}},

		"a copy": {
			hcl: hideSSN, first: users, then: copyUsers + orders,
			want: tableList{"users": "sent", "orders": "sent", "copy": `a copy of column "ssn" of public.users`},
		},
		"a copy of a dropped table": {
			hcl: hideSSN, first: users, then: copyUsers + `DROP TABLE users`, want: tableList{"copy": "a copy of column"},
		},
		"a copy in the place of another table": {
			hcl: hideSSN, first: users + orders, then: copyUsers + `DROP TABLE orders; ALTER TABLE copy RENAME TO orders`,
			want: tableList{"users": "sent", "orders": "a copy of column"},
		},
		"a copy with a block": {
			hcl: hideSSN + `table "public.copy" {}`, first: users, then: copyUsers, want: tableList{"users": "sent", "copy": "sent"},
		},
		"a table that had the column is recreated": {
			hcl: hideSSN, first: users + copyUsers, then: `DROP TABLE copy; CREATE TABLE copy (ssn text, id int PRIMARY KEY)`,
			want: tableList{"users": "sent", "copy": "sent"},
		},
		"heirs": {
			hcl: hideSSN, first: users + `CREATE TABLE staff (PRIMARY KEY (id)) INHERITS (users); CREATE TABLE cooks (PRIMARY KEY (id)) INHERITS (staff)`,
			want: tableList{"users": "sent", "staff": `inherits column "ssn"`, "cooks": `inherits column "ssn"`},
		},
		"row types": {
			hcl: hideSSN, first: users + orders + `CREATE TYPE pair AS (a users[]);
				CREATE TABLE audit (id int PRIMARY KEY, old pair); CREATE TABLE other (id int PRIMARY KEY, old orders)`,
			want: tableList{"users": "sent", "orders": "sent", "other": "sent", "audit": `"old" of public.audit is made from column "ssn"`},
		},
		"a generated column": {hcl: hideSSN, first: generated, since: 18, want: tableList{"users": `"last4" of public.users is made from`}},
		"that is excluded": {
			hcl: `table "public.users" { exclude_columns = ["ssn", "last4"] }`, first: generated, want: tableList{"users": "sent"},
		},
		"that is listed": {
			hcl: `table "public.users" { columns = ["id", "last4"] }`, first: generated, since: 18, want: tableList{"users": "sent"},
		},

		"tables of extensions": {
			first: users + orders + `ALTER EXTENSION plpgsql ADD TABLE orders; CREATE SCHEMA repack; CREATE TABLE repack.log_16400 (id int)`,
			want:  tableList{"users": "sent"},
		},
		"one that is named": {
			hcl: `tables = ["public.orders"]`, first: orders + `ALTER EXTENSION plpgsql ADD TABLE orders`, want: tableList{"orders": "sent"},
		},
		"detached partitions": {
			first: parted, then: `ALTER TABLE log DETACH PARTITION log_1; ALTER TABLE log DETACH PARTITION log_2; ALTER TABLE log RENAME TO journal`,
			want: tableList{"journal": "sent"},
		},
		"one that was detached before the first run": {
			first: parted + `ALTER TABLE log DETACH PARTITION log_1`, want: tableList{"log": "sent", "log_1": "sent"},
		},

		"a short mask key": {
			hcl: "mask_key = \"a\"\ntable \"public.users\" { mask = { ssn = \"hash\" } }", first: users + orders,
			want: tableList{"users": "fewer than 16 bytes", "orders": "sent"},
		},
		"a key only on partitions": {
			first: `CREATE TABLE log (id int) PARTITION BY RANGE (id); CREATE TABLE log_1 PARTITION OF log (PRIMARY KEY (id)) DEFAULT`,
			want:  tableList{"log": "only partitions such as public.log_1 have one"},
		},
		"a temporal key": {
			first: `CREATE TABLE rooms (id int4range, during daterange, PRIMARY KEY (id, during WITHOUT OVERLAPS))`, since: 18,
			want: tableList{"rooms": "WITHOUT OVERLAPS"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.hcl)
			if r.major < c.since {
				t.Skipf("it needs PostgreSQL %d", c.since)
			}
			r.exec(c.first)
			r.publish()
			r.poll()
			r.exec(c.then)
			got := r.verdicts()
			for table, want := range c.want {
				if !strings.Contains(got[table], want) {
					t.Errorf("%s: got %q, want %q", table, got[table], want)
				}
			}
			if len(got) != len(c.want) {
				t.Errorf("the tables are %v", got)
			}
		})
	}
}

func TestFilterOfALockedTableIsLeftForLater(t *testing.T) {
	t.Parallel()
	r := newRig(t, filterOrders)
	if r.major < 15 {
		t.Skip("row filters need PostgreSQL 15")
	}
	r.exec(orders)
	r.publish()
	before := r.poll().Tables[0]
	if !strings.Contains(before.Filter, "id > 5") {
		t.Fatalf("the filter is %q", before.Filter)
	}
	r.exec(`BEGIN; LOCK TABLE orders`)
	if def := r.poll().Tables[0]; def.Filter != before.Filter || def.Shape != before.Shape {
		t.Errorf("a connection that has printed the filter gives %q", def.Filter)
	}
	r.reconnect()
	if def := r.poll().Tables[0]; def.Membership != before.Membership || def.Shape == before.Shape {
		t.Errorf("a new connection has published the table anew, or lets it be read with the filter %q", def.Filter)
	}
	r.exec(`COMMIT`)
	if def := r.poll().Tables[0]; def.Filter != before.Filter || def.Shape != before.Shape {
		t.Errorf("after the lock, the filter is %q", def.Filter)
	}
}

func TestWarningsOfAUsersPublication(t *testing.T) {
	t.Parallel()
	r := newRig(t, "tables = [\"public.*\"]\nexclude_tables = [\"public.unwanted\"]")
	r.exec(users + `CREATE TABLE unwanted () INHERITS (users); CREATE PUBLICATION pgsource_c FOR TABLE ONLY users`)
	if warnings := r.poll().Tables[0].Warnings; warnings != nil {
		t.Errorf("got %v", warnings)
	}
	r.exec(orders + `CREATE SCHEMA other; CREATE TABLE other.staff () INHERITS (users); ALTER TABLE users DROP CONSTRAINT users_pkey`)
	var got []string
	for _, warning := range r.poll().Tables[0].Warnings {
		got = append(got, warning.Detail)
	}
	for _, want := range []string{"not replicated: public.orders", "inherit from it: other.staff", "on public.users are failing"} {
		if !slices.ContainsFunc(got, func(detail string) bool { return strings.Contains(detail, want) }) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
