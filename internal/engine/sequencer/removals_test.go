package sequencer

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/snapshot"
)

// sharing has the tables a and b in one topic, with these values in their tags.
func (r *rig) sharing(a, b string) *rig {
	r.options.Config.Overrides = map[config.TableName]config.Table{
		nameOf(tableA): {Topic: "c.public.all", Shared: true, TableValue: a}, nameOf(tableB): {Topic: "c.public.all", Shared: true, TableValue: b},
	}
	return r
}

// dropA has the stream reach a poll without table a, and commits nothing.
func (r *rig) dropA() {
	r.defs, r.lsn = nil, r.lsn+10
	r.Observe(r.poll())
	r.keepalive()
}

// remove has the comparison find keys, and the reader deliver their deletes.
func (r *rig) remove(last bool, keys ...string) {
	r.compared(r.comparison(), health.Differences{Ghosts: 2})
	chunk := snapshot.Chunk{Kind: snapshot.Rows, Snapshot: r.horizon(), Last: last, Suspects: len(keys), Bucket: 3}
	for _, key := range keys {
		chunk.Ghosts = append(chunk.Ghosts, snapshot.Ghost{Key: []byte(key)})
	}
	r.deliver(chunk)
}

func TestRemovalWaitsForTheTablesLastRecordsAndOutlivesACrash(t *testing.T) {
	r := newRig(t).sharing("x", "y").copied()
	r.Feed(r.transaction(insert(tableA, 1)))
	r.dropA()
	equal(t, "comparison while a row is not durable", r.comparison(), nil)
	r.commit()
	r.remove(false, "1")
	equal(t, "records", r.commit(), "d all1")

	subject := r.start().comparison().Subjects[0]
	equal(t, "comparison after the crash", fmt.Sprint(subject.Layout.Tag, subject.FirstBucket), "{__table x} 3")
	r.remove(true, "2")
	equal(t, "records", r.commit(), "d all2")
	equal(t, "jobs", r.remaining(), "")
}

func TestTableThatTakesOverATagEndsItsRemoval(t *testing.T) {
	r := newRig(t).sharing("x", "x").copied()
	r.dropA()
	r.commit()
	c := r.comparison()
	r.defs = append(r.defs, define(tableB))
	r.tick()
	r.compared(c, health.Differences{Ghosts: 1})
	equal(t, "the repair's task", r.Task(1), nil)
	equal(t, "records", r.commit(), "")
	equal(t, "token", r.remaining(), "b, deletes b")
}

func TestRemovalTakesInATagThatOnlyTheBacklogHad(t *testing.T) {
	r := newRig(t).sharing("x", "y").copied()
	r.defs = nil
	r.sharing("z", "y").start()
	equal(t, "leftovers", r.remaining(), "tag x of a, tag z of a")
}

func TestTableThatIsExcludedBeforeItsDropKeepsItsRows(t *testing.T) {
	r := newRig(t).sharing("x", "y").copied()
	r.defs, r.unselected, r.options.Config.ExcludeTables = nil, r.defs, []config.Pattern{{Name: nameOf(tableA)}}
	r.start().unselected = nil
	r.start().tick()
	equal(t, "leftovers", r.remaining(), "")
}

func TestRemovalThatFailsStaysVisible(t *testing.T) {
	r := newRig(t).sharing("x", "y")
	r.copied().dropA()
	r.commit()
	r.Compared(r.comparison(), nil, fault.New(fault.AccessDenied, "the topic may not be read"))
	r.tick()
	equal(t, "is failing while it rests", r.summary(tableA).Failing != nil, true)

	r.wait(job.Backoff(0))
	r.compared(r.comparison(), health.Differences{})
	r.tick()
	equal(t, "afterwards", r.summary(tableA), health.Summary{})
}
