package versions

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func forEachRelease(t *testing.T, test func(*testing.T, *harness.Release)) {
	for _, release := range harness.Releases {
		t.Run(release.Name, func(t *testing.T) {
			t.Parallel()
			test(t, release)
		})
	}
}

// Converged refuses a second backfill row for a key, and any repeated change.
func TestPresentCodeFinishesTheBackfillOfARelease(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, release *harness.Release) {
		const rows = 3000
		e := harness.New(t)
		e.Exec(`CREATE TYPE mood AS ENUM ('calm', 'glad');
			CREATE TABLE done (id int PRIMARY KEY, n int, m mood, secret text); INSERT INTO done SELECT i, 0, 'calm' FROM generate_series(1, 20) i;
			CREATE TABLE done_keyless (n int); ALTER TABLE done_keyless REPLICA IDENTITY FULL; INSERT INTO done_keyless VALUES (1), (2);
			CREATE TABLE done_parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
			CREATE TABLE done_parts_1 PARTITION OF done_parts FOR VALUES FROM (0) TO (100); INSERT INTO done_parts VALUES (1), (2)`)
		const exclusion = `table "public.done" { exclude_columns = ["secret"] }` + "\n"
		e.Config.Connector = exclusion
		e.Use(release)
		e.Drain()
		finished := []string{"done", "done_keyless", "done_parts"}
		backfillOps := func() (ops string) {
			for _, table := range finished {
				ops += table + ":" + strings.ReplaceAll(e.Ops(table), "u", "") + " "
			}
			return ops
		}
		before := backfillOps()

		for _, table := range []string{"half", "queued"} {
			e.Exec(harness.OnTable(table, fmt.Sprintf(`CREATE TABLE @ (id int PRIMARY KEY, n int); INSERT INTO @ SELECT i, 0 FROM generate_series(1, %d) i`, rows)))
		}
		load := e.Load(2, 5*time.Millisecond, func(r *rand.Rand) string {
			id := r.IntN(rows) + 1
			return fmt.Sprintf("UPDATE done SET n = n + 1 WHERE id = %d; UPDATE half SET n = n + 1 WHERE id = %d; UPDATE queued SET n = n + 1 WHERE id = %[2]d", id%20+1, id)
		})
		e.Config.Connector = exclusion + harness.Paced(10, 20)
		old := e.Start()
		old.AwaitLog("backfill started")
		e.Await("some chunks", func() bool { return e.BackfillRowsIn("half")+e.BackfillRowsIn("queued") >= 25 })
		old.Kill()
		if strings.Contains(old.Log(), "backfill finished") {
			t.Fatal("the release did not die in the middle of a table")
		}
		load.Await(10)

		e.Use(nil)
		e.Config.Connector = exclusion + harness.Paced(200, 0)
		present := e.Start()
		present.AwaitLog("backfill complete")
		load.Stop()
		present.Stop()
		e.Drain()
		e.Converged("half", "queued", "done_keyless", "done_parts")
		e.ExpectFolds("done", "SELECT id, n, m FROM done")
		if after := backfillOps(); after != before {
			t.Errorf("finished tables were backfilled again: besides updates they had %s, and now have %s", before, after)
		}
		if updates := int64(strings.Count(e.Ops("done"), "u")); updates != load.Commits() {
			t.Errorf("the topic has %d updates after %d transactions", updates, load.Commits())
		}
		e.Run(0, "verify")
		if report := e.Run(0, "status", "--json").Stdout(); strings.Contains(report, "needs_backfill") {
			t.Errorf("the upgrade alone has made a table need a backfill:\n%s", report)
		}
	})
}

func TestClusterRollsFromARelease(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, release *harness.Release) {
		f := harness.NewFleet(harness.New(t), 2, 2)
		tables := []string{"items0", "items1"}
		for _, table := range tables {
			f.Exec(harness.OnTable(table, harness.ThreeRows))
		}
		f.Configure(true)
		f.Use(release)
		for _, w := range f.Workers {
			f.StartWorker(w)
		}
		f.AwaitBalance(f.Workers...)
		f.AwaitConverged("items0", "items1")
		load := f.Load(1, 5*time.Millisecond, func(r *rand.Rand) string {
			return fmt.Sprintf("UPDATE items0 SET n = n + 1 WHERE id = %d; UPDATE items1 SET n = n + 1 WHERE id = %[1]d", r.IntN(3)+1)
		})

		// After the first step the versions share the group. The released worker has by
		// then run both connectors, and the present one does so in the second step.
		f.Use(nil)
		for i, w := range f.Workers {
			load.Await(10)
			w.Stop()
			f.AwaitBalance(f.Workers[1-i])
			f.Ping(0, 1)
			f.StartWorker(w)
			f.AwaitBalance(f.Workers...)
			f.Ping(0, 1)
			if workers := f.Status(0).Cluster.Workers; len(workers) != 2 {
				t.Errorf("status shows the workers %v", workers)
			}
		}
		load.Stop()
		f.AwaitConverged("items0", "items1", "ping0", "ping1")
		for _, table := range tables {
			if ops := f.Ops(table); strings.Count(ops, "r") != 3 || int64(len(ops)) != 3+load.Commits() {
				t.Errorf("after 3 rows and %d updates, %s has %s", load.Commits(), table, ops)
			}
		}
	})
}
