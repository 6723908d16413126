package offsets

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/engine/keyrange"
	"github.com/pgsource/pgsource/internal/fault"
)

func storeOf(tb testing.TB, connector, signingKey string) *Store {
	tb.Helper()
	s, err := NewStore(config.Kafka{OffsetsTopic: "offsets", OffsetsSigningKey: config.NewSecret(signingKey)}, connector)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func fold(s *Store, records ...*kgo.Record) *State {
	ledger := s.NewLedger()
	for _, r := range records {
		ledger.Add(r)
	}
	return ledger.State()
}

var (
	somePosition = Position{LSN: 100, Changes: 2, Token: job.Head{Last: 2, Jobs: 2, Incomplete: true}}
	someTable    = Table{Name: config.TableName{Schema: "a/b", Table: "c.\"d\"\n"}, Key: []string{"id"}, Topic: "t", Partitions: 3}
)

// marker stands for a row's value.
const marker = "MARKER-7f3a"

func named(table string) config.TableName { return config.TableName{Schema: "public", Table: table} }

// midway has scans of a and b, the first of which has come to a bound.
func midway(bound string) *job.Token {
	token := job.NewToken(job.Head{}, nil)
	for _, table := range []string{"a", "b"} {
		token.Add(named(table), job.Work{Select: job.Scan, Send: job.Rows, Origin: job.Backfill}, time.Time{}, time.Time{})
	}
	token.Begin(token.All()[0], 1, job.Cursor{Ranges: []keyrange.Range{{After: []string{bound, ""}}}, Rows: 5})
	return token
}

func firstJob(s *Store, bound string) *kgo.Record {
	token := midway(bound)
	return s.Job(token, token.All()[0])
}

func running(s *Store) []*kgo.Record {
	token := midway(marker)
	return []*kgo.Record{s.Table(someTable), firstJob(s, marker), s.Job(token, token.All()[1]), s.Control(Control{Paused: true}), s.Position(somePosition)}
}

func TestStateIsTheLatestRecordOfEachKey(t *testing.T) {
	s, neighbour := storeOf(t, "shop", "key"), storeOf(t, "shop2", "")
	first, second, third := Request{ID: "z", Action: Pause}, Request{ID: "y", Action: Resume}, Request{ID: "x", Action: Cancel}
	state := fold(s, slices.Concat(
		[]*kgo.Record{{Key: []byte("shop/position"), Value: []byte("replaced below")}, s.Halt(fault.New(fault.SlotLost, "")), s.Halt(nil)},
		running(s),
		[]*kgo.Record{s.Request(first), s.Request(second), s.Request(third), s.Served(second), neighbour.Position(Position{LSN: 7})},
	)...)
	if state.Invalid != nil || state.Halt != nil || *state.Position != somePosition || !state.Control.Paused ||
		!reflect.DeepEqual(state.Token.All(), midway(marker).All()) || !reflect.DeepEqual(state.Tables[someTable.Name], someTable) ||
		!reflect.DeepEqual(state.Requests, []Request{first, third}) {
		t.Errorf("%+v", state)
	}
	if erased := fold(s, append(running(s), s.Erase(state)...)...); erased.Position != nil || len(erased.Tables) > 0 || erased.Invalid != nil {
		t.Errorf("after Erase: %+v", erased)
	}
}

func TestTamperingIsNeverAFreshStart(t *testing.T) {
	s, forger, unsigned := storeOf(t, "shop", "key"), storeOf(t, "shop", "guess"), storeOf(t, "shop", "")
	const higher = "zzz"
	edited := firstJob(s, marker)
	edited.Value = firstJob(s, higher).Value
	copied := firstJob(storeOf(t, "other", "key"), higher)
	copied.Key = edited.Key
	for name, c := range map[string]struct {
		record *kgo.Record
		want   fault.Reason
	}{
		"bound under another key":    {firstJob(forger, higher), fault.SnapshotProgressInvalid},
		"bound with no signature":    {firstJob(unsigned, higher), fault.SnapshotProgressInvalid},
		"bound edited":               {edited, fault.SnapshotProgressInvalid},
		"bound of another connector": {copied, fault.SnapshotProgressInvalid},
		"job removed":                {s.record("shop/job/1", nil), fault.SnapshotProgressInvalid},
		"job removed unsigned":       {unsigned.record("shop/job/1", nil), fault.SnapshotProgressInvalid},
		"job under another id":       {s.record("shop/job/2", firstJob(s, marker).Value), fault.SnapshotProgressInvalid},
		"job added":                  {s.record("shop/job/3", bytes.Replace(edited.Value, []byte(`"id":1`), []byte(`"id":3`), 1)), fault.SnapshotProgressInvalid},
		"position of another token":  {s.Position(Position{LSN: 100, Token: job.Head{Last: 1, Jobs: 1}}), fault.SnapshotProgressInvalid},
		"position forged":            {forger.Position(somePosition), fault.OffsetsInvalid},
		"position removed unsigned":  {unsigned.record("shop/position", nil), fault.OffsetsInvalid},
		"table under another name":   {s.record("shop/table/public.x", s.Table(someTable).Value), fault.OffsetsInvalid},
	} {
		if got := fold(s, append(running(s), c.record)...).Invalid; got == nil || got.Reason != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestForgedRequestAsksForNothing(t *testing.T) {
	s := storeOf(t, "shop", "key")
	state := fold(s, append(running(s), storeOf(t, "shop", "").Request(Request{ID: "1", Action: Pause}))...)
	if state.Invalid != nil || !reflect.DeepEqual(state.Requests, []Request{{ID: "1"}}) {
		t.Errorf("%+v", state)
	}
}

func FuzzRecord(f *testing.F) {
	s := storeOf(f, "shop", "")
	for _, r := range append(running(s), s.DataTopic(DataTopic{Name: "t", Partitions: 1}), s.Request(Request{ID: "1", Action: Backfill}), s.Activity(Activity{}), s.Halt(fault.New(fault.SlotLost, "x"))) {
		f.Add(r.Key, r.Value)
		f.Add(append(r.Key, marker...), []byte(marker))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		invalid := fold(s, append(running(s), &kgo.Record{Key: key, Value: value})...).Invalid
		if invalid == nil || invalid.Error() == "snapshot_progress_invalid" {
			return
		}
		what, _ := strings.CutSuffix(invalid.Error(), " is damaged, wrongly signed or of a later version")
		if !slices.Contains([]string{"position", "table", "control", "topic", "streamed"}, strings.TrimPrefix(what, "offsets_invalid: the stored ")) {
			t.Fatalf("the error says more than the kind of record: %v", invalid)
		}
	})
}
