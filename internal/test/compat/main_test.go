package compat

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

var record = flag.Bool("record", false, "observe the newest release, and write its files in testdata/release")

// withdrawn has the lines of the release's files that were given up on purpose.
// Each needs an upgrade step in CHANGELOG.md.
var withdrawn = []string{}

func TestMain(m *testing.M) { testenv.Main(m) }

// observed makes e use the version to observe.
func observed(e *harness.Env) *harness.Env {
	if *record {
		e.Use(harness.Releases[len(harness.Releases)-1])
	}
	return e
}

// withoutServers returns an Env that can only run commands that connect to nothing.
func withoutServers(t *testing.T) *harness.Env {
	return observed(&harness.Env{T: t, Dir: t.TempDir()})
}

func save(e *harness.Env, name, content string) {
	e.T.Helper()
	path := filepath.Join("testdata", "release", name)
	e.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	e.Must(os.WriteFile(path, []byte(content), 0o644))
}

func saved(e *harness.Env, name string) []string {
	e.T.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", "release", name))
	e.Must(err)
	return lines(string(content))
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

// expectKept fails for each line of the release's file that is not among the facts.
func expectKept(e *harness.Env, name string, facts []string) {
	e.T.Helper()
	if len(facts) == 0 {
		e.T.Fatalf("observed nothing for %s", name)
	}
	if *record {
		slices.Sort(facts)
		save(e, name, strings.Join(slices.Compact(facts), "\n")+"\n")
		return
	}
	for _, fact := range saved(e, name) {
		if !slices.Contains(facts, fact) && !slices.Contains(withdrawn, fact) {
			e.T.Errorf("%s of the release has this, and the present code does not: %s", name, fact)
		}
	}
}
