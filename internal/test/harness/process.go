package harness

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pgsource/pgsource/internal/test/process"
	"github.com/pgsource/pgsource/testenv"
)

var root = sync.OnceValues(func() (string, error) {
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(gomod))), err
})

// BinaryVariable is the environment variable that names a pgsource to test in place of a new build.
const BinaryVariable = "PGSOURCE_TEST_BINARY"

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(BinaryVariable); path != "" {
		return path, nil
	}
	dir, err := testenv.TempDir()
	if err != nil {
		return "", err
	}
	source, err := root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "pgsource")
	cmd := exec.Command("go", "build", "-C", source, "-o", path, "./cmd/pgsource")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build pgsource: %w\n%s", err, out)
	}
	// go test reuses a result unless a directory that the test opened has changed.
	return path, filepath.WalkDir(source, func(_ string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() && entry.Name() == ".git" {
			return fs.SkipDir
		}
		return nil
	})
})

// Binary returns the path of pgsource, which is built once. See also UseRelease.
func (e *Env) Binary() string {
	e.T.Helper()
	binary := build
	if e.release != nil {
		binary = e.release.binary
	}
	path, err := binary()
	e.Must(err)
	return path
}

// RepoFile returns the text of a file of the repository, such as "examples/shop.sql".
func (e *Env) RepoFile(name string) string {
	e.T.Helper()
	dir, err := root()
	e.Must(err)
	text, err := os.ReadFile(filepath.Join(dir, name))
	e.Must(err)
	return string(text)
}

// Process is one run of the binary. It is killed when the test ends, and its log
// is shown if the test failed.
type Process struct {
	env            *Env
	child          *process.Process
	stdout, stderr syncBuffer
	// noticed is set once the test has caused the end or asked for it.
	noticed bool
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// Spawn starts pgsource with any arguments. It finds Config by the default name.
func (e *Env) Spawn(args ...string) *Process {
	e.T.Helper()
	e.WriteFile("pgsource.hcl", e.HCL())
	p := &Process{env: e}
	cmd := exec.Command(e.Binary(), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = e.Dir, &p.stdout, &p.stderr
	cmd.Env = slices.Concat([]string{"HOME=" + e.Dir, "AWS_EC2_METADATA_DISABLED=true"}, e.Environ)
	var err error
	p.child, err = process.Start(cmd, syscall.SIGKILL)
	e.Must(err)
	e.latest = p
	e.T.Cleanup(func() {
		p.Kill()
		if _, race, found := strings.Cut(p.Log(), "WARNING: DATA RACE"); found {
			e.T.Errorf("pgsource has a data race:%.8000s", race)
		}
		if log := p.Log(); e.T.Failed() && log != "" {
			e.T.Logf("log of pgsource %s:\n%s", strings.Join(args, " "), log[max(0, len(log)-6000):])
			if strings.Contains(log, "could not decode the stream") {
				e.logWalsenderErrors()
			}
		}
	})
	return p
}

// walsenderError matches an error in a server's log, with its details, if a stream was being sent.
var walsenderError = regexp.MustCompile(`.* ERROR: .*\n(.* (DETAIL|HINT|CONTEXT): .*\n)*.* STATEMENT:  START_REPLICATION .*`)

// logWalsenderErrors shows the server's own words, which a halt leaves out as they can hold row values.
func (e *Env) logWalsenderErrors() {
	log, _ := os.ReadFile(e.Postgres.LogFile) // the test has failed already
	e.T.Logf("errors of the server's walsenders:\n%s", strings.Join(walsenderError.FindAllString(string(log), -1), "\n"))
}

// Start starts pgsource run.
func (e *Env) Start(flags ...string) *Process {
	e.T.Helper()
	return e.Spawn(append([]string{"run"}, flags...)...)
}

// Run runs pgsource with any arguments to its end, and expects the exit status.
func (e *Env) Run(status int, args ...string) *Process {
	e.T.Helper()
	return e.Spawn(args...).Exits(status)
}

// Drain runs pgsource run --drain and expects success.
func (e *Env) Drain() *Process {
	e.T.Helper()
	return e.Run(0, "run", "--drain")
}

// DrainLeavesOut runs pgsource run --drain, and expects it to get to the end with a table or
// a row left out. Each text must be in the log.
func (e *Env) DrainLeavesOut(texts ...string) *Process {
	e.T.Helper()
	return e.DrainHalts(append(texts, "drained, but not all is delivered")...)
}

// DrainHalts runs pgsource run --drain and expects it to halt; see Process.Halts.
func (e *Env) DrainHalts(texts ...string) *Process {
	e.T.Helper()
	return e.Start("--drain").Halts(texts...)
}

// Log returns the standard error so far.
func (p *Process) Log() string { return p.stderr.String() }

// Stdout returns the standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// PID returns the process id.
func (p *Process) PID() int { return p.child.PID() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool { return p.child.Exited() }

func (p *Process) failedUnnoticed() bool { return !p.noticed && p.Exited() && p.child.ExitCode() != 0 }

// AwaitLog waits until the log holds text.
func (p *Process) AwaitLog(text string) {
	p.env.T.Helper()
	p.env.Await(fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.Log(), text) })
}

// Wait waits for the end and returns the exit status.
func (p *Process) Wait() int {
	p.env.T.Helper()
	p.noticed = true
	select {
	case <-p.child.Done():
	case <-time.After(Patience):
		p.child.End(syscall.SIGQUIT)
		p.env.T.Fatalf("pgsource did not exit within %v:\n%s", Patience, p.Log())
	}
	return p.child.ExitCode()
}

// Exits waits for the end and expects the exit status.
func (p *Process) Exits(status int) *Process {
	p.env.T.Helper()
	if got := p.Wait(); got != status {
		p.env.T.Fatalf("pgsource exited with %d, want %d\n%s", got, status, p.Stdout())
	}
	return p
}

// Halts expects exit status 1 and each text, such as the reason, in the log.
func (p *Process) Halts(texts ...string) *Process {
	p.env.T.Helper()
	p.Exits(1)
	for _, text := range texts {
		if !strings.Contains(p.Log(), text) {
			p.env.T.Fatalf("pgsource halted without %q in its log", text)
		}
	}
	return p
}

// Signal sends a signal.
func (p *Process) Signal(sig syscall.Signal) { p.child.Signal(sig) }

// Stop sends SIGTERM and expects a clean exit.
func (p *Process) Stop() {
	p.env.T.Helper()
	p.Signal(syscall.SIGTERM)
	p.Exits(0)
}

// Kill is kill -9.
func (p *Process) Kill() {
	p.noticed = true
	p.child.Kill()
}

// Freeze suspends the process. Its connections stay open and silent.
func (p *Process) Freeze() { p.child.Freeze() }

// Thaw resumes a frozen process.
func (p *Process) Thaw() { p.child.Thaw() }
