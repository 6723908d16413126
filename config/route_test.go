package config

import (
	"strings"
	"testing"
)

func withBlocks(blocks string) string {
	return strings.Replace(minimal, `tables = ["public.café"]`, "tables = [\"*.*\"]\n"+strings.ReplaceAll(blocks, ";", "\n"), 1)
}

func TestWhichTopicsAreShared(t *testing.T) {
	for blocks, want := range map[string]bool{
		`table "a.t" { topic = "x" }`:                                          false,
		`table "a.t" { topic = "x" }; table "b.t" { topic = "x" }`:             true,
		`table "a.t" { topic = "{table}" }; table "b.t" { topic = "t" }`:       true,
		`table "a.t" { topic = "{table}" }; table "a.u" { topic = "{table}" }`: false,
		`table "a.t" {; topic = "x"; shared = true; }`:                         true,
		`table "*.t" { topic = "x" }`:                                          true,
		`table "*.t" { topic = "x.{schema}" }`:                                 false,
		`table "*.*" { topic = "{table}" }`:                                    true,
		`table "a.*" { topic = "{table}" }`:                                    false,
		`table "*.*" {; topic = "{table}"; shared = false; }`:                  false,
	} {
		if got := mustLoad(t, withBlocks(blocks)).Connectors[0].Table(TableName{"a", "t"}).Shared; got != want {
			t.Errorf("%s: shared is %t", blocks, got)
		}
	}
}

func TestMistakesInRoutesAndEvents(t *testing.T) {
	const outbox = `outbox "a.t" {; topic = "e.{kind}"; payload = "p"; };`
	for blocks, want := range map[string]string{
		`table "a.t" { topic = "x y" }`:                                                 "ASCII letters",
		`table "a.t" { topic = "{table" }`:                                              "ASCII letters",
		`table "a.t" { topic = "pgsource-offsets" }`:                                    "is the offsets topic",
		`table "a.t" { shared = true }`:                                                 "set topic",
		`table "a.t" {; topic = "x"; table_field = "f"; }`:                              "add shared = true",
		`table "a.t" { topic = "x" }; table "b.t" {; topic = "x"; shared = false; }`:    "remove shared = false",
		`table "a.t" { topic = "x" }; table "b.t" {; topic = "x"; table_field = "f"; }`: "same table_field",
		`table "a.t" { key = ["a", "a"] }`:                                              "each once",
		`table "a.t" { operations = ["upsert"] }`:                                       `"insert"`,
		`table "a.t" { where = " " }`:                                                   "SQL condition",
		`table "a.t" { rename = { a = "x", b = "x" } }`:                                 "different names",
		`outbox "a.t" { topic = "e" }`:                                                  "Missing payload",
		outbox + outbox:                                                                 "Duplicate outbox",
		outbox + `table "a.*" { key = ["id"] }`:                                         "another value for key",
		outbox + `exclude_tables = ["a.*"]`:                                             "Excluded outbox",
		outbox + `table "a.*" { where = "id > 1" }`:                                     "another value for where",
		`outbox "a.t" {; topic = "pgsource-offsets"; payload = "p"; }`:                  "is the offsets topic",
		`messages { prefixes = ["pgsource"] }`:                                          "choose another",
		`topics { prefix = "x" }; records { transactions = true }; table "a.t" { topic = "x.transaction" }`: "Duplicate topic",
		`messages { prefixes = [] }`: "at least one prefix",
	} {
		if _, err := load(t, withBlocks(blocks)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", blocks, err, want)
		}
	}
}

func TestOutboxSelectsItsTable(t *testing.T) {
	name := TableName{"a", "t"}
	text := strings.Replace(minimal, `tables = ["public.café"]`, "outbox \"a.t\" {\n topic = \"e\"\n payload = \"p\"\n}", 1)
	c := mustLoad(t, text).Connectors[0]
	equal(t, c.Named(), []TableName{name})
	equal(t, c.Table(name).Outbox, &Outbox{Topic: "e", Payload: "p", BackfillLater: true})
	equal(t, c.Backfills(name), false)
}
