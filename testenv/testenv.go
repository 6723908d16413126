// Package testenv starts throwaway PostgreSQL and Apache Kafka servers on free
// loopback ports. A test package hands its TestMain to Main, and then uses the
// shared servers (SharedPostgres, SharedKafka) or, to configure or disturb one,
// its own (NewPostgres, NewKafka).
//
// Two environment variables choose the servers:
//
//	PGSOURCE_TEST_POSTGRES  a major version, or a directory that holds initdb
//	PGSOURCE_TEST_BROKERS   comma-separated brokers to use as the shared Kafka
package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/process"
)

// startTimeout is generous because tests share the machine with their servers.
const startTimeout = 4 * time.Minute

var cleanups struct {
	sync.Mutex
	funcs []func()
}

// Main runs the tests and then Cleanup. Call it from TestMain.
func Main(m *testing.M) {
	defer Cleanup()
	m.Run()
}

// Cleanup stops every server and removes every TempDir of this process.
func Cleanup() {
	cleanups.Lock()
	defer cleanups.Unlock()
	for _, f := range slices.Backward(cleanups.funcs) {
		f()
	}
	cleanups.funcs = nil
}

func atCleanup(f func()) {
	cleanups.Lock()
	defer cleanups.Unlock()
	cleanups.funcs = append(cleanups.funcs, f)
}

const tempPattern = "pgsource-testenv-%d-"

// TempDir makes a directory that lasts until Cleanup. If the process dies
// first, the next one to call TempDir removes it.
func TempDir() (string, error) {
	removeOrphanedDirs()
	dir, err := os.MkdirTemp("", fmt.Sprintf(tempPattern, os.Getpid()))
	if err != nil {
		return "", err
	}
	atCleanup(func() { _ = os.RemoveAll(dir) })
	return dir, nil
}

var removeOrphanedDirs = sync.OnceFunc(func() {
	entries, _ := os.ReadDir(os.TempDir())
	for _, entry := range entries {
		var pid int
		if _, err := fmt.Sscanf(entry.Name(), tempPattern, &pid); err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_ = os.RemoveAll(filepath.Join(os.TempDir(), entry.Name()))
		}
	}
})

// UniqueName returns a name that is valid for a database, role, slot, connector
// or topic, and that no other test on a shared server has.
func UniqueName() string { return "t" + strings.ToLower(rand.Text()[:10]) }

// run runs a tool to its end, and puts its output in the error.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("run %s: %w\n%s", filepath.Base(cmd.Path), err, out)
	}
	return nil
}

// launch starts a server that appends its output to logFile.
func launch(cmd *exec.Cmd, fatal syscall.Signal, logFile string) (*process.Process, error) {
	log, err := os.OpenFile(logFile, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	return process.Start(cmd, fatal)
}

// awaitReady repeats probe until it succeeds or the server ends.
func awaitReady(server *process.Process, logFile string, probe func(context.Context) error) error {
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(25 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		err := probe(ctx)
		cancel()
		if err == nil {
			return nil
		}
		if server.Exited() || time.Now().After(deadline) {
			log, _ := os.ReadFile(logFile)
			return fmt.Errorf("server did not come up: %w; its log ends:\n%s", err, log[max(0, len(log)-4000):])
		}
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
