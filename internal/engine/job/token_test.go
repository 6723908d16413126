package job

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/keyrange"
	"github.com/pgsource/pgsource/internal/fault"
)

var (
	a, b    = config.TableName{Table: "a"}, config.TableName{Table: "b"}
	scan    = Work{Select: Scan, Send: Rows, Origin: Migration}
	diff    = Work{Select: Diff, Send: Deletes, Origin: Upkeep}
	repair  = Work{Select: Diff, Send: Both, Origin: Request}
	audit   = Work{Select: Diff, Send: Both, Origin: Audit}
	failure = fault.New(fault.SnapshotFailed, "no")
)

func second(n int) time.Time { return time.Unix(int64(n), 0) }

func ids(jobs []*Job) string {
	var all []string
	for _, j := range jobs {
		all = append(all, fmt.Sprint(j.ID))
	}
	return strings.Join(all, " ")
}

// due returns the IDs of the jobs that may run at a second.
func due(token *Token, now int, hurry bool) string {
	return ids(slices.Collect(token.Next(second(now), hurry, func(*Job) bool { return true })))
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// three has a scan and a Diff of a, and a scan of b.
func three() (*Token, []*Job) {
	token := NewToken(Head{}, nil)
	token.Add(a, scan, second(0), second(0))
	token.Add(a, diff, second(0), second(0))
	token.Add(b, scan, second(0), second(0))
	return token, slices.Clone(token.All())
}

func TestTablesTakeTurnsAndEachKeepsItsOrder(t *testing.T) {
	token, jobs := three()
	equal(t, "at first", due(token, 0, false), "1 3")
	token.Begin(jobs[0], 4, Cursor{Rows: 7})
	token.Defer(jobs[0], second(1))
	equal(t, "before its time", due(token, 0, false), "3")
	equal(t, "in a hurry", due(token, 0, true), "3 1")
	equal(t, "at its time", due(token, 1, false), "3 1")
	equal(t, "its cursor", jobs[0].Cursor.Rows, 7)
	token.Finish(jobs[0])
	equal(t, "after its end", due(token, 1, false), "2 3")
	equal(t, "has it", token.Has(jobs[0]), false)
}

func TestFailedJobRestsEverLongerAndHoldsUpNoOther(t *testing.T) {
	token, jobs := three()
	token.Begin(jobs[0], 4, Cursor{Rows: 7})
	for _, rest := range []int{5, 10, 20, 40, 80, 160, 300, 300} {
		token.Fail(jobs[0], failure, second(0))
		equal(t, "while it rests", due(token, rest-1, true), "2 3")
		equal(t, "afterwards", due(token, rest, false), "2 3 1")
	}
	equal(t, "its cursor", jobs[0].Cursor.Rows, 7)
	token.Advance(jobs[0], Cursor{Rows: 8})
	equal(t, "once it goes on", due(token, 300, false), "3 1")
	equal(t, "the longest rest", Backoff(1000), 5*time.Minute)
}

func TestSameWorkIsQueuedOnceUnlessItHasBegun(t *testing.T) {
	token, jobs := three()
	token.Add(a, scan, second(0), second(0))
	equal(t, "before it begins", ids(token.Of(a)), "1 2")
	token.Begin(jobs[0], 4, Cursor{Rows: 7})
	token.Add(a, scan, second(0), second(0))
	equal(t, "afterwards", ids(token.Of(a)), "1 2 4")
	token.Redo(jobs[0])
	equal(t, "redone", fmt.Sprint(jobs[0].Begun, jobs[0].PaysUpTo, jobs[0].Cursor.Rows), "false 0 0")
}

func TestRecurringDDLPostponesARepairForAMinuteAtMost(t *testing.T) {
	token := NewToken(Head{}, nil)
	for now := 0; now < 100; now += 5 {
		token.Add(a, scan, second(now), second(now+10))
	}
	equal(t, "due", token.All()[0].NotBefore, second(60))
}

// A job that came later may have begun while the first one rested, and then has the table.
func TestRepeatedRequestEndsTheRestAndHoldsUpNoOtherJob(t *testing.T) {
	token := NewToken(Head{}, nil)
	token.Add(a, repair, second(0), second(0))
	token.Fail(token.All()[0], failure, second(0))
	token.Add(a, diff, second(0), second(0))
	later := token.Of(a)[1]
	token.Begin(later, 0, Cursor{})
	token.Add(a, repair, second(1), second(1))
	equal(t, "due", due(token, 1, false), "2")
	token.Finish(later)
	equal(t, "then", due(token, 1, false), "3")
}

func TestCompletionWaitsForAllButAuditsAndFailedComparisons(t *testing.T) {
	token, jobs := three()
	token.Add(b, audit, second(0), second(0))
	token.Finish(jobs[0])
	token.Fail(jobs[1], failure, second(0))
	token.Fail(jobs[2], failure, second(0))
	equal(t, "with a failed scan", token.Completable(), false)
	token.Finish(jobs[2])
	equal(t, "without it", token.Completable(), true)
	token.Complete()
	token.Add(a, audit, second(0), second(0))
	equal(t, "once it is delivered", token.Completable(), false)
}

func TestFlushHasEachChangeOnceAndNoIDComesAgain(t *testing.T) {
	token, jobs := three()
	equal(t, "at first", ids(token.Flush()), "1 2 3")
	equal(t, "unsaved", token.Unsaved(), false)
	token.Finish(jobs[2])
	token.Defer(jobs[0], second(1))
	equal(t, "then", ids(token.Flush()), "1 3")

	token = NewToken(token.Head(), []Job{*jobs[1], *jobs[0]})
	token.Add(b, scan, second(2), second(2))
	equal(t, "after a restart", ids(token.All())+", "+ids(token.Of(a)), "2 1 4, 1 2")
	equal(t, "head", token.Head(), Head{Last: 4, Jobs: 3, Incomplete: true})
}

func TestJobNeverPrintsARowValue(t *testing.T) {
	j := Job{Work: Work{Where: "MARKER"}, Cursor: Cursor{Ranges: []keyrange.Range{{After: []string{"MARKER"}}}}}
	if text := fmt.Sprintf("%v %+[1]v %#[1]v %[1]s %v %+[2]v", j, &j); strings.Contains(text, "MARKER") {
		t.Error(text)
	}
}
