package offsets

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/pgsource/pgsource/internal/engine/keyrange"
)

var twoRanges = keyrange.Range{After: []string{"1"}}.Cut([][]string{{marker}})

// spread has finished a and c, works on b and d, and has yet to begin e.
func spread() Token {
	return NewToken(3, 1, entries("a", "b", "c", "d", "e")).WithTasks([]Task{{1, twoRanges, 5}, {3, twoRanges[1:], 7}}, 4)
}

func TestTokenWithTasks(t *testing.T) {
	token := spread()
	if decoded, err := DecodeToken(token.Encode()); err != nil || !reflect.DeepEqual(decoded, token) {
		t.Fatalf("it does not survive encoding: %v", err)
	}
	if !slices.Equal(token.Done(), entries("a", "c")) || !slices.Equal(token.Remaining(), entries("b", "d", "e")) || token.Rows() != 5 {
		t.Errorf("done %v, remaining %v, %d rows", token.Done(), token.Remaining(), token.Rows())
	}
	if token = token.FinishTable(); !slices.Equal(token.Remaining(), entries("d", "e")) || fmt.Sprint(token.Bound(), token.Rows()) != "["+marker+"] 7" {
		t.Errorf("after b, remaining %v with %d rows", token.Remaining(), token.Rows())
	}
}

// The first release takes version 1 only.
func TestTokenHasTheLowestVersionThatSaysIt(t *testing.T) {
	base, chosen := NewToken(1, 1, entries("a", "b")), entries("a")
	chosen[0].Where = "conditions"
	for name, c := range map[string]struct {
		token    Token
		extended bool
	}{
		"nothing begun":           {base, false},
		"the last range":          {base.WithTasks([]Task{{1, twoRanges[1:], 3}}, 2), false},
		"between tables":          {base.WithTasks(nil, 1), false},
		"two ranges":              {base.WithTasks([]Task{{0, twoRanges, 0}}, 1), true},
		"a range with an end":     {base.WithTasks([]Task{{0, twoRanges[:1], 0}}, 1), true},
		"a later table is done":   {base.WithTasks([]Task{{0, twoRanges[1:], 0}}, 2), true},
		"rows chosen by a column": {NewToken(1, 1, chosen), true},
	} {
		plan, cursor := c.token.Encode()
		if got := bytes.Contains(append(plan, cursor...), []byte(`"version":2`)); got != c.extended {
			t.Errorf("%s: %s %s", name, plan, cursor)
		}
	}
}

func TestBadTasksGiveTheBareReason(t *testing.T) {
	plan, cursor := spread().Encode()
	for _, edit := range [][2]string{
		{`"version":2`, `"version":1`}, {`"version":2`, `"version":3`}, {`"begun":4`, `"begun":6`}, {`"begun":4`, `"begun":3`},
		{`"index":3`, `"index":1`}, {`"done":1`, `"done":0`}, {`"rows":7`, `"rows":-1`}, {`"rows":7`, `"ranges":[]`},
		{`"started":true`, `"started":false`}, {`"begun":4`, `"begun":4,"complete":true`}, {`"begun":4`, `"begun":4,"tasks":[]`},
	} {
		_, err := DecodeToken(plan, bytes.Replace(cursor, []byte(edit[0]), []byte(edit[1]), 1))
		if err == nil || err.Error() != "snapshot_progress_invalid" {
			t.Errorf("%s: %v", edit[1], err)
		}
	}
}
