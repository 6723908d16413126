package harness

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// One of these is in the log line that ends a reload.
const (
	ReloadApplied = " reloaded: "
	ReloadRefused = " reload refused"
)

var reloadOutcome = regexp.MustCompile(`(?m)(` + ReloadApplied + `|` + ReloadRefused + `).*$`)

// HangUp writes the file, sends SIGHUP, and expects each text in the line that ends the reload.
func (e *Env) HangUp(p *Process, texts ...string) {
	e.T.Helper()
	e.AwaitReload(p, e.BeginReload(p), texts...)
}

// BeginReload returns the length of the log before the signal.
func (e *Env) BeginReload(p *Process) (heard int) {
	e.WriteFile("pgsource.hcl", e.HCL())
	heard = len(p.Log())
	p.Signal(syscall.SIGHUP)
	return heard
}

// AwaitReload expects each text in the line that ends the reload; see BeginReload.
func (e *Env) AwaitReload(p *Process, heard int, texts ...string) {
	e.T.Helper()
	var outcome string
	e.Await("the reload to end", func() bool {
		outcome = reloadOutcome.FindString(p.Log()[heard:])
		return outcome != "" || p.Exited()
	})
	for _, text := range texts {
		if !strings.Contains(outcome, text) {
			e.T.Fatalf("the reload ended with %q, without %q", outcome, text)
		}
	}
}

// ConfigureEach is Configure for the given connectors, each with its own settings. Their
// URL is in the file that URLFile names.
func (f *Fleet) ConfigureEach(top string, settings map[int]string) {
	file := fmt.Sprintf("kafka {\nbrokers = [env(\"BROKERS\")]\noffsets_topic = %q\n}\nhttp { listen = env(\"LISTEN\") }\n%s\n", f.OffsetsTopic(), top)
	for _, i := range slices.Sorted(maps.Keys(settings)) {
		file += fmt.Sprintf("connector %q {\npostgres { url = file(%q) }\ntables = [\"public.*%d\"]\ntopics { prefix = %q }\n%s\n}\n",
			f.Connector(i), URLFile(i), i, f.Name, settings[i])
	}
	f.Config.File = file
}

// URLFile names the file that holds a connector's URL.
func URLFile(connector int) string { return fmt.Sprint("url", connector) }

// LoadAccounts writes to the tables of connectors that stream.
func (f *Fleet) LoadAccounts(tables ...Accounts) *Load {
	return f.Load(1, 20*time.Millisecond, func(random *rand.Rand) string { return tables[random.IntN(len(tables))].Transaction(random) })
}
