package sequencer

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/output"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

func TestInsertThatIsSentAgainKeepsItsChosenKey(t *testing.T) {
	r := newRig(t)
	r.defs[0].Keys = nil
	r.options.Config.Overrides = map[config.TableName]config.Table{nameOf(tableA): {Key: []string{"id"}}}
	r.start().deliver(snapshot.Chunk{Kind: snapshot.Horizon, Snapshot: r.horizon()})
	start := snapshot.Chunk{Kind: snapshot.Start, Snapshot: r.horizon()}
	messages := r.transaction(insert(tableA, 7))
	messages[1].Relation.Full = true
	r.Feed(messages)
	r.deliver(start)
	equal(t, "records", r.commit(), "c a7, t a, c a7")
}

// Setting a table aside gives up its changes, which a halt keeps in the slot.
func TestReadersServerThatCannotBeUsedSetsNoTableAside(t *testing.T) {
	for _, reason := range []fault.Reason{fault.SourceUnsuitable, fault.AccessDenied} {
		r := newRig(t)
		r.options.Config.Isolate = true
		r.start().TaskFailed(r.task(), fault.New(reason, "the standby of backfill.url"))
		r.Feed(r.transaction(insert(tableA, 1)))
		r.answerAll()
		equal(t, "records", r.commit(), "c a1")
		equal(t, "set aside", r.stored(tableA).Idle(), false)
		equal(t, "error", r.Err(), nil)
		equal(t, "the job's failure", r.summary(tableA).Failing.Failure.Reason, reason)
	}
}

// A batch can have the rows of thousands of small tables, and counts only their records' size.
func TestDraftsOfASmallTableHoldLittleMemory(t *testing.T) {
	const small = 500
	r := newRig(t).start()
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	drafts, before := make([]record.Draft, 0, 2*small), heap()
	for range small {
		r.TaskFailed(r.task(), errOutage) // the next task has a drafter of its own
		draft := r.task().Draft
		drafts = append(drafts, draft(rowOf(1), r.time), draft(rowOf(2), r.time))
	}
	if held, counted := (heap()-before)/small, 2*(drafts[0].Bytes+output.RecordMemory); held > 4*counted {
		t.Errorf("a table's drafts hold %d bytes, and count for %d", held, counted)
	}
	runtime.KeepAlive(drafts)
}

func TestPromotedStandbyRemembersNoCommits(t *testing.T) {
	r := newRig(t)
	r.options.Config.Postgres.Standby = true
	r.copied()
	for range 3 {
		messages := r.transaction(insert(tableA, 1))
		messages[2] = wal.Message{Kind: wal.Truncate, Tables: []uint32{tableA}}
		r.Feed(messages)
	}
	commits := reflect.ValueOf(r.roster).Elem().FieldByName("commits")
	equal(t, "before a poll", commits.Len(), 3)
	r.tick()
	equal(t, "after it", commits.Len(), 0)
}

func TestChosenRowsStayChosenAfterDDL(t *testing.T) {
	for name, c := range map[string]struct {
		alter func(*catalog.Table)
		// after is the bound that the chosen rows go on from.
		after, remaining string
	}{
		"a column is added": {func(def *catalog.Table) {
			def.Attributes = append(def.Attributes, catalog.Attribute{Name: "note", Published: true})
			def.Columns = append(def.Columns, catalog.Column{Number: 3, Column: sqltype.Column{Name: "note", Type: rigTypes[textOID], Modifier: -1}})
		}, "[2]", "a"},
		"a column is renamed": {func(def *catalog.Table) { def.Attributes[1].Name, def.Columns[1].Name = "note", "note" }, "[2]", "a, a"},
		"the key's order":     {func(def *catalog.Table) { def.Keys[0][0].Descending = true }, "[]", "a"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t).copied()
			r.requestWhere(conditionOn("id"))
			r.deliver(r.chunk(2))
			r.commit()
			r.defs[0] = define(tableA)
			r.defs[0].Shape = "altered"
			c.alter(&r.defs[0])
			r.tick()
			equal(t, "to backfill", r.remaining(), c.remaining)
			equal(t, "conditions", len(r.task().Where), 1)
			equal(t, "the bound", fmt.Sprint(r.task().After), c.after)
		})
	}
}

func TestChosenRowsStartOverInANewTopic(t *testing.T) {
	r := newRig(t)
	r.options.Config.Overrides = map[config.TableName]config.Table{nameOf(tableA): {SkipBackfill: true}}
	r.copied().requestWhere(conditionOn("id"))
	r.deliver(r.chunk(2))
	r.commit()
	r.options.Config.Topics.Prefix = "d"
	equal(t, "the job", fmt.Sprint(r.start().jobs(), " ", len(r.task().Where)), "a [] [] 1")
	equal(t, "to backfill", r.remaining(), "a")
}

// With -race, this shows that no encoder shares its scratch memory or its hash with a reader.
func TestReadersDraftMaskedRowsWhileChangesAreEncoded(t *testing.T) {
	r := withReaders(t, 2)
	r.options.Config.MaskKey = config.NewSecret("a key of no less than thirty-two bytes")
	r.options.Config.Overrides = map[config.TableName]config.Table{nameOf(tableA): {Mask: map[string]config.Mask{"body": {Kind: config.MaskHash}}}}
	r.start().cut(0, "1000")
	messages := r.transaction(slices.Repeat([]wal.Message{insert(tableA, 5000)}, 300)...)
	r.Observe(r.poll()) // a table with a mask waits for a poll that has seen the transaction
	var group sync.WaitGroup
	var chunks [2]snapshot.Chunk
	for reader := range chunks {
		task, chunk := r.Task(reader), &chunks[reader]
		*chunk = snapshot.Chunk{Generation: task.Generation, Kind: snapshot.Rows, Snapshot: r.horizon()}
		group.Go(func() {
			for id := range 300 {
				packed := rowOf(1000*reader + id + 1)
				chunk.Rows, chunk.Drafts = append(chunk.Rows, packed), append(chunk.Drafts, task.Draft(packed, chunk.Time))
			}
		})
	}
	equal(t, "messages left", len(r.Feed(messages)), 0)
	group.Wait()
	r.Deliver(&chunks[0])
	r.Deliver(&chunks[1])
	records := r.commit()
	hash := records[strings.LastIndex(records, "=")+1:]
	equal(t, "the hash's length", len(hash), 64)
	equal(t, "records with it", strings.Count(records, "="+hash), 900)
}
