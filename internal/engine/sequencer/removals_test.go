package sequencer

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/config"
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

func (r *rig) list(q *ListLeftovers, keys ...string) {
	for _, key := range keys {
		q.Keys = append(q.Keys, snapshot.Ghost{Key: []byte(key)})
	}
	r.Answer(q, nil)
}

func (r *rig) leftovers() string { return fmt.Sprint(r.stored(tableA).History.Route.Leftovers) }

func TestRemovalWaitsForTheTablesLastRecordsAndOutlivesACrash(t *testing.T) {
	r := newRig(t).sharing("x", "y").copied()
	r.Feed(r.transaction(insert(tableA, 1)))
	r.dropA()
	equal(t, "questions while a row is not durable", len(r.Questions()), 0)
	r.commit()
	r.list(asked[*ListLeftovers](r), "1")
	equal(t, "records", r.commit(), "d all1")
	equal(t, "the next part begins a list", asked[*ListLeftovers](r).First, false)

	r.start()
	q := asked[*ListLeftovers](r)
	equal(t, "question after the crash", fmt.Sprint(q.First, q.Tag, r.leftovers()), "true {__table x}[x]")
	r.list(q)
	equal(t, "records", r.commit(), "")
	equal(t, "leftovers", r.leftovers(), "[]")
}

func TestTableThatTakesOverATagEndsItsRemoval(t *testing.T) {
	r := newRig(t).sharing("x", "x").copied()
	r.dropA()
	r.commit()
	q := asked[*ListLeftovers](r)
	r.defs = append(r.defs, define(tableB))
	r.tick()
	r.list(q, "1")
	equal(t, "records", r.commit(), "")
	equal(t, "leftovers", r.leftovers(), "[]")
	equal(t, "token", r.remaining(), "b, repair b")
}

func TestRemovalTakesInATagThatOnlyTheBacklogHad(t *testing.T) {
	r := newRig(t).sharing("x", "y").copied()
	r.defs = nil
	r.sharing("z", "y").start()
	equal(t, "leftovers", r.leftovers(), "[x z]")
}

func TestTableThatIsExcludedBeforeItsDropKeepsItsRows(t *testing.T) {
	r := newRig(t).sharing("x", "y").copied()
	r.defs, r.options.Config.ExcludeTables = nil, []config.Pattern{{Name: nameOf(tableA)}}
	r.start().tick()
	equal(t, "leftovers", r.leftovers(), "[]")
}

func TestRemovalThatFailsStaysVisible(t *testing.T) {
	r := newRig(t).sharing("x", "y")
	r.options.Config.Isolate = true
	r.copied().dropA()
	r.commit()
	r.Answer(asked[*ListLeftovers](r), fault.New(fault.AccessDenied, "the topic may not be read"))
	r.tick()
	equal(t, "has a problem while it rests", r.stored(tableA).Problem != nil, true)

	r.time = r.time.Add(maxRetry)
	r.keepalive()
	r.commit()
	r.list(asked[*ListLeftovers](r))
	r.tick()
	equal(t, "has a problem afterwards", r.stored(tableA).Problem != nil, false)
}
