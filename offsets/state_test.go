package offsets

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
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
	somePosition = Position{LSN: 100, Changes: 2, Token: 3}
	someTable    = Table{Name: config.TableName{Schema: "a/b", Table: "c.\"d\"\n"}, Key: []string{"id"}, Topic: "t", Partitions: 3}
)

func running(s *Store) []*kgo.Record {
	return []*kgo.Record{s.Table(someTable), s.Plan(midway()), s.Cursor(midway()), s.Control(Control{Paused: true}), s.Position(somePosition)}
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
		!reflect.DeepEqual(state.Token, midway()) || !reflect.DeepEqual(state.Tables[someTable.Name], someTable) ||
		!reflect.DeepEqual(state.Requests, []Request{first, third}) {
		t.Errorf("%+v", state)
	}
	if erased := fold(s, append(running(s), s.Erase(state)...)...); erased.Position != nil || len(erased.Tables) > 0 || erased.Invalid != nil {
		t.Errorf("after Erase: %+v", erased)
	}
}

func TestTamperingIsNeverAFreshStart(t *testing.T) {
	s, forger, unsigned := storeOf(t, "shop", "key"), storeOf(t, "shop", "guess"), storeOf(t, "shop", "")
	higher := midway().Advance([]string{"zzz", ""}, 0)
	edited := s.Cursor(midway())
	edited.Value = s.Cursor(higher).Value
	copied := storeOf(t, "other", "key").Cursor(higher)
	copied.Key = edited.Key
	for name, c := range map[string]struct {
		record *kgo.Record
		want   fault.Reason
	}{
		"bound under another key":    {forger.Cursor(higher), fault.SnapshotProgressInvalid},
		"bound with no signature":    {unsigned.Cursor(higher), fault.SnapshotProgressInvalid},
		"bound edited":               {edited, fault.SnapshotProgressInvalid},
		"bound of another connector": {copied, fault.SnapshotProgressInvalid},
		"cursor removed":             {s.record("shop/cursor", nil), fault.SnapshotProgressInvalid},
		"position of another token":  {s.Position(Position{LSN: 100, Token: 2}), fault.SnapshotProgressInvalid},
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
	for _, r := range append(running(s), s.Request(Request{ID: "1", Action: Backfill}), s.Activity(Activity{}), s.Halt(fault.New(fault.SlotLost, "x"))) {
		f.Add(r.Key, r.Value)
		f.Add(append(r.Key, marker...), []byte(marker))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		invalid := fold(s, append(running(s), &kgo.Record{Key: key, Value: value})...).Invalid
		if invalid == nil || invalid.Error() == "snapshot_progress_invalid" {
			return
		}
		what, _ := strings.CutSuffix(invalid.Error(), " is damaged, wrongly signed or of a later version")
		if !slices.Contains([]string{"position", "table", "control"}, strings.TrimPrefix(what, "offsets_invalid: the stored ")) {
			t.Fatalf("the error says more than the kind of record: %v", invalid)
		}
	})
}
