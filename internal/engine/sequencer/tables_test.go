package sequencer

import (
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
)

func TestDropTakesEffectWhenTheStreamReachesIt(t *testing.T) {
	r := newRig(t).copied()
	input := r.transaction(insert(tableA, 1))
	r.defs = nil
	r.Observe(r.poll())
	r.commit()
	equal(t, "idle while the stream is behind", r.stored(tableA).Idle, false)
	r.Feed(input)
	equal(t, "records", r.commit(), "c a1")
	equal(t, "cause", r.stored(tableA).Left, "it was dropped")
}

func TestRecreatedTableIsVoidedAndBackfilled(t *testing.T) {
	r := newRig(t).copied()
	r.defs[0] = define(tableB)
	r.defs[0].Name = nameOf(tableA)
	equal(t, "records", r.tick(), "t a")
	equal(t, "to backfill", r.remaining(), "a")
}

func TestRenamedTableLeavesItsTopic(t *testing.T) {
	r := newRig(t).copied()
	r.defs[0].Name = nameOf(tableB)
	r.tick()
	equal(t, "cause", r.stored(tableA).Left, "it was renamed to public.b")
	equal(t, "to backfill", r.remaining(), "b")
}

func TestTableWithAProblemIsLeftOutAndThenPruned(t *testing.T) {
	r := newRig(t).copied()
	r.defs[0].Problem = fault.New(fault.ReplicaIdentityMissing, "no key")
	r.tick()
	input := r.transaction(insert(tableA, 1))
	rest := r.Feed(input)
	r.answerAll()
	equal(t, "messages left", len(r.Feed(rest)), 0)
	equal(t, "records", r.commit(), "")
	r.defs[0].Problem = nil
	r.tick()
	equal(t, "to backfill", r.remaining(), "a, repair a")
}

func TestNamedTableWithAProblemHalts(t *testing.T) {
	r := newRig(t)
	pattern, err := config.ParsePattern("public.a")
	equal(t, "error", err, nil)
	r.options.Config.Tables = []config.Pattern{pattern}
	r.copied().defs[0].Problem = fault.New(fault.ReplicaIdentityMissing, "no key")
	r.tick()
	equal(t, "halts", fault.Is(r.Err(), fault.ReplicaIdentityMissing), true)
}

// rewrite is an ALTER TABLE that writes every row of a anew.
func (r *rig) rewrite() {
	def := define(tableA)
	def.Leaves[0].File, def.Columns[1].Version = uint32(r.lsn), uint32(r.lsn)
	r.defs[0] = def
	r.tick()
}

func TestResultOfAComparison(t *testing.T) {
	const rewritten = "the table was rewritten by ALTER TABLE"
	for name, c := range map[string]struct {
		found  Differences
		err    error
		report string
		again  bool
	}{
		"equal":     {},
		"different": {found: Differences{Stale: 1}, report: rewritten},
		"halt":      {err: fault.New(fault.SnapshotFailed, "permission denied"), report: rewritten},
		"outage":    {err: errOutage, again: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).copied()
			r.rewrite()
			r.start() // the doubt is stored
			equal(t, "table", r.Check().Plan.Def.Name, nameOf(tableA))
			r.Checked(r.Check(), c.found, c.err)
			r.commit()
			equal(t, "report", r.stored(tableA).NeedsBackfill, c.report)
			equal(t, "compared again", r.Check() != nil, c.again)
			equal(t, "error", r.Err(), nil)
		})
	}
}

func TestComparisonIsDroppedWhenItsResultWouldBeOld(t *testing.T) {
	r := newRig(t).copied()
	r.rewrite()
	first := r.Check()
	r.tick()
	equal(t, "after a poll that finds nothing", r.Check(), first)
	r.rewrite()
	r.Checked(first, Differences{}, nil)
	equal(t, "another is running after more DDL", r.Check() != nil && r.Check() != first, true)

	r.request(offsets.Backfill, tableA)
	r.commit()
	equal(t, "after a request", r.Check(), nil)
	equal(t, "to backfill", r.remaining(), "a, repair a")
}

func TestJoinOnAServerThatCanMissIt(t *testing.T) {
	r := newRig(t)
	r.version = 150012
	equal(t, "needs polls after a first run", r.copied().NeedsPolls(), false)
	r.defs, r.writing = append(r.defs, define(tableB)), map[uint32][]string{tableB: {"3/7"}}
	for range 5 {
		r.tick()
	}
	equal(t, "needs polls", r.NeedsPolls(), true)
	equal(t, "safe position while the writer is open", r.stored(tableB).History.SafeFrom, 0)

	r.writing = map[uint32][]string{tableB: {"4/9"}} // a later writer does not count
	r.tick()
	r.tick()
	equal(t, "safe position", r.stored(tableB).History.SafeFrom, 170)
	equal(t, "error", r.Err(), nil)
	r.tick()
	equal(t, "error", r.Err(), ErrReconnect)

	equal(t, "to backfill", r.start().remaining(), "b, repair b")
	equal(t, "needs polls", r.NeedsPolls(), false)
}

func TestJoinOnAFixedServerNeedsNothing(t *testing.T) {
	r := newRig(t)
	r.version = 150013
	r.copied()
	r.defs = append(r.defs, define(tableB))
	r.tick()
	equal(t, "needs polls", r.NeedsPolls(), false)
	equal(t, "to backfill", r.remaining(), "b")
}

func TestChangeOfKeyEndsARepairUnderTheOldOne(t *testing.T) {
	r := newRig(t).copied()
	r.request(offsets.Repair, tableA)
	r.commit()
	r.defs[0] = define(tableA)
	r.defs[0].Keys[0][0].Name, r.defs[0].Keys[0][0].Type = "body", textOID
	equal(t, "records", r.tick(), "t a")
	equal(t, "the job's key", r.Job().Key[0].Name, "body")
}
