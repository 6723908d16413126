package sequencer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/history"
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
			equal(t, "the remedy names the setting", strings.Contains(fault.As(r.Err()).Remedy, "on_error"), true)
			equal(t, "records", r.commit(), "")
			continue
		}
		equal(t, "records", r.commit(), "c a1, notice, c a3")
		equal(t, "count", r.stored(tableA).History.LeftOut, history.LeftOut{Total: 1, Open: 1, Reason: fault.RecordTooLarge})
	}
}

func TestTableIsSetAsideAndTriedAgainLater(t *testing.T) {
	r := newRig(t)
	r.options.Config.Isolate, r.defs = true, append(r.defs, define(tableB))
	r.start().JobFailed(r.Job(), fault.New(fault.SnapshotFailed, "permission denied"))
	r.commit()
	equal(t, "the next job", r.Job().Table.Name, nameOf(tableB))
	r.time = r.time.Add(4 * time.Second)
	r.tick()
	equal(t, "idle", r.stored(tableA).Idle, true)
	equal(t, "needs polls", r.NeedsPolls(), true)
	r.time = r.time.Add(time.Second)
	r.tick()
	equal(t, "to backfill", r.remaining(), "b, a, repair a")
}

func TestRowThatMetALockIsReadAgainAfterARestart(t *testing.T) {
	r := newRig(t)
	r.options.Config.Isolate = true
	rest := r.copied().Feed(r.transaction(partialUpdate(7)))
	q := asked[*FillValues](r)
	q.Filled.Locked = true
	r.Answer(q, nil)
	r.Feed(rest)
	equal(t, "has the placeholder", strings.Contains(r.commit(), "unavailable"), true)

	var keys [][]string
	for suspect, err := range r.start().Job().Only.Suspects {
		equal(t, "error", err, nil)
		keys = append(keys, suspect.Text)
	}
	equal(t, "keys to read", fmt.Sprint(keys), "[[7]]")
	r.deliver(snapshot.Chunk{Kind: snapshot.Rows, Snapshot: r.horizon(), Rows: r.chunk(7).Rows, Last: true})
	equal(t, "records", r.commit(), "r a7")
	equal(t, "keys stored", len(r.stored(tableA).History.Unfilled), 0)
}

func TestRowsThatARepairWillSendAreNotAlsoReadAgain(t *testing.T) {
	r := newRig(t)
	r.options.Config.Isolate = true
	updates := make([]wal.Message, 10_000) // a quarter more keys than are stored
	for i := range updates {
		updates[i] = partialUpdate(i)
	}
	for rest := r.copied().Feed(r.transaction(updates...)); len(rest) > 0; rest = r.Feed(rest) {
		q := asked[*FillValues](r)
		q.Filled.Locked = true
		r.Answer(q, nil)
		r.commit()
	}
	r.commit()
	equal(t, "has a repair", strings.Contains(r.remaining(), "repair a"), true)
	equal(t, "keys stored", len(r.stored(tableA).History.Unfilled), 0)
}

func TestSeriesOfMigrationsCausesOneRepair(t *testing.T) {
	r := newRig(t)
	r.options.Config.RepairSchemaChanges = true
	r.copied()
	for range 3 {
		r.rewrite()
		r.time = r.time.Add(9 * time.Second)
		r.tick()
		equal(t, "to backfill", r.remaining(), "")
	}
	r.time = r.time.Add(time.Second)
	r.tick()
	equal(t, "to backfill", r.remaining(), "repair a")
	equal(t, "report", r.stored(tableA).NeedsBackfill, "")
}

func TestAuditKeepsItsScheduleAcrossARestart(t *testing.T) {
	r := newRig(t)
	r.options.Config.Audit = &config.Audit{Interval: time.Hour, Repair: true}
	r.copied().tick()
	r.time = r.time.Add(59 * time.Minute)
	equal(t, "before it is due", r.start().Check(), nil)
	r.time = r.time.Add(time.Minute)
	r.tick()
	r.Checked(r.Check(), Differences{Ghosts: 2}, nil)
	r.commit()
	equal(t, "to backfill", r.remaining(), "repair a")
	r.finishJob()
	r.commit()
	equal(t, "result", r.stored(tableA).History.Audit.Result, history.Repaired)
}
