// Package harness tests the built binary from outside, as a user would. It
// imports none of the product. The entry point is New:
//
//	e := harness.New(t)
//	e.Exec(`CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)`)
//	e.Config.Connector = `backfill { chunk_rows = 1 }`
//	e.Drain()
//	e.Converged("items")
//
// Methods fail the test instead of returning errors, so call them from its goroutine.
package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/testenv"
)

// Patience bounds every wait. Only a failing test uses it up.
const Patience = 3 * time.Minute

// Env is one connector's world: a database, a Kafka cluster and a configuration.
type Env struct {
	T        testing.TB
	Postgres *testenv.Postgres
	Kafka    *testenv.Kafka
	DB       *testenv.Database
	// Name is the connector's name, and so its topic prefix.
	Name string
	// Dir is the binary's working directory.
	Dir string
	// Config is written to pgsource.hcl in Dir each time that the binary starts.
	Config Config
	// Environ holds further NAME=value variables for the binary.
	Environ []string
	// Rebackfills is the number of backfill rows after the first that a key may have.
	Rebackfills int

	latest *Process
	// release is nil for the present code.
	release *Release
}

// Config is the configuration file.
type Config struct {
	Brokers []string
	// URL is that of the database's owner, who is no superuser.
	URL string
	// Tables starts as ["public.*"]; nil leaves the attribute out.
	Tables []string
	// These are HCL to add at the top level and inside the blocks so named.
	Top, Kafka, Connector, Postgres string
	// File, if set, is the whole file instead.
	File string
}

// Servers says where a test runs. A nil server is the shared one.
type Servers struct {
	Postgres *testenv.Postgres
	Kafka    *testenv.Kafka
	// DatabaseOptions are those of CREATE DATABASE.
	DatabaseOptions string
}

// New returns an empty database and unused topic names on the shared servers.
func New(tb testing.TB) *Env {
	tb.Helper()
	return NewOn(tb, Servers{})
}

// NewPrivate is New on a PostgreSQL of the test's own, with further lines of
// postgresql.conf. Use it to disturb the server or to hold a transaction open.
func NewPrivate(tb testing.TB, settings ...string) *Env {
	tb.Helper()
	return NewOn(tb, Servers{Postgres: testenv.NewPostgres(tb, settings...)})
}

// NewFiltering is New if the chosen version has row filters, and else on a later one.
func NewFiltering(tb testing.TB) *Env {
	tb.Helper()
	if testenv.SharedPostgres(tb).Major >= 15 {
		return New(tb)
	}
	return NewOn(tb, Servers{Postgres: testenv.NewPrimary(tb)})
}

// NewOn is New on the given servers.
func NewOn(tb testing.TB, on Servers) *Env {
	tb.Helper()
	if on.Postgres == nil {
		on.Postgres = testenv.SharedPostgres(tb)
	}
	if on.Kafka == nil {
		on.Kafka = testenv.SharedKafka(tb)
	}
	db := on.Postgres.NewDatabase(tb, on.DatabaseOptions)
	e := &Env{
		T: tb, Postgres: on.Postgres, Kafka: on.Kafka, DB: db, Name: db.Name, Dir: tb.TempDir(),
		Config: Config{Brokers: on.Kafka.Brokers, URL: db.URL, Tables: []string{"public.*"}},
	}
	tb.Cleanup(e.deleteTopics)
	return e
}

// Slot returns the default name of both slot and publication.
func (e *Env) Slot() string { return "pgsource_" + e.Name }

// OffsetsTopic returns the name of this test's own offsets topic.
func (e *Env) OffsetsTopic() string { return e.Name + "-offsets" }

// HCL returns the text of the configuration file.
func (e *Env) HCL() string {
	c := e.Config
	if c.File != "" {
		return c.File
	}
	tables := ""
	if c.Tables != nil {
		tables = "tables = " + hclList(c.Tables)
	}
	return fmt.Sprintf(`%s
kafka {
  brokers       = %s
  offsets_topic = %q
  %s
}

connector %q {
  postgres {
    url = %s
    %s
  }
  %s
  %s
}
`, c.Top, hclList(c.Brokers), e.OffsetsTopic(), c.Kafka, e.Name, hclString(c.URL), c.Postgres, tables, c.Connector)
}

func hclString(s string) string {
	return strings.NewReplacer("${", "$${", "%{", "%%{").Replace(strconv.Quote(s))
}

func hclList(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = hclString(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// WriteFile writes a file in Dir and returns its path.
func (e *Env) WriteFile(name, text string) string {
	e.T.Helper()
	path := filepath.Join(e.Dir, name)
	// A process that is starting must not read half a file.
	e.Must(os.WriteFile(path+".new", []byte(text), 0o600))
	e.Must(os.Rename(path+".new", path))
	return path
}

// Must fails the test on an error.
func (e *Env) Must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

func (e *Env) context() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), Patience)
}

// Await polls until the condition holds.
func (e *Env) Await(what string, condition func() bool) {
	e.T.Helper()
	e.Eventually(func() error {
		if !condition() {
			return fmt.Errorf("still waiting for %s", what)
		}
		return nil
	})
}

// Eventually polls until check returns nil. It gives up early if the process
// that was started last has failed by itself.
func (e *Env) Eventually(check func() error) {
	e.T.Helper()
	for start := time.Now(); ; {
		failed, began := e.latest != nil && e.latest.failedUnnoticed(), time.Now()
		switch err := check(); {
		case err == nil:
			return
		case failed:
			e.T.Fatalf("pgsource exited with %d: %v", e.latest.child.ExitCode(), err)
		case time.Since(start) > Patience:
			e.T.Fatalf("after %v: %v", Patience, err)
		}
		// A costly check, such as running status, leaves most of the time to what it waits for.
		time.Sleep(min(max(10*time.Millisecond+time.Since(start)/10, 3*time.Since(began)), time.Second))
	}
}
