package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

var workerRounds = flag.Int("rounds", 10, "times that a long chaos run strikes a worker with each fault")

// A workerFault takes a worker away, and later brings it back.
type workerFault struct {
	name         string
	strike, mend func(*harness.Fleet, *harness.Worker)
	// lingers says that the worker's walsenders keep their slots.
	lingers bool
}

var workerFaults = []workerFault{
	{name: "SIGTERM", strike: func(_ *harness.Fleet, w *harness.Worker) { w.Stop() }, mend: (*harness.Fleet).StartWorker},
	{name: "kill -9", strike: func(_ *harness.Fleet, w *harness.Worker) { w.Kill() }, mend: (*harness.Fleet).StartWorker},
	{name: "SIGSTOP", lingers: true, strike: func(_ *harness.Fleet, w *harness.Worker) { w.Freeze() }, mend: func(_ *harness.Fleet, w *harness.Worker) { w.Thaw() }},
	{name: "network cut", lingers: true, strike: func(_ *harness.Fleet, w *harness.Worker) {
		w.ToKafka.Stall()
		w.ToPostgres.Stall()
	}, mend: func(_ *harness.Fleet, w *harness.Worker) {
		w.ToKafka.Resume()
		w.ToPostgres.Resume()
	}},
}

// TestChaosWorkers takes three workers with six connectors, under load and in
// mid-backfill, through a rolling restart, each of workerFaults, and reloads.
// With an even seed they isolate errors, and meet rows that are too large.
func TestChaosWorkers(t *testing.T) {
	harness.OnlyIn(t, "chaos")
	t.Parallel()
	f := harness.NewFleet(harness.NewPrivate(t), 3, 6)
	var tables []harness.Accounts
	for i := range f.Connectors {
		tables = append(tables, harness.NewAccounts(f.Env, fmt.Sprint("accounts", i), 2000**workerRounds))
	}
	altered := newTroubled(f.Env, "altered0")
	isolates, settings := *chaosSeed%2 == 0, chaosSettings()
	if isolates {
		settings += harness.IsolateErrors
	}
	f.Settings = settings + "backfill {\nchunk_rows = 10\nmax_rows_per_second = 10\n}"

	// The connectors begin outside the cluster.
	f.Configure(false)
	alone := f.Start()
	f.Await("every connector to stream", func() bool { return strings.Count(alone.Log(), "streaming:") >= f.Connectors })
	load := f.Load(2, 20*time.Millisecond, func(random *rand.Rand) string {
		if random.IntN(20) == 0 {
			return altered.transaction(random)
		}
		return tables[random.IntN(len(tables))].Transaction(random)
	})
	f.Ping(0, 1, 2, 3, 4, 5)
	alone.Stop()
	f.Configure(true)
	for _, w := range f.Workers {
		f.StartWorker(w)
	}
	f.AwaitBalance(f.Workers...)

	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	takeovers := map[string][]time.Duration{}
	troubles := []func(){func() { altered.truncate(random) }, altered.migrate}
	if isolates {
		troubles = slices.Insert(troubles, 1, altered.poison, altered.cure)
	}
	for range *workerRounds {
		for i, fault := range workerFaults {
			troubles[i%len(troubles)]()
			victims := f.Workers // a rolling restart
			if i > 0 {
				victims = []*harness.Worker{f.Workers[random.IntN(len(f.Workers))]}
			}
			for _, w := range victims {
				takeovers[fault.name] = append(takeovers[fault.name], suffer(f, fault, w))
			}
		}
		rollOutReloads(f)
	}
	for _, fault := range workerFaults {
		times := slices.Sorted(slices.Values(takeovers[fault.name]))
		t.Logf("takeover after %-27s median %4.1fs, longest %4.1fs, of %d", fault.name+":", times[len(times)/2].Seconds(), times[len(times)-1].Seconds(), len(times))
	}

	altered.awaitCured()
	load.Stop()
	for _, w := range f.Workers {
		w.Stop()
	}
	// They end outside it too. A backfill that had started over would repeat a row.
	f.Settings = settings
	f.Configure(false)
	drained := f.Drain().Log()
	altered.check()
	for i, table := range tables {
		if !regexp.MustCompile("backfill complete.*connector=" + f.Connector(i)).MatchString(drained) {
			t.Errorf("the backfill of connector %d was no longer under way", i)
		}
		table.Check()
		f.Converged(fmt.Sprint("ping", i))
	}
}

// rollOutReloads gives each worker a broken file, and then one that changes every connector.
func rollOutReloads(f *harness.Fleet) {
	f.Settings = otherChunkRows(f.Settings)
	for i, w := range f.Workers {
		owned, staying := slices.Sorted(slices.Values(w.Owned())), f.Walsenders(f.Workers)
		f.Configure(true)
		f.Config.File += "misspelled = true\n"
		f.HangUp(w.Process, harness.ReloadRefused)
		f.ExpectUndisturbed("a broken file", staying, f.Workers)

		f.Configure(true)
		f.HangUp(w.Process, harness.ReloadApplied, "unchanged=0")
		f.Ping(owned...)
		f.AwaitBalance(f.Workers...)
		if now := slices.Sorted(slices.Values(w.Owned())); !slices.Equal(now, owned) {
			f.T.Errorf("a reload left worker %d with %v in place of %v", i, now, owned)
		}
		for _, connector := range owned {
			delete(staying, connector)
		}
		f.ExpectUndisturbed("a reload", staying, f.Workers)
	}
}

// suffer strikes a worker, and returns how long its connectors were not delivered.
func suffer(f *harness.Fleet, fault workerFault, victim *harness.Worker) time.Duration {
	others := slices.DeleteFunc(slices.Clone(f.Workers), func(w *harness.Worker) bool { return w == victim })
	lost, staying := victim.Owned(), f.Walsenders(others)
	heard, evictions := len(victim.Log()), countEvictions(others)

	began := time.Now()
	fault.strike(f, victim)
	takeover := f.Ping(lost...).Sub(began)
	f.AwaitBalance(others...)
	f.ExpectUndisturbed(fault.name, staying, others)
	if fault.lingers && countEvictions(others) == evictions {
		f.T.Errorf("%s: no slot was taken from the old walsenders", fault.name)
	}
	table := fmt.Sprint("accounts", lost[0])
	read := strings.Count(f.Ops(table), "r")
	f.Await("the backfill to go on", func() bool { return strings.Count(f.Ops(table), "r") > read })

	staying = f.Walsenders(others)
	fault.mend(f, victim)
	if fault.lingers {
		f.Await("the worker to rejoin", func() bool { return strings.Contains(victim.Log()[heard:], "joined the group") })
		if outside, _, _ := strings.Cut(victim.Log()[heard:], "joined the group"); strings.Contains(outside, "taking the slot") {
			f.T.Errorf("%s: the worker took a slot by force while it was out of the group:\n%s", fault.name, outside)
		}
	}
	f.AwaitBalance(f.Workers...)
	// Only those that went to it may have been interrupted.
	for _, i := range victim.Owned() {
		delete(staying, i)
	}
	f.ExpectUndisturbed("return after "+fault.name, staying, others)
	return takeover
}

func countEvictions(workers []*harness.Worker) (n int) {
	for _, w := range workers {
		n += strings.Count(w.Log(), "taking the slot")
	}
	return n
}
