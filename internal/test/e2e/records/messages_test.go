package records

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// The large transaction takes several Kafka transactions, and pgsource is killed between two.
func TestMessagesAndTransactionRecords(t *testing.T) {
	t.Parallel()
	const rows, every = 60_000, 5000
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE notes (id int PRIMARY KEY); CREATE SCHEMA other; CREATE TABLE other.t (id int)`)
	e.Config.Connector = harness.SmallTopics + `
		on_error = "isolate"
		messages { prefixes = ["audit"] }
		records { transactions = true }`
	e.Drain()

	emit := func(transactional bool, prefix, content string) string {
		return fmt.Sprintf("SELECT pg_logical_emit_message(%t, '%s', %s);", transactional, prefix, content)
	}
	e.Exec("BEGIN;" + emit(true, "audit", "'rolled back'") + emit(false, "audit", "'at once'") + "ROLLBACK")
	e.Exec(emit(true, "auditor", "'not listed'") + "INSERT INTO other.t VALUES (1)")
	e.Exec(emit(true, "audit", "repeat('x', 2000000)") + emit(true, "audit", "'alone'"))
	if *harness.Long {
		e.Exec(emit(true, "other", "repeat('x', 70000000)"))
	}
	large, want := "INSERT INTO notes VALUES (1); UPDATE notes SET id = 2;", []string{"at once", "alone"}
	for from := 0; from < rows; from += every {
		large += fmt.Sprintf("INSERT INTO items SELECT generate_series(%d, %d);", from, from+every-1) + emit(true, "audit", fmt.Sprintf("'%d'", from))
		want = append(want, fmt.Sprint(from))
	}
	e.Exec(large)
	p := e.Start()
	e.AwaitWritten("items", rows/2)
	p.Kill()
	e.Drain()
	e.Converged("items", "notes")

	var got []string
	for _, r := range e.Read(e.Name + ".message") {
		var m struct {
			Op      string
			Message struct{ Content []byte }
		}
		e.Must(json.Unmarshal(r.Value, &m))
		if got = append(got, string(m.Message.Content)); m.Op != "m" || string(r.Key) != `{"prefix":"audit"}` {
			t.Errorf("a message is %s: %s", r.Key, r.Value)
		}
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the messages are %q, and should be %q", got, want)
	}

	got = nil
	for _, r := range e.Read(e.Name + ".transaction") {
		var x struct {
			Status string
			Total  int             `json:"event_count"`
			Counts json.RawMessage `json:"data_collections"`
		}
		e.Must(json.Unmarshal(r.Value, &x))
		got = append(got, fmt.Sprint(x.Status, " ", x.Total, " ", strings.NewReplacer(`"data_collection":`, "", `,"event_count"`, "", `"`, "").Replace(string(x.Counts))))
	}
	want = []string{
		"BEGIN 0 null", "END 1 [{messages:1}]",
		"BEGIN 0 null", fmt.Sprintf("END %d [{public.notes:3},{public.items:%d},{messages:%d}]", 3+rows+rows/every, rows, rows/every),
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the transaction records are %q, and should be %q", got, want)
	}
	if notices := e.Read(e.Name + ".errors"); len(notices) != 1 || !strings.Contains(string(notices[0].Value), `"key":{"prefix":"audit"},"op":"m"`) {
		t.Errorf("%d notices", len(notices))
	}
	if report := e.Run(0, "status").Stdout(); !strings.Contains(report, "1 logical message") {
		t.Errorf("status does not show the message that was left out:\n%s", report)
	}
}
