package sequencer

import (
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/ask"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

func TestRowThatIsTooLarge(t *testing.T) {
	for _, isolate := range []bool{false, true} {
		r := newRig(t)
		r.options.Config.Isolate = isolate
		large := insert(tableA, 2)
		large.New = row.Pack(nil, [][]byte{[]byte("2"), []byte(strings.Repeat("x", rigMaxBytes))})
		r.copied().Feed(r.transaction(insert(tableA, 1), large, insert(tableA, 3)))
		if !isolate {
			equal(t, "halts", fault.Is(r.Err(), fault.RecordTooLarge), true)
			equal(t, "scope", fault.As(r.Err()).Scope, fault.OfRow)
			equal(t, "records", r.commit(), "")
			continue
		}
		equal(t, "records", r.commit(), "c a1, notice, c a3")
		equal(t, "count", r.stored(tableA).LeftOut, health.LeftOut{Total: 1, Reason: fault.RecordTooLarge, Limit: rigMaxBytes})
		equal(t, "open", r.stored(tableA).Count(health.RowLeftOut), 1)
	}
}

func TestTableIsSetAsideAndTriedAgainLater(t *testing.T) {
	r := newRig(t)
	r.options.Config.Isolate, r.defs = true, append(r.defs, define(tableB))
	r.start()
	r.options.Reconnected, r.options.Refused = true, fault.New(fault.AccessDenied, "no Write").WithRecord("c.public.a", 0)
	equal(t, "the next job", r.start().task().Table.Name, nameOf(tableB))
	r.wait(4 * time.Second)
	equal(t, "idle", r.stored(tableA).Idle(), true)
	equal(t, "needs polls", r.roster.NeedsPolls(), true)
	r.wait(time.Second)
	equal(t, "to backfill", r.remaining(), "b, a, deletes a")
}

func TestRowThatMetALockIsReadAgainAfterARestart(t *testing.T) {
	r := newRig(t)
	r.options.Config.Isolate = true
	rest := r.copied().Feed(r.transaction(partialUpdate(7)))
	q := asked[*ask.FillValues](r)
	q.Filled.Locked = true
	r.Answer(q, nil)
	r.Feed(rest)
	equal(t, "has the placeholder", strings.Contains(r.commit(), "unavailable"), true)

	equal(t, "keys to read", r.start().suspects(), "7")
	r.deliver(snapshot.Chunk{Kind: snapshot.Rows, Snapshot: r.horizon(), Rows: r.chunk(7).Rows, Last: true})
	equal(t, "records", r.commit(), "r a7")
	equal(t, "keys stored", len(r.stored(tableA).KeysOf(health.Locked)), 0)
}

func TestRowsThatARepairWillSendAreNotAlsoReadAgain(t *testing.T) {
	r := newRig(t)
	r.options.Config.Isolate = true
	updates := make([]wal.Message, 10_000) // a quarter more keys than are stored
	for i := range updates {
		updates[i] = partialUpdate(i)
	}
	for rest := r.copied().Feed(r.transaction(updates...)); len(rest) > 0; rest = r.Feed(rest) {
		q := asked[*ask.FillValues](r)
		q.Filled.Locked = true
		r.Answer(q, nil)
		r.commit()
	}
	r.commit()
	equal(t, "has a repair", strings.Contains(r.remaining(), "repair a"), true)
	equal(t, "keys stored are only those since it began", len(r.stored(tableA).KeysOf(health.Locked)) < len(updates)/4, true)
}

func TestSeriesOfMigrationsCausesOneRepair(t *testing.T) {
	r := newRig(t).copied()
	for range 3 {
		r.rewrite()
		r.time = r.time.Add(9 * time.Second)
		r.tick()
		equal(t, "task", r.task(), nil)
	}
	r.time = r.time.Add(time.Second)
	r.tick()
	equal(t, "to backfill", r.remaining(), "a")
	r.finishTask()
	r.commit()
	equal(t, "after one scan", r.remaining(), "")
	equal(t, "report", r.report(tableA), "")
}

func TestAuditKeepsItsScheduleAcrossARestart(t *testing.T) {
	r := newRig(t)
	r.options.Config.Audit = config.Audit{Interval: time.Hour}
	r.copied().tick()
	r.time = r.time.Add(59 * time.Minute)
	equal(t, "before it is due", r.start().comparison(), nil)
	r.time = r.time.Add(time.Minute)
	r.tick()
	r.compared(r.comparison(), health.Differences{Ghosts: 2})
	r.commit()
	equal(t, "to backfill", r.remaining(), "audit a")
	r.finishTask()
	r.commit()
	equal(t, "result", r.stored(tableA).Audit.Result, health.Repaired)
}
