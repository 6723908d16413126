package sequencer

import (
	"testing"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
)

func TestDropTakesEffectWhenTheStreamReachesIt(t *testing.T) {
	r := newRig(t).copied()
	input := r.transaction(insert(tableA, 1))
	r.defs = nil
	r.Observe(r.poll())
	r.commit()
	equal(t, "idle while the stream is behind", r.stored(tableA).Idle(), false)
	r.Feed(input)
	equal(t, "records", r.commit(), "c a1")
	equal(t, "cause", r.stored(tableA).Flow.Departure.String(), "it was dropped")
}

func TestRecreatedTableIsBackfilledAndLosesItsOldKeys(t *testing.T) {
	for truncate, records := range map[config.Truncate]string{config.TruncateDelete: "", config.TruncateEmit: "t a"} {
		r := newRig(t)
		r.options.Config.Records.Truncate = truncate
		r.copied().defs[0] = define(tableB)
		r.defs[0].Name = nameOf(tableA)
		equal(t, "records", r.tick(), records)
		equal(t, "to backfill", r.remaining(), "a, deletes a")
	}
}

func TestRenamedTableLeavesItsTopic(t *testing.T) {
	r := newRig(t).copied()
	r.defs[0].Name = nameOf(tableB)
	r.tick()
	equal(t, "cause", r.stored(tableA).Flow.Departure.String(), "it was renamed to public.b")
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
	equal(t, "to backfill", r.remaining(), "a, deletes a")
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

func TestResultOfAComparisonThatMayOnlyReport(t *testing.T) {
	for name, c := range map[string]struct {
		found  health.Differences
		err    error
		report health.Cause
		again  bool
	}{
		"equal":     {},
		"different": {found: health.Differences{Stale: 1}, report: health.Rewritten},
		"halt":      {err: fault.New(fault.SnapshotFailed, "permission denied"), report: health.Rewritten, again: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.options.Config.ReportSchemaChanges = true
			r.copied().rewrite()
			r.start() // the doubt is stored
			equal(t, "table", r.comparison().Subjects[0].Plan.Def.Name, nameOf(tableA))
			if c.err != nil {
				r.Compared(r.comparison(), nil, c.err)
			} else {
				r.compared(r.comparison(), c.found)
			}
			equal(t, "records", r.commit(), "")
			equal(t, "report", r.report(tableA), c.report)
			r.wait(time.Minute)
			equal(t, "compared again", r.comparison() != nil, c.again)
			equal(t, "error", r.Err(), nil)
		})
	}
}

func TestComparisonClearsNoDebtThatCameAfterItsStart(t *testing.T) {
	r := newRig(t)
	r.options.Config.ReportSchemaChanges = true
	r.copied().rewrite()
	first := r.comparison()
	r.tick()
	equal(t, "after a poll that finds nothing", r.comparison(), first)
	r.rewrite()
	r.compared(first, health.Differences{})
	r.commit()
	equal(t, "owes", r.stored(tableA).Owes(health.Rewritten), true)
	equal(t, "another is running after more DDL", r.comparison() != nil && r.comparison() != first, true)

	r.request(offsets.Backfill, tableA)
	r.commit()
	equal(t, "after a request", r.comparison(), nil)
	equal(t, "to backfill", r.remaining(), "a")
}

func TestJoinOnAServerThatCanMissIt(t *testing.T) {
	r := newRig(t)
	r.version = 150012
	equal(t, "needs polls after a first run", r.copied().NeedsPolls(), false)
	r.defs, r.writing = append(r.defs, define(tableB)), map[uint32][]string{tableB: {"3/7"}}
	for range 5 {
		r.tick()
	}
	equal(t, "needs polls", r.roster.NeedsPolls(), true)
	equal(t, "safe position while the writer is open", r.stored(tableB).History.SafeFrom, 0)

	r.writing = map[uint32][]string{tableB: {"4/9"}} // a later writer does not count
	r.tick()
	r.tick()
	equal(t, "safe position", r.stored(tableB).History.SafeFrom, 170)
	equal(t, "error", r.Err(), nil)
	r.tick()
	equal(t, "error", r.Err(), ErrReconnect)

	equal(t, "to backfill", r.start().remaining(), "b, repair b")
	equal(t, "needs polls", r.roster.NeedsPolls(), false)
}

func TestJoinOnAFixedServerNeedsNothing(t *testing.T) {
	r := newRig(t)
	r.version = 150013
	r.copied()
	r.defs = append(r.defs, define(tableB))
	r.tick()
	equal(t, "needs polls", r.roster.NeedsPolls(), false)
	equal(t, "to backfill", r.remaining(), "b")
}

func TestChangeOfKeyEndsARepairUnderTheOldOne(t *testing.T) {
	r := newRig(t).copied()
	r.request(offsets.Repair, tableA)
	r.commit()
	r.compared(r.comparison(), health.Differences{Stale: 1})
	r.defs[0] = define(tableA)
	r.defs[0].Keys[0][0].Name, r.defs[0].Keys[0][0].Type = "body", textOID
	equal(t, "records", r.tick(), "")
	equal(t, "task", r.task(), nil)
	equal(t, "the comparison's key", r.comparison().Subjects[0].Plan.Identity[0].Name, "body")
}
