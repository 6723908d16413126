package versions

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestReleaseHaltsOnWhatThePresentCodeStored(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, release *harness.Release) {
		e := harness.New(t)
		e.Config.Connector = "topics { partitions = 1 }"
		e.Exec(harness.OnTable("items", harness.ThreeRows))
		e.Use(release)
		e.Drain()
		e.Exec(`INSERT INTO items VALUES (4)`)
		e.Use(nil)
		e.Drain()

		e.Exec(`INSERT INTO items VALUES (5);` + harness.OnTable("later", harness.ThreeRows))
		e.Use(release)
		e.DrainHalts("a later version of pgsource")
		e.ExpectOps("items", "rrrc")
		e.ExpectOps("later", "")

		e.Use(nil)
		e.Drain()
		e.ExpectOps("items", "rrrcc")
		e.Converged("items", "later")
	})
}

func TestClusterWithAnOldWorkerHaltsAndLosesNothing(t *testing.T) {
	t.Parallel()
	forEachRelease(t, func(t *testing.T, release *harness.Release) {
		f := harness.NewFleet(harness.New(t), 2, 1)
		old, present := f.Workers[0], f.Workers[1]
		start := func(w *harness.Worker, version *harness.Release) {
			f.Use(version)
			f.StartWorker(w)
			f.Use(nil)
			w.AwaitReady()
		}
		f.Exec(harness.OnTable("items0", harness.ThreeRows))
		f.Configure(true)
		start(old, release)
		f.AwaitConverged("items0")
		load := f.Load(1, 10*time.Millisecond, func(*rand.Rand) string { return "UPDATE items0 SET n = n + 1 WHERE id = 1" })

		start(present, nil)
		old.Stop()
		f.Ping(0)

		// The connector goes back to a worker that has not been upgraded.
		start(old, release)
		present.Stop()
		old.AwaitLog("a later version of pgsource")
		f.AwaitStatus("the halt", func(s harness.ConnectorStatus) bool { return s.State == "halted" })
		delivered := f.Ops("items0")
		load.Await(10)
		start(present, nil)
		old.Stop()
		f.AwaitBalance(present)
		if ops := f.Ops("items0"); len(ops) != len(delivered) {
			t.Errorf("the topic grew from %d records to %d while the connector was halted", len(delivered), len(ops))
		}

		f.Run(0, "resume")
		load.Stop()
		f.Ping(0)
		f.AwaitConverged("items0", "ping0")
		if ops := f.Ops("items0"); strings.Count(ops, "r") != 3 || int64(len(ops)) != 3+load.Commits() {
			t.Errorf("after 3 rows and %d updates, the topic has %s", load.Commits(), ops)
		}
	})
}
