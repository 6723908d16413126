//go:build fetched

package schema

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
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

// The connector starts on an empty database, and is given no setting and no command.
func TestDjangoMigrationsNeedNoOperator(t *testing.T) {
	harness.OnlyIn(t, "test-long")
	t.Parallel()
	for _, s := range everyShape {
		t.Run(s.String(), func(t *testing.T) { followDjango(t, s) })
	}
}

func followDjango(t *testing.T, s shape) {
	e := harness.NewPrivate(t)
	e.Config.Connector = s.settings()
	e.Exec(e.RepoFile("internal/test/e2e/schema/testdata/django/writes.sql"))
	p := e.Start()
	e.AwaitStreaming()
	load := e.Load(1, 5*time.Millisecond, func(random *rand.Rand) string {
		action := []string{"insert", "insert", "update", "update", "delete"}[random.IntN(5)]
		return `SELECT app.write(name, '` + action + `') FROM (SELECT name FROM app.tables() name ORDER BY random() LIMIT 1) one`
	})

	began, compaction, steps := time.Now(), newCompaction(e), 0
	migrations := migrateDjango(e, func() {
		e.Exec(`SELECT app.write(name, 'insert') FROM app.tables() name`)
		load.Await(30)
		steps++
		if steps%20 == 0 {
			compaction.hurry()
		}
	})
	migrated := time.Now()

	// The writes go on until the repairs are done.
	e.AwaitCatalogPoll()
	settle := func() {
		e.AwaitStatus("the end of every job", func(status harness.ConnectorStatus) bool {
			return !slices.ContainsFunc(status.Tables, func(table harness.TableStatus) bool {
				return table.Checking != "" || table.AwaitsRepair || table.Backfill != "done"
			})
		})
	}
	settle()
	load.Stop()
	e.AwaitConfirmed()
	e.AwaitCatalogPoll()
	settle()
	compaction.await()
	tables := harness.Query[[]string](e, `SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'public'`)
	for table, err := range s.wrongTopics(e, tables) {
		t.Errorf("the topic of %s is wrong: %.1500v", table, err)
	}
	settled := time.Now()

	if found := e.Verdicts(0); len(found) != len(tables) {
		t.Errorf("verify compared %d tables of %d", len(found), len(tables))
	}
	expectNothingReported(e)
	p.Stop()

	var filled, repaired, repairs int
	for _, table := range tables {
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
