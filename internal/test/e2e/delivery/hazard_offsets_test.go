package delivery

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

const offsetsLost = "has lost this connector's records"

// replaceOffsetsTopic does it before the process can notice that the topic is gone.
func replaceOffsetsTopic(e *harness.Env, p *harness.Process, policy string) {
	e.T.Helper()
	p.Freeze()
	defer p.Thaw()
	e.DeleteTopics(e.OffsetsTopic())
	e.CreateTopic(e.OffsetsTopic(), policy)
}

func TestHazardOffsetsAreLostInALargeTransaction(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		harm func(*harness.Env, *harness.Process)
		// forgets says that no process was left to remember the pause.
		forgets bool
	}{
		"deleted":       {harm: func(e *harness.Env, _ *harness.Process) { e.DeleteTopics(e.OffsetsTopic()) }},
		"created again": {harm: func(e *harness.Env, p *harness.Process) { replaceOffsetsTopic(e, p, "compact") }},
		"created again with the broker's defaults": {harm: func(e *harness.Env, p *harness.Process) {
			replaceOffsetsTopic(e, p, "delete")
			p.Halts("topic_invalid", "--add-config cleanup.policy=compact")
			e.AlterTopic(e.OffsetsTopic(), "cleanup.policy=compact")
		}},
		"emptied": {harm: func(e *harness.Env, _ *harness.Process) {
			e.AlterTopic(e.OffsetsTopic(), "retention.ms=-1", "cleanup.policy=compact,delete")
			var all kadm.Offsets
			all.AddOffset(e.OffsetsTopic(), 0, -1, -1)
			deleted, err := kadm.NewClient(e.Client()).DeleteRecords(e.T.Context(), all)
			e.Must(errors.Join(err, deleted.Error()))
		}},
		"deleted after a crash": {forgets: true, harm: func(e *harness.Env, p *harness.Process) {
			p.Kill()
			e.DeleteTopics(e.OffsetsTopic())
			harness.Says(e.T, e.Run(1, "check").Stdout(), offsetsLost)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			harness.LongUnless(t, name, "deleted", "created again")
			t.Parallel()
			e := harness.New(t)
			e.Rebackfills = 1
			e.Exec(harness.OnTable("items", harness.ThreeRows))
			p := e.Start()
			p.AwaitLog("backfill complete")
			e.Run(0, "pause", "--backfill")
			p.AwaitLog("request served")
			e.Exec(`INSERT INTO items SELECT i, i, repeat('x', 4000) FROM generate_series(4, $1::int) i`, harness.Sized(8000, 150_000))
			e.AwaitRecords("items", 4)

			if c.harm(e, p); !p.Exited() {
				p.Halts("offsets_invalid", offsetsLost)
			}
			e.DrainHalts("offsets_invalid", offsetsLost, "pgsource recover")
			harness.Says(t, e.Run(1, "check").Stdout(), offsetsLost)
			seen := map[string]bool{}
			e.Scan(e.Topic("items"), func(r *kgo.Record) {
				if seen[string(r.Key)] {
					t.Fatalf("key %s was delivered twice", r.Key)
				}
				seen[string(r.Key)] = true
			})

			e.Exec(`DELETE FROM items WHERE id = 2 OR id > 50 AND id % 100 <> 0`)
			e.Recovers("offsets_invalid true [public.items] []")
			if !c.forgets {
				harness.Says(t, e.Run(0, "check").Stdout(), "the backfill is paused")
				e.Run(0, "resume", "--backfill")
			}
			e.Drain()
			e.FoldsToTable("items")
		})
	}
}

// With empty tables, only the running process can know that there was an earlier run.
func TestHazardLostOffsetsDoNotLiftAPause(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY)`)
	p := e.Start()
	p.AwaitLog("backfill complete")
	e.Run(0, "pause")
	p.AwaitLog("request served")
	e.Exec(`INSERT INTO items VALUES (1)`)
	e.DeleteTopics(e.OffsetsTopic())
	p.Halts(offsetsLost)
	e.DrainHalts(offsetsLost)
	e.Recovers("offsets_invalid true [public.items] []")
	harness.Says(t, e.Run(0, "check").Stdout(), "the connector is paused")
	e.ExpectOps("items", "")
}

func TestNoOffsetsAreNoLossOnAFirstRun(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Rebackfills = 3
	e.Exec(harness.OneItem)
	e.Drain()

	// After a teardown, on a slot that is there before the run.
	e.Run(0, "teardown", "--yes")
	e.Exec("CREATE PUBLICATION " + e.Slot() + " FOR TABLE items")
	e.Admin(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, e.Slot())
	e.Drain()

	// After everything was removed by hand.
	harness.DropSlot(e)
	e.DeleteTopics(e.OffsetsTopic())
	e.Drain()

	// With another offsets topic, which makes it another connector.
	e.Config.Connector = "topics { adopt = true }"
	e.Config.File = strings.Replace(e.HCL(), e.OffsetsTopic(), e.Name+"-moved", 1)
	e.Drain()
	e.Converged("items")

	// The same as a worker, which fences the last owner before its first epoch.
	e.Config.File = strings.Replace(e.HCL(), "-moved", "-moved-again", 1) + `cluster { group = "` + e.Name + `" }`
	p := e.Start()
	e.Await("the worker to start or halt", func() bool {
		return strings.Contains(p.Log(), "backfill complete") || strings.Contains(p.Log(), "halted")
	})
	harness.Says(t, p.Log(), "backfill complete")
}
