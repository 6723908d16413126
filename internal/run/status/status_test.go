package status

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/config"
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

// busy is a running connector, a quarter through its second table.
func busy() facts {
	stored := &offsets.State{
		Position: &offsets.Position{LSN: 3 << 20, Last: offsets.Commit{Time: noon.Add(-2 * time.Second)}},
		Token: offsets.NewToken(1, 1, []offsets.Entry{{TableName: name("orders")}, {TableName: name("log")}}).
			Next().Advance([]string{"a row value"}, 250_000),
		Activity: offsets.Activity{Table: name("orders"), Since: noon.Add(-10 * time.Second), Rows: 150_000},
		Tables:   map[config.TableName]offsets.Table{},
	}
	for table, t := range map[string]offsets.Table{
		"customers": {Copied: true, Rows: 1200},
		"orders":    {},
		"log":       {},
		"left":      {Idle: true},
		"prices":    {Copied: true, Rows: 7, NeedsBackfill: "it was rewritten"},
		"scratch":   {Idle: true, Problem: fault.New(fault.ReplicaIdentityMissing, "public.scratch\x1b[2J").Fix("add a key")},
	} {
		stored.Tables[name(table)] = t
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
  needs backfill  public.prices: it was rewritten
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
		"nothing stored":  {func(f *facts) { f.stored, f.source.slot = &offsets.State{}, nil }, New},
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
	f.stored.Tables = map[config.TableName]offsets.Table{
		name("a"):     {Idle: true, Topic: "shop.a", Left: "it was renamed to public.b"},
		name("b"):     {Topic: "shop.b", Copied: true, NeedsBackfill: "it was rewritten", Check: "a column changed its type"},
		name("old_b"): {Idle: true, Topic: "shop.b"},
	}
	retry := wait.Wait{For: wait.Retry, Detail: "a retry", Since: noon.Add(-time.Minute), FirstError: "reset\x1b[2J", LastError: "refused"}
	lock := wait.Wait{For: wait.Lock, Detail: "pid 7", Table: "public.b", Since: noon.Add(-9 * time.Second)}
	f.notices = []wait.Notice{{Process: "p", At: noon.Add(-2 * time.Second), Waits: []wait.Wait{retry}}}
	f.source.notices = []wait.Notice{{Process: "p", At: noon, Waits: []wait.Wait{retry, lock}}}
	var got strings.Builder
	build(shop, f, &history{}).Write(&got, false)
	const want = `shop: running
  waiting       1m0s for a retry
  first error   reset\x1b[2J
  last error    refused
  waiting       9s for pid 7 (public.b)
  in process    p
  lag           1.0 MiB, at most 2s
  WAL retained  3.0 MiB; the slot is lost after 1.0 GiB more
  checking      public.b: a column changed its type
  unused topic  shop.a, of public.a: it was renamed to public.b

  TABLE     BACKFILL  ROWS
  public.b  done      0     checking
`
	if got.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &got, want)
	}
}
