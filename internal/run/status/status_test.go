package status

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/engine/keyrange"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/run/wait"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

var (
	noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	shop = &config.Connector{Name: "shop", Postgres: config.Postgres{Slot: "s"}}
)

func name(table string) config.TableName { return config.TableName{Schema: "public", Table: table} }

var streaming = health.Flow{Stage: health.Streaming}

// copied is the state of a table that has had its backfill.
func copied(rows int64, debts ...health.Debt) health.State {
	return health.State{Flow: streaming, Copied: true, Rows: rows, Debts: debts}
}

func owes(cause health.Cause, send job.Send) health.Debt {
	return health.Debt{Cause: cause, Level: health.Wrong, Owes: send}
}

func jobOf(table string, selects job.Select, send job.Send, origin job.Origin) job.Job {
	return job.Job{Table: name(table), Work: job.Work{Select: selects, Send: send, Origin: origin}}
}

func scan(table string) job.Job { return jobOf(table, job.Scan, job.Rows, job.Backfill) }

// at has a job begun.
func at(j job.Job, rows int64, ranges ...keyrange.Range) job.Job {
	j.Begun, j.Cursor = true, job.Cursor{Rows: rows, Ranges: ranges}
	return j
}

func tokenOf(jobs ...job.Job) *job.Token {
	for i := range jobs {
		jobs[i].ID = job.ID(i + 1)
	}
	return job.NewToken(job.Head{}, jobs)
}

func tablesOf(states map[string]health.State) map[config.TableName]offsets.Table {
	all := map[config.TableName]offsets.Table{}
	for table, state := range states {
		all[name(table)] = offsets.Table{Name: name(table), Key: []string{"id"}, State: state}
	}
	return all
}

// busy is a running connector, a quarter through its second table.
func busy() facts {
	stored := &offsets.State{
		Position: &offsets.Position{LSN: 3 << 20, Last: offsets.Commit{Time: noon.Add(-2 * time.Second)}},
		Token:    tokenOf(at(scan("orders"), 250_000, keyrange.Range{After: []string{"a row value"}}), scan("log")),
		Activity: offsets.Activity{Table: name("orders"), Since: noon.Add(-10 * time.Second), Rows: 150_000},
		Tables: tablesOf(map[string]health.State{
			"customers": copied(1200),
			"orders":    {Flow: streaming},
			"log":       {Flow: streaming},
			"left":      {Flow: health.Flow{Stage: health.Gone}},
			"prices":    copied(7, owes(health.Rewritten, job.Rows)),
			"scratch":   {Flow: health.Flow{Stage: health.Blocked, Problem: fault.New(fault.ReplicaIdentityMissing, "public.scratch\x1b[2J").Fix("add a key")}},
		}),
	}
	return facts{now: noon, stored: stored, source: &source{
		clock: noon, flushed: 4 << 20, estimates: map[config.TableName]int64{name("orders"): 1_000_000}, safeBytes: new(int64(1 << 30)),
		slot: &wal.Slot{Usable: true, Holder: 7, Restart: 1 << 20, Confirmed: 2 << 20},
	}}
}

func TestText(t *testing.T) {
	var got strings.Builder
	build(shop, busy(), &history{}).Write(&got, true)
	const want = `shop: running
  lag             1.0 MiB, at most 2s
  WAL retained    3.0 MiB; the slot is lost after 1.0 GiB more
  needs backfill  public.prices: the table was rewritten by ALTER TABLE
  fix             run ` + "`pgsource backfill --connector shop`" + ` on the table
  not delivered   replica_identity_missing: public.scratch\x1b[2J
  fix             add a key

  TABLE             BACKFILL  ROWS
  public.orders     copying   250,000  █████░░░░░░░░░░░░░░░  25%  1m15s left
  public.log        pending   -
  public.customers  done      1,200    ████████████████████
  public.prices     done      7        needs a backfill
  public.scratch    none      -        not delivered
`
	if got.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &got, want)
	}
}

func TestStates(t *testing.T) {
	away, halt := errors.New("away"), fault.New(fault.RecordTooLarge, "")
	for what, c := range map[string]struct {
		change func(*facts)
		want   State
	}{
		"slot free":       {func(f *facts) { f.source.slot.Holder = 0 }, Stopped},
		"nothing stored":  {func(f *facts) { f.stored, f.source.slot = &offsets.State{Token: tokenOf()}, nil }, New},
		"paused":          {func(f *facts) { f.stored.Control.Paused = true }, Paused},
		"halted":          {func(f *facts) { f.stored.Halt, f.source.slot.Holder = halt, 0 }, Halted},
		"started again":   {func(f *facts) { f.stored.Halt = halt }, Running},
		"slot dropped":    {func(f *facts) { f.source.slot = nil }, Halted},
		"slot lost":       {func(f *facts) { f.source.slot.Lost = true }, Halted},
		"offsets damaged": {func(f *facts) { f.stored.Invalid = halt }, Halted},
		"no Kafka":        {func(f *facts) { f.stored, f.kafkaErr = nil, away }, Unknown},
		"no PostgreSQL":   {func(f *facts) { f.source, f.postgresErr = nil, away }, Unknown},
	} {
		f := busy()
		c.change(&f)
		if r := build(shop, f, &history{}); r.State != c.want || (r.Halt != nil) != (c.want == Halted) {
			t.Errorf("%s: got %s and %v, want %s", what, r.State, r.Halt, c.want)
		}
	}
}

func TestTheSlotGivesTheLagWhileKafkaIsAway(t *testing.T) {
	f := busy()
	f.stored, f.kafkaErr = nil, errors.New("away")
	if r := build(shop, f, &history{}); *r.LagBytes != 2<<20 || *r.RetainedBytes != 3<<20 {
		t.Errorf("got %+v", r)
	}
}

func TestALowEstimateNeverShowsDone(t *testing.T) {
	f := busy()
	f.source.estimates[name("orders")] = 10
	if got := build(shop, f, &history{}).Tables[2]; *got.Percent != 99 || got.SecondsLeft != nil {
		t.Errorf("got %+v", got)
	}
}

func TestLagSeconds(t *testing.T) {
	var h history
	longAgo := noon.Add(-time.Hour)
	for _, step := range []struct {
		second            int
		flushed, position wal.LSN
		want              float64
	}{
		{0, 20, 10, 3600}, // nothing bounds it but the last commit
		{2, 30, 20, 2},    // it has reached the first sample
		{4, 30, 30, 0},
		{900, 30, 30, 0}, // idle is not behind
		{902, 40, 30, 2}, // nor is the first write after that long
		{960, 50, 30, 60},
		{962, 60, 45, 60},
	} {
		now := sample{noon.Add(time.Duration(step.second) * time.Second), step.flushed}
		if got := *h.lag(now, step.position, longAgo); got != step.want {
			t.Errorf("%+v: got %v", step, got)
		}
	}
	for i := range 10 * maxSamples {
		h.lag(sample{noon.Add(time.Hour), wal.LSN(100 + i)}, 45, longAgo)
	}
	if len(h.ahead) > maxSamples {
		t.Errorf("%d samples are kept", len(h.ahead))
	}
}

func TestWaitsChecksAndUnusedTopics(t *testing.T) {
	f := busy()
	renamed := health.Flow{Stage: health.Gone, Departure: health.Departure{Why: health.Renamed, Other: name("b")}}
	f.stored.Tables = map[config.TableName]offsets.Table{
		name("a"):     {Topic: "shop.a", State: health.State{Flow: renamed}},
		name("b"):     {Topic: "shop.b", State: copied(0, owes(health.ColumnChanged, job.Rows))},
		name("old_b"): {Topic: "shop.b", State: health.State{Flow: renamed}},
	}
	f.stored.Token = tokenOf(jobOf("b", job.Diff, job.Rows, job.Migration))
	reporting := *shop
	reporting.ReportSchemaChanges = true
	retry := wait.Wait{For: wait.Retry, Detail: "a retry", Since: noon.Add(-time.Minute), FirstError: "reset\x1b[2J", LastError: "refused"}
	lock := wait.Wait{For: wait.Lock, Detail: "pid 7", Table: "public.b", Since: noon.Add(-9 * time.Second)}
	f.notices = []wait.Notice{{Process: "p", At: noon.Add(-2 * time.Second), Waits: []wait.Wait{retry}}}
	f.source.notices = []wait.Notice{{Process: "p", At: noon, Waits: []wait.Wait{retry, lock}}}
	var got strings.Builder
	build(&reporting, f, &history{}).Write(&got, false)
	const want = `shop: running
  waiting       1m0s for a retry
  first error   reset\x1b[2J
  last error    refused
  waiting       9s for pid 7 (public.b)
  in process    p
  lag           1.0 MiB, at most 2s
  WAL retained  3.0 MiB; the slot is lost after 1.0 GiB more
  checking      public.b: a column was dropped, renamed or retyped
  unused topic  shop.a, of public.a: it was renamed to public.b

  TABLE     BACKFILL  ROWS
  public.b  done      0     checking
`
	if got.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &got, want)
	}
}
