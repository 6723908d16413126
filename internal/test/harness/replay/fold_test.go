package replay

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Each record is "op key commit_lsn before after"; "-" is a tombstone's op or a null key.
func TestFold(t *testing.T) {
	for _, c := range []struct{ records, rows, fault string }{
		{"r a 1 _ A, u a 2 _ B, c b 2 _ C, d b 3 _ _, - b 0 _ _", "B", ""},
		{"r a 1 _ A, t {} 2 _ null, - {} 0 _ _, c b 3 _ B", "A B", ""},
		{"r a 1 _ A, t {} 2 _ null, d a 3 _ null", "null null", ""},
		{"r - 1 _ A, t {} 2 _ null, - {} 0 _ _, r b 3 _ B", "B", ""},
		{"u - 1 X Y, t - 2 _ _, r - 2 _ A, r - 2 _ A, u - 3 A B", "A B", ""},
		{"r a 1 _ A, r a 2 _ A", "A", "backfill row repeated"},
		{"u a 2 _ A, u a 2 _ A", "A", "change repeated"},
		{"u a 2 _ B, r a 1 _ A", "A", "back in time"},
		{"r a 1 _ A, c a 2 _ B", "B", "created while present"},
		{"d a 1 _ _, c a 2 _ B", "B", "not a pair"},
		{"c - 1 _ A, c - 1 _ A", "A A", "change repeated"},
		{"d - 1 A _", "", "absent row"},
	} {
		var fold Fold
		for line := range strings.SplitSeq(c.records, ", ") {
			r := Record{Record: &kgo.Record{}}
			var before, after []byte
			if _, err := fmt.Sscan(line, &r.Op, &r.Key, &r.Source.CommitLSN, &before, &after); err != nil {
				t.Fatal(err)
			}
			r.Before, r.After, r.Value = before, after, after
			if r.Op == "-" {
				r.Op, r.After, r.Value = "", nil, nil
			}
			if string(r.Key) == "-" {
				r.Key = nil
			}
			fold.Apply(r)
		}
		if rows := strings.Join(slices.Sorted(slices.Values(fold.Rows())), " "); rows != c.rows {
			t.Errorf("%s: rows %q, want %q", c.records, rows, c.rows)
		}
		if err := fold.Err(); (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s: fault %v, want %q", c.records, err, c.fault)
		}
	}
}
