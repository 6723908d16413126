package snapshot

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/record"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func parsed(t *testing.T, text string) Snapshot {
	t.Helper()
	s, err := Parse(text, 0, 0)
	equal(t, "error", err, nil)
	return s
}

func TestSnapshotSees(t *testing.T) {
	for text, xids := range map[string]map[uint32]bool{
		"10:10:":      {9: true, 10: false, 11: false},
		"10:15:10,13": {9: true, 10: false, 11: true, 13: false, 14: true, 15: false},
		// The stream's 32 bits have wrapped: Xmax is 5 in them.
		"4294967290:4294967301:4294967290,4294967299": {4294967289: true, 4294967290: false, 4294967295: true, 3: false, 4: true, 5: false},
		// They are about to.
		"8589934590:8589934590:": {4294967293: true, 4294967294: false, 3: false},
	} {
		for xid, want := range xids {
			if got := parsed(t, text).Sees(xid); got != want {
				t.Errorf("%s sees %d: %t", text, xid, got)
			}
		}
	}
	for _, text := range []string{"", "1:2", "1:x:", "1:2:x", "1:2:1:"} {
		if _, err := Parse(text, 0, 0); err == nil {
			t.Errorf("%q is accepted", text)
		}
	}
}

func TestWindowTracksWhatItsHorizonMisses(t *testing.T) {
	w := NewWindow(parsed(t, "8:10:8"))
	overtaken := func() (keys string) {
		for _, key := range "abcd" {
			if w.Overtaken([]byte{byte(key)}) {
				keys += string(key)
			}
		}
		return keys
	}
	w.Observe([]byte("a"), Transaction{XID: 9})
	w.Observe([]byte("b"), Transaction{XID: 8})
	w.Observe([]byte("c"), Transaction{XID: 10})
	w.Observe([]byte("c"), Transaction{XID: 12})
	w.ObserveTruncate(Transaction{XID: 7})
	equal(t, "at first", overtaken(), "bc")
	equal(t, "size", w.Size(), 2*(1+keyOverhead))
	w.Advance(parsed(t, "11:11:"))
	equal(t, "once 8 and 10 are seen", overtaken(), "c")
	w.ObserveTruncate(Transaction{XID: 13})
	w.Advance(parsed(t, "13:13:"))
	equal(t, "after a truncate", overtaken(), "abcd")
	w.Advance(parsed(t, "14:14:"))
	equal(t, "once all is seen", overtaken(), "")
	equal(t, "size", w.Size(), 0)
}

func TestWindowKeepsRecordsWithoutAKey(t *testing.T) {
	w := NewWindow(parsed(t, "10:10:"))
	made := &kgo.Record{Value: []byte{0}} // the caller uses its memory again
	for i, op := range []record.Op{record.Create, record.Update, record.Create, record.Create} {
		made.Value[0] = "abcd"[i]
		w.Keep(made, Transaction{XID: uint32(9 + i)}, op)
	}
	equal(t, "conflicts", w.Conflicts(), true)
	w.Advance(parsed(t, "11:11:"))
	equal(t, "conflicts once the update is seen", w.Conflicts(), false)
	var values string
	for _, r := range append(w.Replay(), w.Replay()...) {
		values += string(r.Record.Value)
	}
	equal(t, "replay", values, "cd")
	equal(t, "size", w.Size(), 0)
}
