//go:build fetched

package schema

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// migrateDjango applies every migration, and calls step after each. It returns their number.
func migrateDjango(e *harness.Env, step func()) (migrations int) {
	e.T.Helper()
	python := os.Getenv("PGSOURCE_TEST_PYTHON")
	if python == "" {
		e.T.Fatal("PGSOURCE_TEST_PYTHON is not set: run make test-long RUN=Django")
	}
	cmd := exec.CommandContext(e.T.Context(), python, "testdata/django/migrate.py")
	cmd.Env, cmd.Stderr = append(os.Environ(), "DATABASE_URL="+e.DB.URL), os.Stderr
	in, err := cmd.StdinPipe()
	e.Must(err)
	out, err := cmd.StdoutPipe()
	e.Must(err)
	e.Must(cmd.Start())
	for lines := bufio.NewScanner(out); lines.Scan(); migrations++ {
		step()
		_, err = fmt.Fprintln(in)
		e.Must(err)
	}
	e.Must(cmd.Wait())
	return migrations
}

// The connector starts on an empty database, and is given no command.
func TestDjangoMigrationsNeedNoOperator(t *testing.T) {
	harness.OnlyIn(t, "test-long")
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Config.Connector, e.Rebackfills = unattendedSettings, 1000
	e.Exec(e.RepoFile("internal/test/e2e/schema/testdata/django/writes.sql"))
	p := e.Start()
	e.AwaitStreaming()
	load := e.Load(1, 5*time.Millisecond, func(random *rand.Rand) string {
		action := []string{"insert", "insert", "update", "update", "delete"}[random.IntN(5)]
		return `SELECT app.write(name, '` + action + `') FROM (SELECT name FROM app.tables() name ORDER BY random() LIMIT 1) one`
	})

	began := time.Now()
	migrations := migrateDjango(e, func() {
		e.Exec(`SELECT app.write(name, 'insert') FROM app.tables() name`)
		load.Await(30)
	})
	migrated := time.Now()

	// The writes go on until the repairs are done.
	e.AwaitCatalogPoll()
	e.Eventually(func() error {
		if status := e.Run(0, "status", "--json").Stdout(); strings.Contains(status, `"checking"`) {
			return fmt.Errorf("a table still waits for its repair: %s", status)
		}
		return nil
	})
	load.Stop()
	tables := map[string]string{}
	for _, name := range harness.Query[[]string](e, `SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'public'`) {
		tables[name] = ""
	}
	e.Eventually(func() error {
		for table, err := range e.CompareAll(tables) {
			return fmt.Errorf("the topic of %s is wrong: %w", table, err)
		}
		return nil
	})
	settled := time.Now()

	if found := e.Verdicts(0); len(found) != len(tables) {
		t.Errorf("verify compared %d tables of %d", len(found), len(tables))
	}
	for table, report := range e.ReadTableReports() {
		if report.NeedsBackfill != "" || report.Problem.Reason != "" {
			t.Errorf("%s is flagged: %+v", table, report)
		}
	}
	p.Stop()

	var filled, repaired, repairs int
	for table := range tables {
		if harness.Query[bool](e, `SELECT EXISTS (TABLE `+table+`)`) {
			filled++
		}
		n := harness.LogLines(p.Log(), "repair started", table)
		repaired, repairs = repaired+min(n, 1), repairs+n
	}
	t.Logf("%d migrations in %v, under %d writes; %d tables, %d with rows; %d repairs of %d tables; all equal %v after the last migration",
		migrations, migrated.Sub(began).Round(time.Second), load.Commits(), len(tables), filled, repairs, repaired, settled.Sub(migrated).Round(time.Second))
	if repairs == 0 || filled < len(tables)*9/10 {
		t.Error("with no repair or with many empty tables, the run shows little")
	}
}
