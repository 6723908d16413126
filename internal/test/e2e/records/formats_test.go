package records

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/samples"
)

func TestEveryTypeEqualsToJSONBOnBothPaths(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	cases := harness.Without(samples.Cases(e.Postgres.Major), "hstore") // to_jsonb uses its cast, and we its text
	rows := samples.Rows(cases, 0)
	e.Exec(samples.Setup + "CREATE TABLE wide (id int PRIMARY KEY, " + samples.Columns(cases, "") + "); INSERT INTO wide " + harness.SQLValues(rows))
	for _, setting := range []string{
		"TimeZone = 'Asia/Kathmandu'", "DateStyle = 'SQL, DMY'", "IntervalStyle = iso_8601", "extra_float_digits = -5", "bytea_output = escape",
	} {
		e.Admin(fmt.Sprintf("ALTER ROLE %s SET %s", e.Name, setting))
	}
	e.Drain()
	e.Admin("INSERT INTO wide " + harness.SQLValues(samples.Rows(cases, len(rows))))
	e.Drain()
	e.Converged("wide")

	byID := map[int]string{}
	for _, r := range e.Read(e.Topic("wide")) {
		var key struct{ ID int }
		var value struct{ After json.RawMessage }
		e.Must(json.Unmarshal(r.Key, &key))
		e.Must(json.Unmarshal(r.Value, &value))
		_, byID[key.ID], _ = strings.Cut(string(value.After), ",")
	}
	for id := range rows {
		if read, streamed := byID[id], byID[id+len(rows)]; read == "" || read != streamed {
			t.Errorf("row %d has other bytes on each path:\n%s\n%s", id, read, streamed)
		}
	}
}

func TestFlatEnvelope(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = "topics { partitions = 1 }\n" + `records { envelope = "flat" }`
	e.Exec("CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'a')")
	e.Drain()
	e.Exec("UPDATE items SET name = 'b'; UPDATE items SET id = 2; TRUNCATE items; INSERT INTO items VALUES (3, NULL); DELETE FROM items")
	e.Drain()
	var got []string
	for _, r := range e.Read(e.Topic("items")) {
		headers := map[string]string{}
		for _, h := range r.Headers {
			headers[h.Key] = string(h.Value)
		}
		if headers["pgsource.commit_lsn"] == "" {
			t.Errorf("a record has no position: %v", headers)
		}
		got = append(got, fmt.Sprintf("%s %s %s %t", headers["pgsource.op"], r.Key, r.Value, r.Value == nil))
	}
	want := []string{
		`r {"id":1} {"id":1,"name":"a"} false`, `u {"id":1} {"id":1,"name":"b"} false`, `d {"id":1}  true`, `c {"id":2} {"id":2,"name":"b"} false`,
		`c {"id":3} {"id":3,"name":null} false`, `d {"id":3}  true`, `d {"id":2}  true`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestAvroThroughSchemaChangesAndRegistryTrouble(t *testing.T) {
	t.Parallel()
	registry := srfake.New()
	defer registry.Close()
	var status, refusals atomic.Int64
	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		code := int(status.Load())
		if code != 0 {
			refusals.Add(1)
			http.Error(w, "not now", code)
		}
		return code != 0
	})
	e := harness.New(t)
	e.Config.Connector = fmt.Sprintf("topics { partitions = 1 }\nrecords {\nformat = \"avro\"\nschema_registry { url = %q }\n}", registry.URL())
	expect := func(want ...string) {
		t.Helper()
		if got := e.AvroRows(registry.URL(), "items"); !slices.Equal(got, want) {
			t.Fatalf("the topic folds to %s, want %s", got, want)
		}
	}

	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, "odd name" text); INSERT INTO items VALUES (1, 'a'), (2, 'b')`)
	e.Drain()
	expect(`{"id":{"int":1},"odd_name":{"string":"a"}}`, `{"id":{"int":2},"odd_name":{"string":"b"}}`)

	// The update replaces the first row only if its key has the same bytes.
	status.Store(http.StatusServiceUnavailable)
	e.Exec("ALTER TABLE items ADD day date; UPDATE items SET day = '2024-03-05' WHERE id = 1; DELETE FROM items WHERE id = 2")
	p := e.Start("--drain")
	e.Await("a second try", func() bool { return refusals.Load() >= 2 })
	status.Store(0)
	p.Exits(0)
	expect(`{"day":{"int.date":"2024-03-05T00:00:00Z"},"id":{"int":1},"odd_name":{"string":"a"}}`)

	e.Exec(`ALTER TABLE items DROP "odd name"; UPDATE items SET day = NULL`)
	status.Store(http.StatusConflict)
	e.DrainHalts("schema_rejected", e.Topic("items"))
	status.Store(0)
	e.Drain()
	expect(`{"day":null,"id":{"int":1}}`)

	// A wider key has other bytes, so the old ones must not stay behind.
	e.Exec("ALTER TABLE items ALTER id TYPE bigint; UPDATE items SET day = NULL")
	e.Drain()
	expect(`{"day":null,"id":{"long":1}}`)
}

// The id of a key's schema is part of the key, and a default is part of a Connect schema.
func TestKeysThatChangeTheirBytesAreCopiedAgain(t *testing.T) {
	t.Parallel()
	first, second := srfake.New(), srfake.New()
	t.Cleanup(first.Close)
	t.Cleanup(second.Close)
	second.SeedSchema("another", 1, 50, sr.Schema{Schema: `"string"`})
	avro := func(registry *srfake.Registry) string {
		return fmt.Sprintf("format = \"avro\"\nschema_registry { url = %q }", registry.URL())
	}
	const schemas = "profile = \"debezium\"\nschemas = true"
	for name, test := range map[string]struct{ before, after, sql string }{
		"another registry": {avro(first), avro(second), "SELECT"},
		"another default":  {schemas, schemas, "ALTER TABLE items ALTER id SET DEFAULT 5"},
		"another label":    {schemas, schemas, "ALTER TYPE kind ADD VALUE 'b'"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec("CREATE TYPE kind AS ENUM ('a'); CREATE TABLE items (id int, k kind, PRIMARY KEY (id, k)); INSERT INTO items VALUES (1, 'a')")
			e.Config.Connector = "records {\nenvelope = \"flat\"\n" + test.before + "\n}"
			e.Drain()
			old := string(e.Read(e.Topic("items"))[0].Key)
			e.Exec(test.sql)
			e.Config.Connector = "records {\nenvelope = \"flat\"\n" + test.after + "\n}"
			e.Drain()
			if live := e.LiveKeys(e.Topic("items")); len(live) != 1 || live[0] == old {
				t.Errorf("the live keys are %q, after %q", live, old)
			}
		})
	}
}

func TestValueThatAFormatCannotHoldHaltsUntilItCan(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = `records { profile = "debezium" }`
	e.Exec("CREATE TABLE items (id int PRIMARY KEY, price numeric)")
	e.Drain()
	e.Exec("INSERT INTO items VALUES (1, 1)")
	e.Exec("INSERT INTO items VALUES (2, 'NaN')")
	e.DrainHalts("value_unsupported", "price", "decimal = ")
	if n := len(e.Read(e.Topic("items"))); n != 1 {
		t.Errorf("%d records came before the halt, want 1", n)
	}
	e.Config.Connector = "records {\nprofile = \"debezium\"\ndecimal = \"string\"\n}"
	e.Drain()
	var all strings.Builder
	for _, r := range e.Read(e.Topic("items")) {
		all.Write(r.Value)
	}
	for _, row := range []string{`{"id":1,"price":"1"}`, `{"id":2,"price":"NAN"}`} {
		if !strings.Contains(all.String(), row) {
			t.Errorf("no record has %s", row)
		}
	}
}
