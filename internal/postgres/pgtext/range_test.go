package pgtext

import (
	"slices"
	"testing"
)

func TestBounds(t *testing.T) {
	for text, want := range map[string][]string{
		`empty`:                    nil,
		`{}`:                       nil,
		`(,)`:                      nil,
		`[a,b)`:                    {"a", "b"},
		`(,b]`:                     {"b"},
		`["",)`:                    {""},
		`["a,[b]","""c"" \\"]`:     {"a,[b]", `"c" \`},
		`{[a,b),("(c)",{d}],[e,)}`: {"a", "b", "(c)", "{d}", "e"},
		`["[a,b)","[""c d"",e)")`:  {"[a,b)", `["c d",e)`},
		`[a`:                       nil,
		`[a,"b`:                    {"a"},
		`[a,"b,`:                   {"a"},
		`[`:                        nil,
	} {
		var got []string
		for bound := range Bounds([]byte(text)) {
			got = append(got, string(bound))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has the bounds %q, want %q", text, got, want)
		}
	}
}
