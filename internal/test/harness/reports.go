package harness

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// CheckFinding is an error or a warning of check --json.
type CheckFinding struct{ Reason, Detail, Remedy string }

// CheckResult is what check --json says of a connector.
type CheckResult struct {
	Errors, Warnings []CheckFinding
	Tables           []struct {
		Name, Topic, Backfill string
		Key                   []string
	}
}

// RunCheck runs check --json and expects the exit status.
func (e *Env) RunCheck(status int) CheckResult {
	e.T.Helper()
	var report struct{ Connectors []CheckResult }
	e.Must(json.Unmarshal([]byte(e.Run(status, "check", "--json").Stdout()), &report))
	return report.Connectors[0]
}

// AwaitCatalogPoll waits until the running connector has applied a catalog poll that
// began after this call. The sign is that it delivers a new table.
func (e *Env) AwaitCatalogPoll() {
	e.T.Helper()
	table := "poll_" + strings.ToLower(rand.Text()[:8])
	e.Exec(OnTable(table, `CREATE TABLE @ (id int PRIMARY KEY); INSERT INTO @ VALUES (1)`))
	e.AwaitRecords(table, 1)
	e.Exec(`DROP TABLE ` + table)
}

// TableReport is what status --json has against a table.
type TableReport struct {
	Name          string
	NeedsBackfill string `json:"needs_backfill"`
	Problem       CheckFinding
}

// ReadTableReports returns them by name. The schema public is left out of a name.
func (e *Env) ReadTableReports() map[string]TableReport {
	e.T.Helper()
	var status struct {
		Connectors []struct{ Tables []TableReport }
	}
	e.Must(json.Unmarshal([]byte(e.Run(0, "status", "--json").Stdout()), &status))
	reports := map[string]TableReport{}
	for _, table := range status.Connectors[0].Tables {
		reports[strings.TrimPrefix(table.Name, "public.")] = table
	}
	return reports
}

// ConnectorStatus is the part of status --json that scripts are likely to read.
type ConnectorStatus struct {
	State          string
	Halt           struct{ Reason, Remedy string }
	KafkaError     string   `json:"kafka_error"`
	LagBytes       *int64   `json:"lag_bytes"`
	LagSeconds     *float64 `json:"lag_seconds"`
	RetainedBytes  int64    `json:"wal_retained_bytes"`
	BackfillPaused bool     `json:"backfill_paused"`
	Requests       []struct{ Action string }
	Tables         []TableStatus
}

// TableStatus is a table of ConnectorStatus.
type TableStatus struct {
	Name, Topic, Backfill string
	Checking              string
	Rows                  int
	Percent               float64
	SecondsLeft           float64 `json:"seconds_left"`
	WaitingFor            string  `json:"waiting_for"`
	NeedsBackfill         string  `json:"needs_backfill"`
	AwaitsRepair          bool    `json:"awaits_repair"`
	RangesLeft            int     `json:"ranges_left"`
	Problem               struct{ Reason, Remedy string }
	JobFailure            struct{ Reason, Remedy string } `json:"job_failure"`
}

// ReadStatus runs status --json, and expects an exit status that suits the state.
func (e *Env) ReadStatus() ConnectorStatus {
	e.T.Helper()
	p := e.Spawn("status", "--json")
	code := p.Wait()
	var report struct{ Connectors []ConnectorStatus }
	e.Must(json.Unmarshal([]byte(p.Stdout()), &report))
	s := report.Connectors[0]
	if (code == 1) != (s.State == "halted" || s.State == "unknown") {
		e.T.Fatalf("status exited with %d for: %s", code, p.Stdout())
	}
	return s
}

// Table returns a table of the schema public, or nothing.
func (s ConnectorStatus) Table(name string) TableStatus {
	for _, t := range s.Tables {
		if t.Name == "public."+name {
			return t
		}
	}
	return TableStatus{}
}

// AwaitStatus returns the first status of which the condition holds.
func (e *Env) AwaitStatus(what string, holds func(ConnectorStatus) bool) (s ConnectorStatus) {
	e.T.Helper()
	e.Eventually(func() error {
		if s = e.ReadStatus(); !holds(s) {
			return fmt.Errorf("status never showed %s: %+v", what, s)
		}
		return nil
	})
	return s
}

// AwaitBackfill waits until no request is left and the table's backfill is in a state.
func (e *Env) AwaitBackfill(table, state string) TableStatus {
	e.T.Helper()
	return e.AwaitStatus(table+" "+state, func(s ConnectorStatus) bool {
		return len(s.Requests) == 0 && s.Table(table).Backfill == state
	}).Table(table)
}

// ExpectOps expects exactly these records; see Ops.
func (e *Env) ExpectOps(table, want string) {
	e.T.Helper()
	if got := e.Ops(table); got != want {
		e.T.Fatalf("the topic of %s has %.100q, want %q", table, got, want)
	}
}

// ShownWait is an entry of waits in status --json.
type ShownWait struct {
	For, Table, Detail, Process string
	Seconds                     float64
	PID                         uint32
	FirstError                  string `json:"first_error"`
	LastError                   string `json:"last_error"`
}

// ShownWaits returns the waits that status shows now.
func (e *Env) ShownWaits() []ShownWait {
	e.T.Helper()
	p := e.Spawn("status", "--json")
	p.Wait()
	var report struct{ Connectors []struct{ Waits []ShownWait } }
	e.Must(json.Unmarshal([]byte(p.Stdout()), &report))
	return report.Connectors[0].Waits
}

// AwaitShownWait returns the first wait of a kind that status shows.
func (e *Env) AwaitShownWait(kind string) (found ShownWait) {
	e.T.Helper()
	e.Eventually(func() error {
		waits := e.ShownWaits()
		for _, found = range waits {
			if found.For == kind {
				return nil
			}
		}
		return fmt.Errorf("status shows no wait for %s: %+v", kind, waits)
	})
	return found
}

// AwaitNoWaits waits until neither the metrics nor status show a wait.
func (e Endpoint) AwaitNoWaits() {
	e.T.Helper()
	e.AwaitAnswer("/metrics", http.StatusOK, func(body string) bool { return !strings.Contains(body, "pgsource_waiting_seconds") })
	e.Await("status to show no wait", func() bool { return len(e.ShownWaits()) == 0 })
}
