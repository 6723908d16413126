package delivery

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func withReaders(readers, chunkRows, perSecond int) string {
	return fmt.Sprintf("backfill {\nreaders = %d\nchunk_rows = %d\nmax_rows_per_second = %d\n}", readers, chunkRows, perSecond)
}

// check refuses a second backfill row for a key, a stale one and a missing one.
func TestReadersResumeUnderWritesWhileTheirNumberChanges(t *testing.T) {
	t.Parallel()
	const rows = 12_000
	e := harness.New(t)
	table := harness.NewAccounts(e, "accounts", rows)
	e.Exec(`CREATE TABLE pairs (a text, b int, PRIMARY KEY (a, b)); INSERT INTO pairs SELECT md5((n % 50)::text), n FROM generate_series(1, 2000) n;
		CREATE TABLE one (id int PRIMARY KEY); INSERT INTO one VALUES (1);
		CREATE TABLE visits AS SELECT generate_series(1, 300) n; ALTER TABLE visits REPLICA IDENTITY FULL`)
	e.Config.Connector = withReaders(4, 50, 400)
	p := e.Start()
	p.AwaitLog("the table is read in ranges")
	load := e.Load(2, 5*time.Millisecond, table.Transaction)
	e.AwaitStatus("rows of several ranges", func(s harness.ConnectorStatus) bool { return s.Table("accounts").Rows >= 400 })
	if report := e.Run(0, "status").Stdout(); !strings.Contains(report, "ranges left") {
		t.Errorf("status shows no ranges:\n%s", report)
	}
	p.Kill()

	for _, readers := range []int{1, 8} {
		before := e.BackfillRowsIn("accounts")
		e.Config.Connector = withReaders(readers, 50, 2000)
		p = e.Start()
		e.Await("more rows", func() bool { return e.BackfillRowsIn("accounts") >= before+500 })
		if p.Kill(); readers == 1 && strings.Contains(p.Log(), "backfill complete") {
			t.Fatal("the backfill was over too soon to test anything")
		}
	}
	e.Config.Connector = withReaders(3, 100, 0)
	p = e.Start()
	e.AwaitBackfill("visits", "done")
	e.AwaitBackfill("accounts", "done")
	load.Stop()
	p.Stop()
	e.Drain()
	table.Check()
	e.Converged("pairs", "one", "visits")
}

func TestBackfillWhere(t *testing.T) {
	t.Parallel()
	const secret = "s3cret"
	e := harness.New(t)
	e.Exec(`CREATE TABLE orders (id int PRIMARY KEY, day date, note text, ssn text);
		INSERT INTO orders SELECT n, date '2026-01-01' + n % 100, 'n' || n FROM generate_series(1, 1000) n;
		CREATE TABLE visits (day date); ALTER TABLE visits REPLICA IDENTITY FULL`)
	e.Config.Connector = withReaders(2, 50, 0) + "\n" + `table "public.orders" { exclude_columns = ["ssn"] }`
	e.Drain()

	for condition, want := range map[string]string{
		"dya >= " + secret:             `no column "dya"`,
		"day >= " + secret:             `the value for column "day" is not a valid date`,
		"ssn = " + secret:              "excluded or masked",
		"note = " + secret + " OR 1=1": "not SQL",
	} {
		if log := e.Run(2, "backfill", "public.orders", "--where", condition).Log(); !strings.Contains(log, want) || strings.Contains(log, secret) {
			t.Errorf("%s: %s", condition, log)
		}
	}
	if log := e.Run(2, "backfill", "public.visits", "--where", "day > 2026-01-01").Log(); !strings.Contains(log, "no key") {
		t.Error(log)
	}

	output := e.Run(0, "backfill", "public.orders", "--json", "--where", "DAY >= 2026-01-11", "--where", "day < '2026-01-18'",
		"--where", "note != '"+secret+"''; DROP TABLE orders; --'").Stdout()
	output += e.Run(0, "status", "--json").Stdout()
	p := e.Start()
	p.AwaitLog("backfill of chosen rows finished")
	e.AwaitRecords("orders", 1070)
	var again []*kgo.Record
	seen := map[string]bool{}
	for _, r := range e.Read(e.Topic("orders")) {
		if seen[string(r.Key)] {
			again = append(again, r)
		}
		seen[string(r.Key)] = true
	}
	for _, r := range again {
		if len(again) != 70 || !bytes.Contains(r.Value, []byte(`"day":"2026-01-1`)) {
			t.Fatalf("%d rows came again, among them %s", len(again), r.Value)
		}
	}
	p.Stop()

	// Anyone who can write to the offsets topic can send what the command would refuse.
	for i, conditions := range []string{
		`[{"column":"id","is":"> 0 OR id =","value":""}]`,
		`[{"column":"id","is":"=","value":"` + secret + `"}]`,
	} {
		request := `{"action":"backfill_where","tables":[{"schema":"public","table":"orders"}],"where":%q}`
		e.WriteStored(fmt.Sprint("request/", i), harness.FirstFormat("request", fmt.Sprintf(request, conditions)))
	}
	e.Exec(`INSERT INTO orders VALUES (0)`)
	output += p.Log() + e.Drain().Log()
	report := e.Run(0, "status").Stdout()
	if !strings.Contains(report, "--where failed") || e.Ops("orders") != strings.Repeat("r", 1070)+"c" {
		t.Errorf("the stream has stopped, or status does not tell of the failure:\n%s", report)
	}
	if strings.Contains(output+report, secret) {
		t.Errorf("a value is in the output:\n%s", output+report)
	}
}
