package offsets

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/fault"
)

func earlierRecord(key string, version int, data string) *kgo.Record {
	k, _, _ := strings.Cut(key, "/")
	return &kgo.Record{Key: []byte("shop/" + key), Value: fmt.Appendf(nil, `{"pgsource":%q,"version":%d,"data":%s}`, k, version, data)}
}

// earlierTableOf has a key and a topic, and these further fields.
func earlierTableOf(name, fields string) *kgo.Record {
	return earlierRecord("table/public."+name, 1, fmt.Sprintf(
		`{"name":{"schema":"public","table":%q},"key":["id"],"topic":%[1]q,"topic_id":"i","partitions":3,"catalog":{"oid":1}%s}`, name, fields))
}

// planOf takes a table's name for each entry, and after it any further fields.
func planOf(version int, entries ...string) *kgo.Record {
	for i, e := range entries {
		entries[i] = fmt.Sprintf(`{"schema":"public","table":%q%s}`, e[:1], e[1:])
	}
	return earlierRecord("plan", version, `{"id":3,"began":"0/1","entries":[`+strings.Join(entries, ",")+`]}`)
}

func positionOf(plan int) *kgo.Record {
	return earlierRecord("position", 1, fmt.Sprintf(`{"lsn":"0/64","changes":2,"token":%d}`, plan))
}

var sendNames = map[job.Send]string{job.Nothing: "nothing", job.Rows: "rows", job.Deletes: "deletes", job.Both: "both"}

// describeA returns the flow and the debts of table a, and all jobs.
func describeA(s *State) string {
	var words []string
	add := func(set bool, word string) {
		if set {
			words = append(words, word)
		}
	}
	a := s.Tables[named("a")]
	add(a.Flow.Stage != health.Streaming, "flow="+string(a.Flow.Stage))
	add(a.Flow.Stage == health.Gone, "("+a.Flow.Departure.String()+")")
	add(a.Flow.Failures > 0, fmt.Sprint("failures=", a.Flow.Failures))
	add(a.History.Route.Value != "", "tag="+a.History.Route.Value)
	add(a.Copied, fmt.Sprint("copied=", a.Rows))
	for _, d := range a.Debts {
		add(true, fmt.Sprint(d.Level, ":", d.Cause, "/", sendNames[d.Owes]))
		add(d.Held, "held")
		add(d.Count > 0, fmt.Sprint(d.Count))
		add(d.Keys != nil, fmt.Sprint(d.Keys))
	}
	for _, j := range s.Token.All() {
		add(true, fmt.Sprint("| ", j.Table.Table, " ", j.Origin, " ", j.Select, "/", sendNames[j.Send]))
		add(j.Bulk, "bulk")
		add(j.Where+j.FormerTag != "", j.Where+j.FormerTag)
		for _, r := range j.Cursor.Ranges {
			add(true, fmt.Sprint(r.After, "..", r.End))
		}
		add(j.Begun, fmt.Sprint("rows=", j.Cursor.Rows))
	}
	return strings.Join(words, " ")
}

// rewritten returns the state after the first batch of a connector that has opened these records.
func rewritten(s *Store, state *State, records []*kgo.Record) *State {
	position := *state.Position
	position.Token = state.Token.Head()
	return fold(s, slices.Concat(records, state.Rewrites, []*kgo.Record{s.Position(position)})...)
}

// converts checks the state of some records, and that storing it anew changes nothing.
func converts(t *testing.T, want string, records ...*kgo.Record) {
	t.Helper()
	s := storeOf(t, "shop", "")
	state := fold(s, records...)
	if got := describeA(state); state.Invalid != nil || got != want {
		t.Errorf("got  %s (%v)\nwant %s", got, state.Invalid, want)
		return
	}
	if topic := state.Topics["a"]; state.Tables[named("a")].History.Outbox == nil && topic != (DataTopic{Name: "a", ID: "i", Partitions: 3}) {
		t.Errorf("%s: the topic is %+v", want, topic)
	}
	again := rewritten(s, state, records)
	if again.Invalid != nil || again.Rewrites != nil || again.Position.LSN != 100 || again.Position.Changes != 2 ||
		!reflect.DeepEqual(again.Tables, state.Tables) || !maps.Equal(again.Topics, state.Topics) ||
		!reflect.DeepEqual(again.Token.All(), state.Token.All()) || again.Token.Head() != state.Token.Head() {
		t.Errorf("%s: once rewritten it is %+v", want, again)
	}
}

func TestEarlierTables(t *testing.T) {
	for fields, want := range map[string]string{
		`,"copied":true,"rows":7`:                          "copied=7",
		`,"idle":true,"left":"it was dropped"`:             "flow=gone (it was dropped)",
		`,"idle":true,"left":"it was renamed to public.b"`: "flow=gone (it was renamed to public.b)",
		`,"idle":true`:                     "flow=gone (it was dropped or renamed, or is no longer selected)",
		`,"idle":true,"catalog":{"oid":0}`: "flow=",
		`,"needs_backfill":"a column was added with a default"`:     "wrong:column_added/both held",
		`,"needs_backfill":"other words"`:                           "wrong:reported/both held",
		`,"check":"a column was dropped, renamed or retyped"`:       "suspect:column_changed/both | a migration diff/both",
		`,"check":"a partition was detached or dropped"`:            "suspect:partition_left/both | a migration diff/both bulk",
		`,"check":"an enum label","needs_backfill":"an enum label"`: "wrong:label_changed/both held",
		`,"history":{"left_out":{"total":5,"open":2}}`:              "wrong:row_left_out/both 2",
		`,"history":{"route":{"value":"y","leftovers":["x"]}}`:      "tag=y | a upkeep diff/deletes bulk x",

		`,"idle":true,"problem":{"reason":"access_denied"},"history":{"retry":{"failures":2}}`: "flow=blocked failures=2",
		`,"idle":true,"left":"it was dropped","history":{"route":{"value":"y"}}`:               "flow=gone (it was dropped)",
		`,"needs_backfill":"an audit found 3","history":{"audit":{"stale":1,"ghosts":2}}`:      "wrong:audit_differed/both held 3",
		`,"needs_backfill":"it was recreated","history":{"route":{"events":true}}`:             "wrong:recreated/rows held",
		`,"needs_backfill":"rows that were inserted","history":{"outbox":{}}`:                  "wrong:events_missed/nothing held",
	} {
		converts(t, want, earlierTableOf("a", fields), positionOf(0))
	}
}

func TestEarlierEntries(t *testing.T) {
	const copied, parked = `,"copied":true`, `,"history":{"parked":{"ranges":[{"after":["4"]}],"rows":4}}`
	for _, c := range []struct{ table, entry, want string }{
		{"", "", "wrong:new/rows | a backfill scan/rows"},
		{copied, "", "copied=0 | a request scan/rows"},
		{parked, "", "wrong:new/rows | a backfill scan/rows [4]..[] rows=4"},
		{parked, `,"where":"w"`, "| a request scan/rows w"},
		{"", `,"repair":true`, "| a request diff/both bulk"},
		{copied + `,"key":null`, `,"repair":true`, "copied=0 | a request scan/rows"},
		{"", `,"repair":true,"optional":true`, "suspect:reported/both | a request diff/both bulk"},
		{"", `,"repair":true,"deletes_only":true`, "wrong:truncated/deletes | a upkeep diff/deletes bulk"},
		{`,"history":{"unfilled":[["7"]]}`, `,"refill":true`, "wrong:locked/rows [[7]] | a upkeep keys/rows"},
		{`,"history":{"outbox":{"backfilling":true}}`, "", "wrong:new/rows | a backfill scan/rows"},
		{`,"history":{"outbox":{}}`, "", ""},
	} {
		converts(t, c.want, earlierTableOf("a", c.table), planOf(2, "a"+c.entry), earlierRecord("cursor", 1, `{"plan":3,"done":0}`), positionOf(3))
	}
}

// fourTables is the records of a plan that scans a to d, less the cursor.
func fourTables() (records []*kgo.Record) {
	for _, name := range []string{"a", "b", "c", "d"} {
		records = append(records, earlierTableOf(name, ""))
	}
	return append(records, planOf(1, "a", "b", "c", "d"), positionOf(3))
}

const (
	boundCursor = `{"plan":3,"done":2,"started":true,"bound":["` + marker + `"],"rows":5}`
	tasksCursor = `{"plan":3,"done":1,"started":true,"begun":3,"tasks":[{"index":1,"ranges":[{"after":["1"],"end":["2"]},{"after":["3"]}],"rows":7}]}`
)

func TestEarlierCursors(t *testing.T) {
	for _, c := range []struct {
		version      int
		cursor, want string
	}{
		{1, boundCursor, "| c backfill scan/rows [" + marker + "]..[] rows=5 | d backfill scan/rows"},
		{2, tasksCursor, "| b backfill scan/rows [1]..[2] [3]..[] rows=7 | d backfill scan/rows"},
		{1, `{"plan":3,"done":4,"complete":true}`, ""},
	} {
		converts(t, c.want, append(fourTables(), earlierRecord("cursor", c.version, c.cursor))...)
	}
}

func TestBadProgressGivesTheBareReason(t *testing.T) {
	s := storeOf(t, "shop", "")
	bound, tasks := earlierRecord("cursor", 1, boundCursor), earlierRecord("cursor", 2, tasksCursor)
	plan, scan := planOf(1, "a", "b", "c", "d"), firstJob(s, marker)
	check := func(good *kgo.Record, bad []byte) {
		t.Helper()
		records := append(fourTables(), bound)
		if good == scan {
			records = running(s)
		}
		if got := fold(s, append(records, &kgo.Record{Key: good.Key, Value: bad})...).Invalid; got == nil || got.Error() != "snapshot_progress_invalid" {
			t.Errorf("%.200s: got %v", bad, got)
		}
	}
	for good, edits := range map[*kgo.Record][][2]string{
		plan: {{`"version":1`, `"version":3`}, {`"id":3`, `"id":4`}, {`"plan"`, `"cursor"`}},
		bound: {
			{`"version":1`, `"version":3`}, {`"plan":3`, `"plan":4`}, {`"done":2`, `"done":5`}, {`"done":2`, `"done":4`}, {`"done":2`, `"done":-1`},
			{`"rows":5`, `"complete":true`}, {`"rows":5`, `"rows":-5`}, {marker, "\xff"}, {`"rows":5`, `"x":` + strings.Repeat("[", 1<<20)},
		},
		tasks: {
			{`"begun":3`, `"begun":5`}, {`"index":1`, `"index":0`}, {`"index":1`, `"index":4`}, {`"rows":7`, `"ranges":[]`},
			{`"rows":7`, `"rows":7},{"index":1`},
		},
		scan: {
			{`"version":3`, `"version":4`}, {`"id":1`, `"id":0`}, {`"scan"`, `"other"`}, {`"send":1`, `"send":0`}, {`"send":1`, `"send":4`},
			{`"backfill"`, `"other"`}, {`"rows":5`, `"rows":-5`}, {`"rows":5`, `"bucket":-1`}, {`"rows":5`, `"ranges":[]`}, {marker, "\xff"},
		},
	} {
		for _, edit := range edits {
			check(good, bytes.Replace(good.Value, []byte(edit[0]), []byte(edit[1]), 1))
		}
		check(good, nil)
		for n := range good.Value {
			check(good, good.Value[:n])
		}
	}
}

func TestBadEarlierTableIsNeverAFreshStart(t *testing.T) {
	for _, fields := range []string{`,"partitions":0`, `,"name":{"table":"other"}`, `,"copied":"` + marker + `"`} {
		got := fold(storeOf(t, "shop", ""), earlierTableOf("a", fields), positionOf(0)).Invalid
		if got == nil || got.Reason != fault.OffsetsInvalid || strings.Contains(got.Error(), marker) {
			t.Errorf("%s: got %v", fields, got)
		}
	}
}

func TestLargeTableRecordReadsBack(t *testing.T) {
	s, table := storeOf(t, "shop", "key"), someTable
	table.Catalog.Files = map[uint32]uint32{}
	for oid := range uint32(200_000) {
		table.Catalog.Files[1<<31+oid] = 1 << 31
	}
	record := s.Table(table)
	if state := fold(s, record); len(record.Value) <= 4<<20 || !maps.Equal(state.Tables[table.Name].Catalog.Files, table.Catalog.Files) {
		t.Errorf("a record of %d bytes does not: %v", len(record.Value), state.Invalid)
	}
}

// Whatever opens can be stored in today's format, and then opens again.
func FuzzToken(f *testing.F) {
	s := storeOf(f, "shop", "")
	table := earlierTableOf("a", `,"check":"x","history":{"unfilled":[["7"]],"route":{"leftovers":["x"]}}`)
	plan := planOf(2, `a,"refill":true`, "b", `a,"repair":true`, `d,"where":"w"`)
	f.Add(table.Value, plan.Value, earlierRecord("cursor", 1, boundCursor).Value, []byte{})
	f.Add(table.Value, plan.Value, earlierRecord("cursor", 2, tasksCursor).Value, []byte{})
	f.Add(s.Table(Table{Name: named("a")}).Value, []byte{}, []byte{}, firstJob(s, marker).Value)
	f.Fuzz(func(t *testing.T, table, plan, cursor, queued []byte) {
		records := append(fourTables(), &kgo.Record{Key: []byte("shop/table/public.a"), Value: table})
		if len(queued) > 0 {
			position := s.Position(Position{LSN: 100, Token: job.Head{Jobs: 1}})
			records = append(records, s.record("shop/plan", nil), s.record("shop/job/1", queued), position)
		} else {
			records = append(records, s.record("shop/plan", plan), s.record("shop/cursor", cursor))
		}
		state := fold(s, records...)
		if invalid := state.Invalid; invalid != nil {
			if invalid.Error() != "snapshot_progress_invalid" && !strings.HasPrefix(invalid.Detail, "the stored table is damaged") {
				t.Fatal(invalid)
			}
			return
		}
		if again := rewritten(s, state, records); again.Invalid != nil || describeA(again) != describeA(state) {
			t.Fatalf("%s became %s (%v)", describeA(state), describeA(again), again.Invalid)
		}
	})
}
