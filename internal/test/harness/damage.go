package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

// Verdicts runs verify, expects the exit status, and returns a line for each table:
// "public.items different 1 2 3", with the missing, stale and ghost rows.
func (e *Env) Verdicts(status int, args ...string) (lines []string) {
	e.T.Helper()
	var report struct {
		Equal  bool
		Tables []struct {
			Table, Result, Note    string
			Missing, Stale, Ghosts int
		}
	}
	e.Must(json.Unmarshal([]byte(e.Run(status, append([]string{"verify", "--json"}, args...)...).Stdout()), &report))
	if report.Equal != (status == 0) {
		e.T.Errorf("verify exited %d, but equal is %t", status, report.Equal)
	}
	for _, t := range report.Tables {
		line := fmt.Sprint(t.Table, " ", t.Result, " ", t.Missing, t.Stale, t.Ghosts)
		if t.Note != "" {
			line += ": " + t.Note
		}
		lines = append(lines, line)
	}
	return lines
}

// Differs expects verify to exit 1 with these verdicts.
func (e *Env) Differs(want ...string) {
	e.T.Helper()
	if got := e.Verdicts(1, "--keys-out", "keys.jsonl"); !slices.Equal(got, want) {
		e.T.Fatalf("verify found %q, want %q", got, want)
	}
}

// Plant writes records as another producer would, each to the partition that it names.
func (e *Env) Plant(table string, records ...*kgo.Record) {
	e.T.Helper()
	for i, r := range records {
		records[i] = &kgo.Record{Topic: e.Topic(table), Partition: r.Partition, Key: r.Key, Value: r.Value, Headers: r.Headers}
	}
	e.Must(e.Client(kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(e.T.Context(), records...).FirstErr())
}

// FoldsToTable is Converged for a keyed topic whose history has been tampered with.
func (e *Env) FoldsToTable(table string) {
	e.T.Helper()
	var rows []string
	for _, r := range e.LastValues(e.Topic(table)) {
		record, err := replay.Decode(r)
		e.Must(err)
		rows = append(rows, cmp.Or(string(record.After), "null"))
	}
	e.Must(replay.Diff(e.T.Context(), e.DB.AdminURL, rows, "TABLE "+table))
}
