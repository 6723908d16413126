package repair

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// lastAudit is what status has on a table's last audit. Before the first, At is when the schedule began.
type lastAudit struct {
	At                     time.Time
	Overdue                bool
	Result                 string
	Missing, Stale, Ghosts int
}

func (a lastAudit) String() string { return fmt.Sprint(a.Result, " ", a.Missing, a.Stale, a.Ghosts) }

// readAudits returns them by the table's name.
func readAudits(e *harness.Env) map[string]lastAudit {
	e.T.Helper()
	var status struct {
		Connectors []struct {
			Tables []struct {
				Name  string
				Audit lastAudit
			}
		}
	}
	e.Must(json.Unmarshal([]byte(e.Run(0, "status", "--json").Stdout()), &status))
	audits := map[string]lastAudit{}
	for _, table := range status.Connectors[0].Tables {
		audits[strings.TrimPrefix(table.Name, "public.")] = table.Audit
	}
	return audits
}

// awaitAudit waits for a result, with its missing, stale and ghost rows: "different 1 0 2".
func awaitAudit(e *harness.Env, table, want string) {
	e.T.Helper()
	e.Eventually(func() error {
		if audit := readAudits(e)[table]; audit.String() != want {
			return fmt.Errorf("the last audit of %s is %q, want %q", table, audit, want)
		}
		return nil
	})
}

// ageAudit makes it seem to a stopped connector that more time has passed since a table's last audit.
func ageAudit(e *harness.Env, table string, by time.Duration) {
	e.T.Helper()
	var r *kgo.Record
	e.Scan(e.OffsetsTopic(), func(stored *kgo.Record) {
		if string(stored.Key) == e.Name+"/table/public."+table {
			r = stored
		}
	})
	audit := readAudits(e)[table]
	value := bytes.Replace(r.Value, []byte(audit.At.Format(time.RFC3339Nano)), []byte(audit.At.Add(-by).Format(time.RFC3339Nano)), 1)
	e.Must(e.Client().ProduceSync(e.T.Context(), &kgo.Record{Topic: r.Topic, Key: r.Key, Value: value}).FirstErr())
}

// forgeDamage gives the topic of threeRows, on one partition, a missing row, a stale one and a ghost.
func forgeDamage(e *harness.Env, table string) {
	e.T.Helper()
	e.Plant(table, forged(`{"id":1}`, "", 1), forged(`{"id":2}`, `{"id":2,"n":0,"body":"text"}`, 1), forged(`{"id":9}`, `{"id":9,"n":9,"body":"text"}`, 1))
}

const (
	auditedTopics   = "topics { partitions = 1 }\n"
	auditEachSecond = "audit { interval_seconds = 1 }\n"
)

func TestAuditReportsDamageAndRepairsItUnlessForbidden(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTables(harness.ThreeRows, "steady", "damaged") + harness.OnTable("keyless", harness.KeylessRows))
	e.Config.Connector = auditedTopics
	e.Drain()
	forgeDamage(e, "damaged")
	extra := forged("", `{"id":9,"n":9,"body":"text"}`, 1)
	extra.Key, extra.Value = nil, bytes.Replace(extra.Value, []byte(`"u"`), []byte(`"c"`), 1)
	e.Plant("keyless", extra)
	e.Drain()
	awaitNothingFlagged(e) // nothing else finds it

	e.Config.Connector = auditedTopics + "audit {\ninterval_seconds = 1\nrepair = false\n}"
	p := e.Start()
	awaitAudit(e, "steady", "equal 0 0 0")
	awaitAudit(e, "damaged", "different 1 1 1")
	awaitAudit(e, "keyless", "different 0 0 1")
	harness.Says(t, e.ReadStatus().Table("damaged").NeedsBackfill, "audit")
	p.Stop()
	e.Drain()
	if got := e.Ops("damaged") + " " + e.Ops("keyless"); got != "rrr-uu trrrc" {
		t.Fatalf("with repair = false, the topics have %s", got)
	}

	e.Config.Connector = auditedTopics + auditEachSecond
	p = e.Start()
	awaitAudit(e, "damaged", "equal 0 0 0")
	awaitAudit(e, "keyless", "equal 0 0 0")
	awaitNothingFlagged(e)
	p.Stop()
	if got := sentSince(e, "damaged", 6); got != "d9 r1 r2" {
		t.Errorf("the repair sent %q", got)
	}
	e.FoldsToTable("damaged")
	e.Converged("keyless")
	e.ExpectOps("steady", "rrr")
}

func TestAuditFindsNothingUnderWrites(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = auditEachSecond
	accounts := harness.NewAccounts(e, "accounts", 500)
	load := e.Load(1, 5*time.Millisecond, accounts.Transaction)
	p := e.Start()
	e.Await("audits", func() bool {
		return harness.LogLines(p.Log(), "table equals its topic", "accounts") >= harness.Sized(2, 20)
	})
	load.Stop()
	e.AwaitConverged("accounts")
	if harness.LogLines(p.Log(), "compared the table", "accounts") > 0 {
		t.Error("an audit found a difference")
	}
}

func TestAuditKeepsItsScheduleAcrossRestarts(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	const rows, perSecond = 300, 200
	e.Config.Connector = auditedTopics + harness.Paced(20, 100_000) + fmt.Sprintf("audit {\ninterval_seconds = 3600\nmax_rows_per_second = %d\n}", perSecond)
	overdue := []string{"c", "a", "b"} // the longest first
	all := append([]string{"not_due"}, overdue...)
	e.Exec(harness.OnTables(harness.ThreeRows+fmt.Sprintf(`INSERT INTO @ SELECT generate_series(11, %d);`, rows+7), all...))
	audits := func() (audits []lastAudit) {
		byName := readAudits(e)
		for _, table := range all {
			audits = append(audits, byName[table])
		}
		return audits
	}
	p := e.Start()
	p.AwaitLog("backfill complete")
	e.Await("the schedule", func() bool { return !slices.ContainsFunc(audits(), func(a lastAudit) bool { return a.At.IsZero() }) })
	p.Stop()

	forgeDamage(e, "b")
	ageAudit(e, "not_due", 50*time.Minute)
	for i, table := range overdue {
		ageAudit(e, table, time.Duration(4-i)*time.Hour)
	}
	if audits := readAudits(e); !audits["c"].Overdue || audits["not_due"].Overdue {
		t.Errorf("status has the wrong audits overdue: %#v", audits)
	}
	p = e.Start()
	awaitAudit(e, "b", "repaired 1 1 1")
	e.FoldsToTable("b")
	before := audits()
	if got := fmt.Sprint(before); got != "[none 0 0 0 equal 0 0 0 equal 0 0 0 repaired 1 1 1]" {
		t.Errorf("the audits of %v are %s", all, got)
	}
	// Audits that ran side by side, or above their rate, would end closer together.
	const least = rows * time.Second / perSecond / 2
	for i := 2; i < len(all); i++ {
		if gap := before[i].At.Sub(before[i-1].At); gap < least {
			t.Errorf("the audit of %s ended %v after that of %s, want %v or more", all[i], gap, all[i-1], least)
		}
	}

	// A start audits what is due, and nothing else.
	p.Kill()
	ageAudit(e, "not_due", 10*time.Minute)
	e.Start()
	awaitAudit(e, "not_due", "equal 0 0 0")
	e.AwaitCatalogPoll()
	if after := audits(); !slices.Equal(after[1:], before[1:]) {
		t.Errorf("a restart changed the last audits from %#v to %#v", before[1:], after[1:])
	}
}
