package harness

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/pgsource/pgsource/testenv"
)

// Releases are the versions that the present code must be able to follow, oldest first.
var Releases = []*Release{
	newRelease("d8eb6aad351bf654222771d823b652cbcc0b2932"),
	newRelease("81672acefa917317d344206bdc27b4e8195bf77c"),
}

// Release is a released version. It is built from git history on first use.
type Release struct {
	// Name is the start of the commit's hash.
	Name           string
	source, binary func() (string, error)
}

// Use chooses the version of the processes started from now on. Nil is the present code.
func (e *Env) Use(release *Release) { e.release = release }

// UseRelease is Use for the first release, or for the present code.
func (e *Env) UseRelease(released bool) {
	if e.Use(nil); released {
		e.Use(Releases[0])
	}
}

// Source returns the directory that holds the source code of the version in use.
func (e *Env) Source() string {
	e.T.Helper()
	source := root
	if e.release != nil {
		source = e.release.source
	}
	dir, err := source()
	e.Must(err)
	return dir
}

func newRelease(commit string) *Release {
	r := &Release{Name: commit[:7]}
	r.source = sync.OnceValues(func() (string, error) { return unpack(commit) })
	r.binary = sync.OnceValues(func() (string, error) {
		source, err := r.source()
		if err != nil {
			return "", err
		}
		path := filepath.Join(source, "pgsource")
		// With -trimpath, Go's build cache serves although the directory is new.
		if out, err := exec.Command("go", "build", "-C", source, "-buildvcs=false", "-trimpath", "-o", path, "./cmd/pgsource").CombinedOutput(); err != nil {
			return "", fmt.Errorf("build release %s: %w\n%s", r.Name, err, out)
		}
		return path, nil
	})
	return r
}

// unpack returns a new directory with the files of a commit.
func unpack(commit string) (string, error) {
	repository, err := root()
	if err != nil {
		return "", err
	}
	dir, err := testenv.TempDir()
	if err != nil {
		return "", err
	}
	archive := filepath.Join(dir, "source.tar")
	if out, err := exec.Command("git", "-C", repository, "archive", "--output", archive, commit).CombinedOutput(); err != nil {
		return "", fmt.Errorf("this test builds the released commit %s, so it needs a git clone with its history; "+
			"in a shallow clone, run `git fetch --unshallow`: %w\n%s", commit, err, out)
	}
	if out, err := exec.Command("tar", "-xf", archive, "-C", dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("unpack commit %s: %w\n%s", commit, err, out)
	}
	return dir, nil
}
