package sequencer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/schedule"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// turn is how long a job may keep another waiting.
const turn = 5 * time.Second

func withTwoTables(t *testing.T) *rig {
	r := newRig(t)
	r.defs = append(r.defs, define(tableB))
	return r
}

// subjects returns the tables of each comparison as, for instance, "a b, c".
func (r *rig) subjects() string {
	var all []string
	for _, c := range r.Comparisons() {
		var names []string
		for _, s := range c.Subjects {
			names = append(names, s.Layout.Name.Table)
		}
		all = append(all, strings.Join(names, " "))
	}
	return strings.Join(all, ", ")
}

func TestComparisonThatWaitsLetsTheNextStartAndGoesOn(t *testing.T) {
	r := withTwoTables(t).copied()
	r.request(offsets.Repair, tableA, tableB)
	r.commit()
	first := r.comparison()
	r.ComparisonWaits(first, "pid 7")
	r.wait(turn - 1)
	equal(t, "comparisons", r.subjects(), "a")
	equal(t, "status", r.ledger.State().Activity.WaitingFor, "pid 7")
	r.wait(1)
	equal(t, "after its turn", r.subjects(), "a, b")
	r.compared(first, health.Differences{Stale: 2})
	equal(t, "its findings", r.suspects(), "1 2")
}

func TestStuckComparisonsMakeRoom(t *testing.T) {
	r := newRig(t)
	for oid := range uint32(4) {
		r.defs = append(r.defs, define(tableB+oid))
	}
	r.copied().request(offsets.Repair, 1, 2, 3, 4, 5)
	r.commit()
	for range 4 {
		r.ComparisonWaits(r.comparison(), "pid 7")
		r.wait(turn)
	}
	equal(t, "comparisons", r.subjects(), "a, b, c, e")
	r.compared(r.comparison(), health.Differences{})
	equal(t, "afterwards", r.subjects(), "a, b, c, d")
}

func TestScanThatWaitsGivesItsTurnAwayAndKeepsItsCursor(t *testing.T) {
	r := withTwoTables(t).start()
	r.deliver(r.chunk(1, 2))
	waiting := snapshot.Chunk{Kind: snapshot.Horizon, Snapshot: r.horizon(), WaitingFor: "pid 7"}
	r.deliver(waiting)
	equal(t, "at first", r.task().Table.Name, nameOf(tableA))
	r.wait(turn)
	r.deliver(waiting)
	equal(t, "after its turn", r.jobs(), "b [] []")
	r.finishTask()
	equal(t, "afterwards", r.jobs(), "a [2] []")
}

func TestRepairsTakeTurnsAndKeepTheirFindings(t *testing.T) {
	r := withTwoTables(t).copied()
	r.request(offsets.Repair, tableA, tableB)
	r.commit()
	r.compared(r.comparison(), health.Differences{Stale: 3})
	r.compared(r.comparison(), health.Differences{Stale: 1})
	r.wait(turn)
	chunk := r.chunk(1)
	chunk.Bound, chunk.Suspects = nil, 1
	r.deliver(chunk)
	equal(t, "the next table", r.task().Table.Name, nameOf(tableB))
	r.finishTask()
	equal(t, "what is left of the first", r.suspects(), "2 3")
}

func TestDDLDoesNotRestartAScanAndAnotherPaysForIt(t *testing.T) {
	r := newRig(t).start()
	r.deliver(r.chunk(1, 2))
	old, late := r.task(), r.chunk(3)
	r.rewrite()
	equal(t, "it goes on", r.jobs(), "a [2] []")
	late.Generation = old.Generation
	r.Deliver(&late)
	equal(t, "what was read before the DDL", r.commit(), "")
	r.finishTask()
	r.wait(10 * time.Second)
	equal(t, "owes", r.stored(tableA).Owes(health.Rewritten), true)
	equal(t, "the second scan", fmt.Sprint(r.task().Origin, r.task().After), "migration[]")
	r.finishTask()
	r.commit()
	equal(t, "debts", len(r.stored(tableA).Debts), 0)
}

func TestStarvedRepairBecomesAScan(t *testing.T) {
	r := newRig(t).copied()
	r.request(offsets.Repair, tableA)
	r.commit()
	equal(t, "after two restarts", r.start().start().remaining(), "repair a")
	equal(t, "after three", r.start().remaining(), "a, deletes a")
	equal(t, "jobs", r.jobs(), "a [] []")
}

func TestStarvedDeletesBecomeAListingThatResumes(t *testing.T) {
	r := newRig(t).copied()
	r.Feed(r.transaction(truncateA))
	r.tick()
	restart := func() *schedule.Comparison { return r.start().comparison() }
	for range 2 {
		equal(t, "depth", restart().Depth, schedule.Keys)
	}
	equal(t, "depth after three restarts", restart().Depth, schedule.Listing)
	r.remove(false, "1")
	equal(t, "records", r.commit(), "d a1")
	r.Feed(r.transaction(truncateA))
	r.tick()

	equal(t, "bucket", restart().Subjects[0].FirstBucket, 3)
	r.remove(true, "2")
	r.commit()
	equal(t, "the second truncate is still owed", r.stored(tableA).Owes(health.Truncated), true)
	equal(t, "its first bucket", r.comparison().Subjects[0].FirstBucket, 0)
}

func TestFailedRepairRestsAndNeverStopsTheStream(t *testing.T) {
	r := newRig(t).copied()
	r.request(offsets.Repair, tableA)
	r.commit()
	for _, rest := range []time.Duration{5 * time.Second, 10 * time.Second} {
		r.Compared(r.comparison(), nil, fault.New(fault.AccessDenied, "TOPIC_AUTHORIZATION_FAILED"))
		r.Feed(r.transaction(insert(tableA, 1)))
		equal(t, "records", r.commit(), "c a1")
		equal(t, "failure", r.summary(tableA).Failing.Failure.Reason, fault.AccessDenied)
		r.wait(rest - time.Millisecond)
		equal(t, "while it rests", r.subjects(), "")
		r.wait(time.Millisecond)
		equal(t, "afterwards", r.subjects(), "a")
	}
}

func TestFailedScanKeepsItsCursor(t *testing.T) {
	r := newRig(t).copied()
	r.rewrite()
	r.wait(10 * time.Second)
	r.deliver(r.chunk(1, 2))
	r.TaskFailed(r.task(), unreadable)
	r.Feed(r.transaction(insert(tableA, 3)))
	equal(t, "records", r.commit(), "r a1, r a2, c a3")
	equal(t, "task while it rests", r.task(), nil)
	equal(t, "bound after a restart", fmt.Sprint(r.start().task().After), "[2]")
}

func TestRepeatedRequestDoesNotStallTheJobThatOvertookIt(t *testing.T) {
	r := newRig(t).copied()
	r.request(offsets.Repair, tableA)
	r.commit()
	r.Compared(r.comparison(), nil, unreadable)
	r.request(offsets.Prune, tableA)
	r.finishTask()
	r.commit()
	r.request(offsets.Repair, tableA)
	r.commit()
	r.compared(r.comparison(), health.Differences{Ghosts: 1})
	equal(t, "has a task", r.task() != nil, true)
}

func TestDiffsOfASharedTopicShareOneComparison(t *testing.T) {
	r := withTwoTables(t).sharing("x", "y")
	r.defs = append(r.defs, define(tableB+1))
	r.copied().request(offsets.Repair, tableA, tableB, tableB+1)
	r.commit()
	equal(t, "comparisons", r.subjects(), "a b")
	r.compared(r.comparison(), health.Differences{Stale: 1})
	r.finishTask()
	equal(t, "while b needs its findings", r.subjects(), "a b, c")
	r.finishTask()
	equal(t, "afterwards", r.subjects(), "c")
}

func TestAuditsKeepToATwentiethOfTheTime(t *testing.T) {
	r := withTwoTables(t).copied()
	r.tick()
	r.wait(24 * time.Hour)
	equal(t, "jobs", r.remaining(), "audit a")
	r.wait(2 * time.Hour)
	r.compared(r.comparison(), health.Differences{})
	r.wait(38*time.Hour - time.Second)
	equal(t, "during the pause", r.remaining(), "")
	r.wait(time.Second)
	equal(t, "the one that is longest due", r.remaining(), "audit b")
}

func TestAuditThatWaitsHoldsUpNoOther(t *testing.T) {
	r := withTwoTables(t).copied()
	r.tick()
	r.wait(24 * time.Hour)
	first := r.comparison()
	r.ComparisonWaits(first, "pid 7")
	r.wait(time.Hour)
	equal(t, "comparisons", r.subjects(), "a, b")
	r.compared(first, health.Differences{})
	r.commit()
	equal(t, "what counts towards the pause", r.stored(tableA).Audit.Took, 0)
}

func TestAuditThatIsGivenUpCountsTowardsThePauseAndGoesLast(t *testing.T) {
	r := withTwoTables(t).copied()
	r.tick()
	r.wait(24 * time.Hour)
	r.wait(time.Hour)
	r.Feed(r.transaction(truncateA))
	r.tick()
	r.compared(r.comparison(), health.Differences{})
	r.wait(18 * time.Hour)
	equal(t, "during the pause", r.remaining(), "")
	r.wait(time.Hour)
	equal(t, "afterwards", r.remaining(), "audit b")
}

// audited has an audit of a find a stale row.
func (r *rig) audited() {
	r.tick()
	r.wait(24 * time.Hour)
	r.compared(r.comparison(), health.Differences{Stale: 1})
	r.commit()
}

func TestDrainIsNotHeldUpByAnAudit(t *testing.T) {
	r := newRig(t).copied()
	r.audited()
	r.request(offsets.Backfill, tableA)
	r.commit()
	r.options.Drain = true
	r.start().compared(r.comparison(), health.Differences{})
	equal(t, "jobs", r.jobs(), "a [] []")
}

func TestDrainFinishesTheScanThatAnAuditHasBegun(t *testing.T) {
	r := newRig(t)
	r.defs[0].Keys, r.defs[0].Full = nil, true
	r.copied().audited()
	r.deliver(snapshot.Chunk{Kind: snapshot.Start, Snapshot: r.horizon()})
	equal(t, "records", r.commit(), "t a")
	r.options.Drain = true
	equal(t, "has a task", r.start().task() != nil, true)
}

// alterTopic has a poll find the topic of a so.
func (r *rig) alterTopic(partitions int32, maxBytes int) {
	poll := r.poll()
	poll.Topics = map[string]kafka.Topic{"c.public.a": {Name: "c.public.a", ID: "id", Partitions: partitions, MaxBytes: maxBytes}}
	r.Observe(poll)
	r.tick()
}

func TestAddedPartitionsStayUnused(t *testing.T) {
	r := newRig(t).copied()
	r.alterTopic(8, rigMaxBytes)
	equal(t, "stored", r.ledger.State().Topics["c.public.a"], offsets.DataTopic{Name: "c.public.a", ID: "id", Partitions: 1, Unused: 7})
	equal(t, "jobs", r.remaining(), "")
	r.start().alterTopic(8, rigMaxBytes)
	r.Feed(r.transaction(insert(tableA, 1), insert(tableA, 2), insert(tableA, 3)))
	var partitions []int32
	for _, sent := range r.Take().Records {
		if sent.Topic == "c.public.a" {
			partitions = append(partitions, sent.Partition)
		}
	}
	equal(t, "partitions after a restart", fmt.Sprint(partitions), "[0 0 0]")
}

func TestRowThatWasLeftOutIsSentOnceTheLimitIsRaised(t *testing.T) {
	r := newRig(t)
	r.options.Config.Isolate = true
	large := row.Pack(nil, [][]byte{[]byte("2"), []byte(strings.Repeat("x", rigMaxBytes))})
	r.copied().Feed(r.transaction(wal.Message{Kind: wal.Insert, Table: tableA, New: large}))
	equal(t, "records", r.tick(), "notice")
	equal(t, "jobs", r.remaining(), "")
	r.alterTopic(1, 2*rigMaxBytes)
	equal(t, "keys to read", r.suspects(), "2")
	r.deliver(snapshot.Chunk{Kind: snapshot.Rows, Snapshot: r.horizon(), Rows: []row.Packed{large}, Last: true})
	equal(t, "sent", strings.HasPrefix(r.commit(), "r a2=xx"), true)
	equal(t, "undelivered", r.Undelivered(), nil)
}
