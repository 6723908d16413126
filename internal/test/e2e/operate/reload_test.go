package operate

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func newReloadFleet(t *testing.T, workers, connectors int) *harness.Fleet {
	f := harness.NewFleet(harness.New(t), workers, connectors)
	for i := range connectors {
		f.WriteFile(harness.URLFile(i), f.Config.URL)
	}
	return f
}

func pacedBackfill(chunkRows int) string {
	return fmt.Sprintf("backfill {\nchunk_rows = %d\nmax_rows_per_second = 100\n}", chunkRows)
}

func TestReloadUnderWrites(t *testing.T) {
	t.Parallel()
	f := newReloadFleet(t, 1, 3)
	steady, edited := harness.NewAccounts(f.Env, "accounts0", 300), harness.NewAccounts(f.Env, "accounts1", 3000)
	settings := map[int]string{0: "", 1: pacedBackfill(10)}
	f.ConfigureEach("", settings)
	w := f.Workers[0]
	f.StartWorker(w)
	reload := func(texts ...string) {
		t.Helper()
		f.HangUp(w.Process, texts...)
	}
	w.AwaitLog("serving HTTP")
	reload(harness.ReloadApplied, "unchanged=2") // while the connectors start
	w.AwaitReady()
	f.Ping(0, 1)
	load := f.LoadAccounts(steady, edited)
	walsender, replaced := f.Walsender(0), f.Walsender(1)

	// One changes in the middle of its backfill, and one is new.
	settings[1], settings[2] = pacedBackfill(20), ""
	f.ConfigureEach("", settings)
	reload(fmt.Sprintf(`added=[%q] changed=[%q] removed=[] unchanged=1`, f.Connector(2), f.Connector(1)))
	w.HTTP.AwaitText("/connectors/"+f.Connector(2)+"/status", http.StatusOK, "RUNNING")
	w.HTTP.AwaitText("/metrics", http.StatusOK, fmt.Sprintf("pgsource_wal_retained_bytes{connector=%q}", f.Connector(2)))
	f.Ping(0, 1, 2)
	if f.Walsender(1) == replaced {
		t.Error("the changed connector did not restart")
	}

	// Mistakes change nothing, not even what is sound in the same file.
	replaced = f.Walsender(1)
	settings[1] = pacedBackfill(30)
	f.ConfigureEach("", settings)
	sound := f.Config.File
	for _, c := range []struct{ old, new, want string }{
		{`file("url2")`, `"jdbc:postgresql://u:` + harness.SecretMark + `@db/shop"`, "Invalid url"},
		{`file("url2")`, `"postgres://u:` + harness.SecretMark, "pgsource.hcl"},
		{`file("url2")`, `file("missing")`, "missing"},
		{`env("LISTEN")`, `"127.0.0.1:0"`, "http.listen"},
		{f.OffsetsTopic(), f.Name + "-other", "kafka.offsets_topic"},
		{"http {", "cluster { group = \"g\" }\nhttp {", "the cluster block"},
	} {
		f.Config.File = strings.Replace(sound, c.old, c.new, 1)
		reload(harness.ReloadRefused, c.want)
	}
	w.HTTP.AwaitText("/metrics", http.StatusOK, "\npgsource_reload_failed 1\n")
	if f.Ping(0, 1, 2); f.Walsender(1) != replaced {
		t.Error("a refused file interrupted a connector")
	}

	// One is removed, and a secret has rotated.
	delete(settings, 2)
	f.ConfigureEach("", settings)
	f.WriteFile(harness.URLFile(0), f.Config.URL+"&connect_timeout=20")
	reload(fmt.Sprintf(`removed=[%q] unchanged=1`, f.Connector(2)))
	harness.Says(t, w.Log(), "retains WAL", "slot=pgsource_"+f.Connector(2))
	w.HTTP.AwaitText("/connectors/"+f.Connector(2)+"/status", http.StatusNotFound, "")
	w.HTTP.AwaitAnswer("/metrics", http.StatusOK, func(body string) bool {
		return strings.Contains(body, "\npgsource_reload_failed 0\n") && strings.Contains(body, "\npgsource_reloads_total 9\n") &&
			!strings.Contains(body, f.Connector(2))
	})
	f.Await("the slot to be free", func() bool { return f.Walsender(2) == 0 })

	// After a burst, the last file counts.
	for i := range 20 {
		if settings[1] = pacedBackfill(10 + i); i == 19 {
			settings[1], settings[2] = "", ""
		}
		f.ConfigureEach("", settings)
		f.BeginReload(w.Process)
		load.Await(1)
	}
	f.Ping(0, 1, 2)
	starts := regexp.MustCompile(`streaming: .*connector=` + f.Connector(0))
	if f.Walsender(0) != walsender || len(starts.FindAllString(w.Log(), -1)) != 1 {
		t.Error("the unchanged connector was interrupted")
	}

	// Another kafka block restarts them all.
	f.Config.File = strings.Replace(f.Config.File, "kafka {", "kafka {\ncompression = \"zstd\"", 1)
	reload("unchanged=0")
	f.Ping(0, 1, 2)

	load.Stop()
	w.Stop()
	if strings.Contains(w.Log(), harness.SecretMark) {
		t.Error("a password is in the log")
	}
	f.Drain()
	steady.Check()
	edited.Check()
	f.Converged("ping0", "ping1", "ping2")
}

func TestReloadRestartsAHaltedConnector(t *testing.T) {
	t.Parallel()
	f := newReloadFleet(t, 0, 3)
	settings := map[int]string{0: "", 1: `records { truncate = "halt" }`, 2: ""}
	f.ConfigureEach("", settings)
	f.WriteFile(harness.URLFile(2), f.Config.URL+"&user=nobody")
	p := f.Start()
	p.AwaitLog("halted: access_denied")
	f.Ping(0, 1)
	f.Exec("TRUNCATE ping1")
	p.AwaitLog("halted: table_truncated")
	f.HangUp(p, "unchanged=3")

	// One fix is in the file, and one in a secret's own file.
	settings[1] = ""
	f.ConfigureEach("", settings)
	f.WriteFile(harness.URLFile(2), f.Config.URL)
	f.HangUp(p, fmt.Sprintf("changed=[%q, %q]", f.Connector(1), f.Connector(2)))
	f.Await("the slot", func() bool { return strings.Count(p.Log(), "streaming:") == 4 })
	f.Ping(0, 1, 2)

	// The process ends when a reload leaves only halted connectors.
	settings[1] = `records { truncate = "halt" }`
	f.ConfigureEach("", settings)
	f.HangUp(p, "unchanged=2")
	f.Exec("TRUNCATE ping1")
	f.Await("a second halt", func() bool { return strings.Count(p.Log(), "] halted: table_truncated") == 2 })
	f.ConfigureEach("", map[int]string{1: settings[1]})
	f.BeginReload(p)
	p.Exits(1)
}

func TestReloadWithFlags(t *testing.T) {
	t.Parallel()
	f := newReloadFleet(t, 0, 2)
	f.ConfigureEach("", map[int]string{0: ""})
	p := f.Start("--connector", f.Connector(0))
	p.AwaitLog("streaming:")
	f.ConfigureEach("", map[int]string{0: "", 1: ""})
	f.HangUp(p, "added=[] changed=[] removed=[] unchanged=1")
	f.ConfigureEach("", map[int]string{1: ""})
	f.HangUp(p, harness.ReloadRefused, "has no connector")
	f.Ping(0)

	// The drain waits for the slot, which the first process holds.
	f.ConfigureEach("", map[int]string{0: ""})
	drain := f.Start("--drain")
	drain.AwaitLog("serving HTTP")
	f.HangUp(drain, harness.ReloadRefused, "--drain")
	p.Stop()
	drain.Exits(0)
}

func TestReloadOfWorkers(t *testing.T) {
	t.Parallel()
	f := newReloadFleet(t, 2, 4)
	first, second := f.Workers[0], f.Workers[1]
	tables := []harness.Accounts{harness.NewAccounts(f.Env, "accounts0", 300), harness.NewAccounts(f.Env, "accounts1", 300)}
	f.Exec("CREATE TABLE items1 (id int PRIMARY KEY)")
	cluster := fmt.Sprintf("cluster { group = %q }", f.Name)
	settings := map[int]string{0: "", 1: `records { truncate = "halt" }`}
	rollOut := func(texts ...string) {
		t.Helper()
		for _, w := range f.Workers {
			f.HangUp(w.Process, texts...)
		}
	}
	f.Connectors = 2
	f.ConfigureEach(cluster, settings)
	f.StartWorker(first)
	f.StartWorker(second)
	f.AwaitBalance(first, second)
	f.Ping(0, 1)
	load := f.LoadAccounts(tables...)
	before := f.Walsenders(f.Workers)

	// New connectors start on the first worker to have them, and are then spread.
	settings[2], settings[3], f.Connectors = "", "", 4
	f.ConfigureEach(cluster, settings)
	f.HangUp(first.Process, "unchanged=2")
	f.Await("both new connectors", func() bool { return len(first.Owned()) >= 2 && len(first.Owned())+len(second.Owned()) == 4 })
	f.HangUp(second.Process, "unchanged=2")
	f.AwaitBalance(first, second)
	f.Ping(0, 1, 2, 3)
	f.ExpectUndisturbed("new connectors", before, f.Workers)

	// A fix in the file ends a halt, on the same worker.
	owner := f.Workers[slices.IndexFunc(f.Workers, func(w *harness.Worker) bool { return slices.Contains(w.Owned(), 1) })]
	f.Exec("TRUNCATE items1")
	owner.AwaitLog("halted: table_truncated")
	before = f.Walsenders(f.Workers)
	delete(before, 1)
	settings[1] = ""
	f.ConfigureEach(cluster, settings)
	rollOut("unchanged=3")
	if f.Ping(0, 1, 2, 3); !slices.Contains(owner.Owned(), 1) {
		t.Error("the changed connector has moved")
	}
	f.Status(0)

	delete(settings, 2)
	delete(settings, 3)
	f.Connectors = 2
	f.ConfigureEach(cluster, settings)
	rollOut("unchanged=2")
	f.AwaitBalance(first, second)
	f.Await("the slots to be free", func() bool { return f.Walsender(2) == 0 && f.Walsender(3) == 0 })
	f.ExpectUndisturbed("reloads", map[int]int{0: before[0]}, f.Workers)

	// With another kafka block, each worker joins the group again.
	f.Config.File = strings.Replace(f.Config.File, "kafka {", "kafka {\ncompression = \"zstd\"", 1)
	rollOut("unchanged=0")
	f.Await("the workers to rejoin", func() bool {
		return strings.Count(first.Log(), "joined the group") > 1 && strings.Count(second.Log(), "joined the group") > 1
	})
	f.AwaitBalance(first, second)
	f.Ping(0, 1)

	load.Stop()
	first.Stop()
	second.Stop()
	f.ConfigureEach("", settings)
	f.Drain()
	for _, table := range tables {
		table.Check()
	}
}
