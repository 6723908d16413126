package compat

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// inSource returns the first group of each match of a pattern in the product's code.
func inSource(e *harness.Env, pattern string) (found []string) {
	wanted := regexp.MustCompile(pattern)
	source := os.DirFS(e.Source())
	e.Must(fs.WalkDir(source, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := fs.ReadFile(source, name)
		for _, match := range wanted.FindAllSubmatch(text, -1) {
			found = append(found, string(match[1]))
		}
		return err
	}))
	return found
}

// No run shows every reason. TestEveryRemedyWorks sees each of these constants in a real halt.
func TestHaltReasons(t *testing.T) {
	t.Parallel()
	e := withoutServers(t)
	expectKept(e, "halts.txt", inSource(e, ` Reason = "(\w+)"`))
}

// Between them, the releases' examples use every Go name that their manuals do.
func TestEmbeddingExampleOfEachReleaseCompiles(t *testing.T) {
	t.Parallel()
	e := &harness.Env{T: t}
	present := e.Source()
	for _, release := range harness.Releases {
		e.Use(release)
		example := filepath.Join(e.Source(), "examples", "embed", "main.go")
		out, err := exec.Command("go", "build", "-C", present, "-o", os.DevNull, example).CombinedOutput()
		if err != nil {
			t.Errorf("examples/embed of release %s: %v\n%s", release.Name, err, out)
		}
	}
}
