package report

import (
	"strings"
	"testing"
)

func TestTableAlignsAnyNameAndKeepsItText(t *testing.T) {
	var got strings.Builder
	Table(&got, [][]string{{"注文", "1"}, {"e\u0301", "2"}, {"a\n\x1b[2J\u202e", "3"}, {"x", ""}})
	const want = "  注文              1\n  e\u0301                 2\n  a\\n\\x1b[2J\\u202e  3\n  x\n"
	if got.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &got, want)
	}
}
