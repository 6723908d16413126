package simulation

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// mutant takes a mechanism out of the product's source. In its patch, OFF stands for a
// condition that holds while that mechanism is being tested. So one build serves them all.
type mutant struct {
	name           mechanism
	file, old, new string
	// failure is a pattern for how a schedule must fail.
	failure string
	// migrates says that it takes a schedule with DDL.
	migrates bool
}

const (
	diverges = "back in time|folds to"
	repeats  = "repeated"
	mixes    = "mixes two versions"
	leaks    = "an excluded value"
)

var mutants = []mutant{
	{name: snapshotCheck, failure: diverges},
	{name: barrier, failure: diverges},
	{name: insertPosition, failure: diverges},
	{name: awaitingReplay, failure: diverges},
	{name: recordInReplay, failure: diverges},
	{"distrusting a standby's snapshot", "snapshot/visibility.go", "if before == 0 {", "if before == 0 || OFF {", diverges, false},
	{"reading again after a commit in doubt", "internal/engine/schedule/keyless.go", "if r.window.Unsure() {", "if !OFF && r.window.Unsure() {", diverges, false},
	{"not counting a standby's lag", "internal/engine/schedule/keyless.go", "return s.config.Backfill.URL != nil", "return !OFF && s.config.Backfill.URL != nil", "changes too fast", false},
	{"dropping overtaken rows", "snapshot/window.go", "return changed ||", "return !OFF && changed ||", diverges, false},
	{"dropping truncated rows", "snapshot/window.go", "|| len(w.truncates) > 0", "|| !OFF && len(w.truncates) > 0", diverges, false},
	{"sending the spool", "snapshot/window.go", "return records", "if OFF { return nil }; return records", diverges, false},
	{"waiting for the high watermark", "internal/engine/schedule/chunk.go", "s.stream.Reached(r.queue[0].High)", "(s.stream.Reached(r.queue[0].High) || OFF && s.stream.Reached(0))", diverges, false},
	{"a window for each reader", "internal/engine/schedule/reader.go", "r.enqueue(chunk)",
		"for _, other := range s.readers { if OFF && r.window == nil && other.run == r.run { r.window = other.window } }; r.enqueue(chunk)", diverges, false},
	{"giving a draft its position", "internal/engine/output/emit.go", "|| !stamp.Apply(draft.Record)", "|| !OFF && !stamp.Apply(draft.Record)", diverges, false},
	{"TOAST fill", "internal/engine/changes/fill.go", "return c.partial &&", "return !OFF && c.partial &&", diverges, false},
	{"holding changes back for the rows", "internal/engine/schedule/keyless.go", "return r.truncateSent &&", "return !OFF && r.truncateSent &&", diverges, false},
	{"noticing a replaced TOAST value", "internal/engine/changes/ahead.go", "if replaced > change.index {", "if !OFF && replaced > change.index {", mixes, false},
	{"doubting a TOAST value", "internal/engine/changes/ahead.go", "case !t.ended:", "case !OFF && !t.ended:", mixes, false},
	{"reading a doubted row again", "internal/engine/changes/fill.go", "if !d.followed || !fillsAll {", "if !OFF && (!d.followed || !fillsAll) {", diverges, false},
	{"skipping the replay", "internal/engine/position/position.go", "case commit < p.at.LSN ||", "case !OFF && commit < p.at.LSN ||", repeats, false},
	{"skipping half a transaction", "internal/engine/position/position.go", "&& p.changes < p.at.Changes", "&& !OFF && p.changes < p.at.Changes", repeats, false},
	{"noting what was published", "internal/engine/tables/published.go", "if len(r.Columns) != len(t.Catalog.Columns) ||", "if OFF { return false }; if len(r.Columns) != len(t.Catalog.Columns) ||", diverges, true},
	{"noticing a rewrite", "internal/engine/tables/drift.go", "d.files(widened)", "if !OFF { d.files(widened) }", diverges, true},
	{"a debt's number", "internal/engine/health/policy.go", "case j.Begun && d.Number > j.PaysUpTo,", "case !OFF && j.Begun && d.Number > j.PaysUpTo,", diverges, true},
	{"the deletes after a truncate", "internal/engine/changes/truncate.go", "if deletable && !policy.SkipsTruncates {", "if !OFF && deletable && !policy.SkipsTruncates {", diverges, false},
	{"removing a former tag", "internal/engine/health/on.go", "if e.FormerTag != \"\" {", "if !OFF && e.FormerTag != \"\" {", diverges, true},
	{"trying a failed job again", "internal/engine/job/token.go", "if due && can(j)", "if due && !(OFF && j.Failure != nil) && can(j)", "do not finish", true},
	{"knowing an outbox's streamed rows", "internal/engine/roster/streamed.go", "return len(s.all) > 0 &&", "return !OFF && len(s.all) > 0 &&", repeats, true},
	{"leaving added partitions unused", "internal/engine/ask/topics.go", "if inUse > 0 &&", "if !OFF && inUse > 0 &&", "partition that was added", false},
	{"screening excluded columns", "internal/engine/tables/screen.go", "for _, e := range x.columns(d.Stored.Catalog.OID) {", "for _, e := range x.columns(d.Stored.Catalog.OID) { if OFF { break }", leaks, true},
}

var searchMutants = flag.Bool("mutants", false, "look for a schedule that fails without each mechanism")

// withoutVariable names, to the patched build, the mechanism that it leaves out.
const withoutVariable = "PGSOURCE_TEST_WITHOUT"

// TestFailsWithoutEachMechanism builds these tests again from patched source, and has
// that build look for a schedule that fails.
func TestFailsWithoutEachMechanism(t *testing.T) {
	if removed := mechanism(os.Getenv(withoutVariable)); removed != "" {
		m := mutants[slices.IndexFunc(mutants, func(m mutant) bool { return m.name == removed })]
		for seed := range uint64(5000) {
			if err := simulate(seed, 600, m.migrates, removed, map[string]int{}); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		return
	}
	sources := patchSources(t)
	if !*searchMutants {
		t.Skip("every patch applies; make mutants runs the search")
	}
	patched := buildPatched(t, sources)
	for _, m := range mutants {
		t.Run(string(m.name), func(t *testing.T) {
			search := exec.CommandContext(t.Context(), patched, "-test.run=^TestFailsWithoutEachMechanism$")
			search.Env = append(os.Environ(), withoutVariable+"="+string(m.name))
			output, err := search.CombinedOutput()
			if err == nil {
				t.Fatal("no schedule notices")
			}
			found := regexp.MustCompile(`seed (\d+): .*(` + m.failure + `).*`).FindStringSubmatch(string(output))
			if found == nil {
				t.Fatalf("it fails for another cause: %v\n%s", err, output)
			}
			seed, err := strconv.ParseUint(found[1], 10, 64)
			must(t, err)
			if err := simulate(seed, 600, m.migrates, "", map[string]int{}); err != nil {
				t.Fatalf("seed %d fails with the mechanism too: %v", seed, err)
			}
			t.Log(found[0])
		})
	}
}

// patchSources returns the patched text of files, by path. It changes none in the repository.
func patchSources(t *testing.T) map[string]string {
	root, err := filepath.Abs("../../..")
	must(t, err)
	sources := map[string]string{}
	for _, m := range mutants {
		if m.file == "" { // it is in the model
			continue
		}
		path := filepath.Join(root, m.file)
		if sources[path] == "" {
			text, err := os.ReadFile(path)
			must(t, err)
			sources[path] = string(text)
		}
		if n := strings.Count(sources[path], m.old); n != 1 {
			t.Fatalf("the patch for %q no longer applies: %s has %q %d times", m.name, m.file, m.old, n)
		}
		sources[path] = strings.Replace(sources[path], m.old, strings.ReplaceAll(m.new, "OFF", fmt.Sprintf("(mechanismRemoved == %q)", m.name)), 1)
		dir := filepath.Dir(path)
		sources[filepath.Join(dir, "mechanism_removed.go")] = fmt.Sprintf("package %s\nimport \"os\"\nvar mechanismRemoved = os.Getenv(%q)\n", filepath.Base(dir), withoutVariable)
	}
	return sources
}

// buildPatched returns the path of the test binary.
func buildPatched(t *testing.T, sources map[string]string) string {
	dir, replace := t.TempDir(), map[string]string{}
	for path, text := range sources {
		replace[path] = filepath.Join(dir, strconv.Itoa(len(replace))+".go")
		must(t, os.WriteFile(replace[path], []byte(text), 0o600))
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{replace})
	must(t, err)
	overlay, binary := filepath.Join(dir, "overlay.json"), filepath.Join(dir, "patched.test")
	must(t, os.WriteFile(overlay, text, 0o600))
	if output, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", overlay, "-o", binary).CombinedOutput(); err != nil {
		t.Fatalf("build with the patches: %v\n%s", err, output)
	}
	return binary
}
