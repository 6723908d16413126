package records

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// outboxBlock sends each row's payload to the topic .events, with more attributes.
func outboxBlock(e *harness.Env, label, more string) string {
	return fmt.Sprintf("outbox %q {\ntopic = %q\npayload = \"payload\"\n%s\n}\n", label, e.Name+".events", more)
}

func expectEvents(e *harness.Env, want string) {
	e.T.Helper()
	if got := strings.ReplaceAll(eventsOf(e, e.Name+".events"), "(null)=", ""); got != want {
		e.T.Errorf("the events are %q, and should be %q", got, want)
	}
}

func expectNoneMissing(e *harness.Env) {
	e.T.Helper()
	if report := e.Run(0, "status").Stdout(); strings.Contains(report, "events missing") {
		e.T.Errorf("status says:\n%s", report)
	}
}

func TestEventsThatAreLeftOutAreKeptWhole(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE outbox (id int PRIMARY KEY, payload text, email text, secret text);
		CREATE TABLE log (id int PRIMARY KEY, body text)`)
	e.Config.Connector = outboxBlock(e, "public.outbox", "") + harness.SmallTopics + `
		on_error = "isolate"
		messages { prefixes = ["audit"] }
		table "public.log" { operations = ["insert", "update"] }
		table "public.outbox" {
			mask            = { email = 3 }
			exclude_columns = ["secret"]
		}`
	e.Drain()
	large := strings.Repeat("x", 2_000_000)
	e.Exec(`INSERT INTO outbox VALUES (1, repeat('x', 2000000), 'ada@example.com', 'hushed'), (2, 'small', NULL, NULL);
		INSERT INTO log VALUES (1, repeat('x', 2000000));
		SELECT pg_logical_emit_message(true, 'audit', repeat('x', 2000000))`)
	e.Run(1, "run", "--drain")
	var kept []string
	for _, r := range e.Read(e.Name + ".undelivered") {
		var whole struct {
			Table   string
			After   json.RawMessage
			Content []byte
		}
		e.Must(json.Unmarshal(r.Value, &whole))
		kept = append(kept, strings.ReplaceAll(whole.Table+" "+string(whole.After)+string(whole.Content), large, "LARGE"))
	}
	want := `public.outbox {"id":"1","payload":"LARGE","email":"ada"}; public.log {"id":"1","body":"LARGE"}; messages LARGE`
	if got := strings.Join(kept, "; "); got != want {
		t.Errorf("the topic of undelivered events has %.500s", got)
	}

	// An event that fits neither topic halts the connector, and so does trouble with its table.
	e.AlterTopic(e.Name+".undelivered", "max.message.bytes=1000000")
	e.Exec(`INSERT INTO outbox VALUES (3, repeat('x', 2000000))`)
	e.DrainHalts("record_too_large", ".undelivered")
	e.AlterTopic(e.Name+".undelivered", "max.message.bytes=3000000")
	e.Exec(`ALTER TABLE outbox RENAME payload TO body; INSERT INTO outbox VALUES (4, 'renamed')`)
	e.DrainHalts("table_unsupported", `"payload"`)
	e.Exec(`ALTER TABLE outbox RENAME body TO payload`)
	e.Run(1, "run", "--drain")
	expectEvents(e, "small, renamed")
	if n := len(e.Read(e.Name + ".undelivered")); n != 4 {
		t.Errorf("%d events are kept, and 4 should be", n)
	}
}

func TestOutboxIsFollowedThroughRenamesAndNewColumns(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE outbox (id serial PRIMARY KEY, a int, b int, secret text, c text, payload text)`)
	hide := func(label string) string { return fmt.Sprintf(`table %q { exclude_columns = ["secret"] }`, label) }
	e.Config.Connector = outboxBlock(e, "public.outbox", "") + hide("public.outbox")
	e.Drain()
	e.Exec(`INSERT INTO outbox (payload) VALUES ('1'); ALTER TABLE outbox RENAME TO box; INSERT INTO box (payload) VALUES ('2')`)
	e.Drain()
	harness.Says(t, e.Run(0, "status").Stdout(), "renamed to public.box")
	e.Exec(`INSERT INTO box (payload) VALUES ('3')`)
	e.Exec(`ALTER TABLE box RENAME TO events; ALTER TABLE events DROP a; INSERT INTO events (payload) VALUES ('4')`)
	e.Exec(`ALTER TABLE events DROP b, ADD trace text; INSERT INTO events (payload, trace) VALUES ('5', 't')`)
	e.Config.Connector = outboxBlock(e, "public.events", `headers = { trace = "trace" }`) + hide("public.events")
	e.Drain()
	expectEvents(e, "1, 2, 3, 4, 5 trace:t")
	expectNoneMissing(e)
}

func TestLabelThatMatchesNoTableLosesNoEvent(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ label, settings, migration, table string }{
		"misspelled":    {"public.outbxo", "", "", "public.outbox"},
		"isolated":      {"public.outbxo", harness.IsolateErrors, "", "public.outbox"},
		"a pattern":     {"*.outbxo", "", "", "public.outbox"},
		"renamed again": {"public.box", "", "ALTER TABLE outbox RENAME TO box; ALTER TABLE box RENAME TO last", "public.last"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(`CREATE TABLE outbox (id serial PRIMARY KEY, payload text); CREATE TABLE items (id int PRIMARY KEY)`)
			e.Config.Connector = outboxBlock(e, "public.outbox", "") + c.settings
			e.Drain()
			e.Exec(`INSERT INTO outbox (payload) VALUES ('1'); DELETE FROM outbox;` + c.migration)

			e.Config.Connector = outboxBlock(e, c.label, "") + c.settings
			advice := "write " + c.table + " in the place of " + c.label
			e.DrainHalts("table_missing", advice)
			harness.Says(t, e.Run(1, "plan").Stdout(), advice)
			harness.Says(t, e.Run(1, "check").Stdout(), advice)
			e.Exec(harness.OnTable(c.table, `INSERT INTO @ (payload) VALUES ('2'); DELETE FROM @`))

			e.Config.Connector = outboxBlock(e, c.table, "") + c.settings
			e.Drain()
			expectEvents(e, "1, 2")
			expectNoneMissing(e)

			// The operator can still end its events on purpose.
			e.Config.Connector = outboxBlock(e, "*.later", "") + fmt.Sprintf("exclude_tables = [%q]", c.table)
			e.Drain()
		})
	}
}

func TestOutboxThatAppearsLaterIsBackfilled(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	create := func(table string) {
		schema, _, _ := strings.Cut(table, ".")
		e.Exec(fmt.Sprintf(`CREATE SCHEMA %s; CREATE TABLE %[2]s (id int PRIMARY KEY, payload text); INSERT INTO %[2]s VALUES (1, '%[2]s')`, schema, table))
	}
	create("first.box")
	e.Config.Connector = outboxBlock(e, "*.box", "") + outboxBlock(e, "*.never", "backfill = false")
	e.Drain()
	create("second.box")
	create("third.never")
	e.Drain()
	expectEvents(e, "second.box")
	expectNoneMissing(e)
}

func TestTeardownKeepsUndeliveredEvents(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE outbox (id int PRIMARY KEY, payload text); CREATE TABLE items (id int PRIMARY KEY)`)
	e.Config.Connector = outboxBlock(e, "public.outbox", "") + `messages { prefixes = ["audit"] }`
	e.Drain()
	e.Exec(`INSERT INTO outbox VALUES (1, 'first')`)
	harness.Says(t, e.Run(1, "teardown", "--yes").Log(), "an event of public.outbox", "--discard-events")
	e.Drain()
	expectEvents(e, "first")
	e.Exec(`DELETE FROM outbox; INSERT INTO items VALUES (1); SELECT pg_logical_emit_message(true, 'other', 'x')`)
	if plan := e.Run(0, "teardown").Stdout(); strings.Contains(plan, "--discard-events") {
		t.Errorf("with every event delivered, teardown says:\n%s", plan)
	}
	e.Exec(`SELECT pg_logical_emit_message(true, 'audit', 'x')`)
	harness.Says(t, e.Run(0, "teardown").Stdout(), `a logical message with prefix "audit"`)
	harness.Says(t, e.Run(0, "teardown", "--yes", "--discard-events").Stdout(), "removed", e.Slot())
}
