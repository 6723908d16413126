package status

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
)

var unattended = config.Connector{Name: "shop", Isolate: true, Audit: config.Audit{Interval: 24 * time.Hour}}.WithDefaults()

// troubled has a table in each state that the settings for running unattended add.
func troubled() facts {
	f := busy()
	f.stored.Token = tokenOf(
		at(jobOf("locked", job.Keys, job.Rows, job.Upkeep), 0), jobOf("swapped", job.Diff, job.Deletes, job.Upkeep),
		jobOf("altered", job.Scan, job.Rows, job.Migration),
	)
	f.stored.Activity = offsets.Activity{Table: name("locked"), Since: noon}
	audited := func(s health.State, result health.AuditResult, age time.Duration) health.State {
		s.Audit.Result, s.Audit.At = result, noon.Add(-age)
		return s
	}
	aside, denied, fixed := copied(5), copied(5), copied(5)
	aside.Flow = health.Flow{
		Stage: health.Blocked, Problem: fault.New(fault.SchemaRejected, "subject s").Fix("relax it"), Failures: 4, RetryAt: noon.Add(40 * time.Second),
	}
	denied.Audit.Failure, fixed.LeftOut.Total, fixed.Flow.Failures = "no Read", 9, 1
	large := copied(5, health.Debt{Cause: health.RowLeftOut, Owes: job.Both, Count: 2})
	large.LeftOut = health.LeftOut{Total: 7, Reason: fault.RecordTooLarge}
	f.stored.Tables = tablesOf(map[string]health.State{
		"altered": audited(copied(5, owes(health.Rewritten, job.Rows)), "", time.Minute),
		"aside":   audited(aside, health.Equal, 99*time.Hour),
		"denied":  audited(denied, health.Failed, time.Minute),
		"fixed":   audited(fixed, health.Repaired, 47*time.Hour),
		"large":   audited(large, health.Equal, 49*time.Hour),
		"locked":  copied(5, health.Debt{Cause: health.Locked, Owes: job.Rows, Keys: [][]string{{"a row value"}, {"a row value too"}}}),
		"swapped": copied(5, owes(health.Recreated, job.Both)),
	})
	return f
}

func TestTextOfTrouble(t *testing.T) {
	var got strings.Builder
	build(unattended, troubled(), &history{}).Write(&got, false)
	const want = `shop: running
  lag             1.0 MiB, at most 2s
  WAL retained    3.0 MiB; the slot is lost after 1.0 GiB more
  audits          1 failed, 1 repaired, 1 equal, 1 not yet audited
  awaits repair   public.altered: the table was rewritten by ALTER TABLE
  set aside       public.aside: schema_rejected: subject s
  fix             relax it
  next try        in 40s, after 4 failures
  audit failed    public.denied: no Read
  rows left out   2 rows of public.large: record_too_large
  fix             topic shop.errors names each row and column; fix the cause, then run ` + "`pgsource verify --connector shop --repair`" + ` on the table
  audit overdue   public.large has not been audited for 49h0m
  to read again   2 rows of public.locked: their large values could not be read in time
  needs backfill  public.swapped: it was recreated
  fix             run ` + "`pgsource backfill --connector shop`" + ` on the table, which then also deletes the keys that it no longer has

  TABLE           BACKFILL   ROWS  AUDIT
  public.locked   repairing  0     -                    rows that lack their large values
  public.swapped  pending    -     -                    deletes for keys that are gone
  public.altered  done       5     not yet              awaits repair
  public.aside    none       -     -                    set aside
  public.denied   done       5     failed, 1m0s ago
  public.fixed    done       5     repaired, 47h0m ago
  public.large    done       5     equal, 49h0m ago     rows left out
`
	if got.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &got, want)
	}
}

func jsonOf(t *testing.T, c *config.Connector) string {
	t.Helper()
	text, err := json.Marshal(build(c, troubled(), &history{}))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestJSONOfTrouble(t *testing.T) {
	got := jsonOf(t, unattended)
	for _, want := range []string{
		`"checking":"the table was rewritten by ALTER TABLE","awaits_repair":true`,
		`"retry":{"failures":4,"at":"2030-01-01T12:00:40Z","seconds":40}`,
		`"left_out":{"total":7,"open":2,"reason":"record_too_large","notices":"shop.errors"}`,
		`"audit":{"result":"equal","at":"2029-12-30T11:00:00Z","age_seconds":176400,"overdue":true}`,
		`"partial_repair":"toast","rows_to_reread":2`,
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
	if strings.Contains(got, "a row value") {
		t.Errorf("a key is shown: %s", got)
	}
}

func TestASettingThatIsTakenOutPromisesNothing(t *testing.T) {
	got := jsonOf(t, &config.Connector{Name: "shop", ReportSchemaChanges: true, Audit: config.Audit{Disabled: true}})
	for _, field := range []string{`"audit"`, `"retry"`, `"awaits_repair"`} {
		if strings.Contains(got, field) {
			t.Errorf("%s is in %s", field, got)
		}
	}
	if !strings.Contains(got, `"open":2`) {
		t.Errorf("the rows that were left out are forgotten: %s", got)
	}
}
