package sequencer

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/internal/engine/ask"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

func (r *rig) track() { r.deliver(snapshot.Chunk{Kind: snapshot.Horizon, Snapshot: r.horizon()}) }

func TestComparisonStartsOnceAllBeforeItIsDurable(t *testing.T) {
	r := newRig(t).copied()
	r.Feed(r.transaction(insert(tableA, 1), truncateA))
	batch := r.Take()
	equal(t, "comparison", r.comparison(), nil)
	r.Acked(batch, DefaultLimits.Batch)
	equal(t, "table", r.comparison().Subjects[0].Layout.Name, nameOf(tableA))
}

func TestChunkWaitsForTheStreamAndLosesOvertakenRows(t *testing.T) {
	r := newRig(t).start()
	r.track()
	seen := r.transaction(insert(tableA, 1))
	chunk := r.chunk(1, 2, 3)
	unseen := r.transaction(insert(tableA, 2))
	chunk.High = r.lsn
	r.deliver(chunk)
	r.Feed(seen)
	equal(t, "below the high watermark", r.commit(), "c a1")
	r.Feed(unseen)
	equal(t, "at it", r.commit(), "c a2, r a1, r a3")
	equal(t, "bound after a restart", fmt.Sprint(r.start().task().After), "[3]")
}

func TestGateOpensWithTheAck(t *testing.T) {
	r := newRig(t).start()
	r.deliver(r.chunk(1))
	equal(t, "with one chunk", r.GateOpen(), true)
	r.deliver(r.chunk(2))
	batch := r.Take()
	equal(t, "with two on their way", r.GateOpen(), false)
	r.Acked(batch, DefaultLimits.Batch)
	equal(t, "after the ack", r.GateOpen(), true)
}

func TestChunkGoesOutInSlicesUnderALowerLimit(t *testing.T) {
	r := newRig(t).start()
	r.Feed(r.transaction(insert(tableA, 9)))
	r.options.Limits.Batch = 700 // two records
	r.commit()
	r.deliver(r.chunk(1, 2, 3, 4, 5))
	batch := r.Take()
	equal(t, "the first slice", r.write(batch), "r a1, r a2")
	equal(t, "its bound", fmt.Sprint(r.cursor().Ranges[0].After), "[2]")
	r.Acked(batch, 700)
	equal(t, "the others", r.commit(), "r a3, r a4 | r a5")
	equal(t, "rows", r.cursor().Rows, 5)
}

func TestReaderFailsAlone(t *testing.T) {
	r := newRig(t).start()
	r.deliver(r.chunk(1, 2))
	r.commit()
	failed, late := r.task(), r.chunk(3)
	r.TaskFailed(failed, errOutage)
	next := r.task()
	equal(t, "the next job's bound", fmt.Sprint(next.After), "[2]")

	late.Generation = failed.Generation
	r.Deliver(&late)
	r.TaskFailed(failed, fault.New(fault.SnapshotFailed, "late"))
	r.Feed(r.transaction(insert(tableA, 9)))
	equal(t, "records", r.commit(), "c a9")
	equal(t, "job", r.task(), next)
}

func TestTrackingThatOutgrowsItsLimitThreeTimesHalts(t *testing.T) {
	r := newRig(t)
	r.options.Limits.Window = 100 // one key
	r.start()
	for range 3 {
		equal(t, "error", r.Err(), nil)
		task := r.task()
		r.track()
		r.Feed(r.transaction(insert(tableA, 1), insert(tableA, 2)))
		equal(t, "the job goes on", r.task() == task, false)
	}
	equal(t, "halts", fault.Is(r.Err(), fault.SnapshotTableContended), true)
}

func TestTableWithoutAKeyGoesLastAndRepeatsUnseenInserts(t *testing.T) {
	r := newRig(t)
	r.defs[0].Keys, r.defs[0].Full = nil, true
	r.defs = append(r.defs, define(tableB))
	equal(t, "to backfill", r.start().remaining(), "b, a")
	r.finishTask()
	r.track()
	start := snapshot.Chunk{Kind: snapshot.Start, Snapshot: r.horizon()}
	input := r.transaction(insert(tableA, 2))
	input[1].Relation.Full = true
	r.Feed(input)
	r.deliver(start)
	r.deliver(snapshot.Chunk{Kind: snapshot.Rows, Rows: r.chunk(1).Rows, Last: true})
	equal(t, "records", r.commit(), "c a, t a, c a, r a")
	equal(t, "copied", r.stored(tableA).Copied, true)
}

func TestRepairDeletesGhostsThatNoChangeHasOvertaken(t *testing.T) {
	r := newRig(t).copied()
	r.request(offsets.Repair, tableA)
	r.commit()
	r.compared(r.comparison(), health.Differences{Stale: 1, Ghosts: 2})
	r.track()
	chunk := r.chunk(1)
	chunk.Ghosts = []snapshot.Ghost{{Key: []byte(`{"id":2}`)}, {Key: []byte(`{"id":3}`)}}
	r.Feed(r.transaction(insert(tableA, 3)))
	r.deliver(chunk)
	equal(t, "records", r.commit(), "c a3, d a2, r a1")
}

func TestRequestsChangeThePlan(t *testing.T) {
	r := newRig(t)
	r.defs = append(r.defs, define(tableB))
	r.start().deliver(r.chunk(1))
	task := r.task()
	r.request(offsets.Prune, tableB)
	r.commit()
	equal(t, "to backfill", r.remaining(), "a, b, deletes b")
	equal(t, "the current job", r.task(), task)

	r.request(offsets.Cancel, tableA)
	r.commit()
	equal(t, "to backfill", r.remaining(), "b, deletes b")
	equal(t, "report", r.report(tableA), health.Cancelled)
	equal(t, "the other's", r.report(tableB), "")
	r.request(offsets.PauseBackfill)
	equal(t, "job while paused", r.task(), nil)
}

func TestDrainEndsAfterTheBackfillAPollAndAWatermark(t *testing.T) {
	r := newRig(t)
	r.options.Drain = true
	r.start()
	equal(t, "questions during the backfill", len(r.Questions()), 0)
	r.finishTask()
	r.finishTask()
	r.answer(asked[*ask.PollCatalog](r))
	input := r.transaction(insert(tableA, 1))
	r.answer(asked[*ask.TakeWatermark](r))
	equal(t, "error below the watermark", r.Err(), nil)
	r.Feed(input)
	equal(t, "error", r.Err(), ErrDrained)
	equal(t, "records", r.commit(), "c a1")
}

func TestHaltOfTheReaderWaitsForWhatIsCommitted(t *testing.T) {
	r := newRig(t).start()
	inputs := [][]wal.Message{r.transaction(insert(tableA, 1)), r.transaction(insert(tableA, 2))}
	r.TaskFailed(r.task(), fault.New(fault.SnapshotFailed, "permission denied"))
	equal(t, "job", r.task(), nil)
	r.answer(asked[*ask.TakeWatermark](r))
	r.Feed(inputs[0])
	equal(t, "error below the watermark", r.Err(), nil)
	r.Feed(inputs[1])
	equal(t, "halts", fault.Is(r.Err(), fault.SnapshotFailed), true)
	equal(t, "records", r.commit(), "c a1, c a2")
}
