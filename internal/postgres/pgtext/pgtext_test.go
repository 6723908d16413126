package pgtext

import (
	"flag"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// scan prints the tokens up to End or Invalid. Each but End takes up some text,
// or a NULL field's comma, so more of them than bytes is a loop.
func scan(t *testing.T, text string, next func() (Token, []byte)) string {
	t.Helper()
	var out []string
	for range len(text) + 2 {
		token, item := next()
		if token == Item {
			out = append(out, fmt.Sprintf("%q", item))
			continue
		}
		if out = append(out, []string{End: ".", Invalid: "invalid", Open: "[", Close: "]", Null: "null"}[token]); token <= Invalid {
			return strings.Join(out, " ")
		}
	}
	t.Fatalf("%q does not end", text)
	return ""
}

func scanArray(t *testing.T, text string) string {
	var a Array
	a.Reset([]byte(text), ',')
	return scan(t, text, a.Next)
}

func scanComposite(t *testing.T, text string) string {
	var c Composite
	c.Reset([]byte(text))
	return scan(t, text, c.Next)
}

func scanHstore(t *testing.T, text string) string {
	var h Hstore
	h.Reset([]byte(text))
	return scan(t, text, h.Next)
}

func TestMalformedTextIsInvalid(t *testing.T) {
	for _, test := range []struct {
		scan  func(*testing.T, string) string
		texts []string
	}{
		{scanArray, []string{"", "a", "{", "{a", "{a,", "{a,}", "{,a}", `{"a}`, `{"a"b}`, `{"a\`, "{}}", "{}x", "[1:2]", "{{{{{{{1}}}}}}}"}},
		{scanComposite, []string{"", "a", "(", "(a", "(a,", `("a)`, `("a"b)`, "()x"}},
		{scanHstore, []string{"a=>1", `"a"`, `"a"=>`, `NULL=>"a"`, `"a"=>"b",`, `"a"=>"b""`}},
	} {
		for _, text := range test.texts {
			if got := test.scan(t, text); !strings.HasSuffix(got, "invalid") {
				t.Errorf("%q scans as %s", text, got)
			}
		}
	}
}

// FuzzScanners takes its input as a whole value, which must end without a
// panic, and as a quoted part of one, which must come back unchanged.
func FuzzScanners(f *testing.F) {
	for _, seed := range []string{"", "NULL", `[0:1]={{"a\"",b},{NULL,d}}`, `(1,,"a ""b"" \\")`, `"a"=>NULL, "b"=>"c"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		scanArray(t, text)
		scanComposite(t, text)
		scanHstore(t, text)
		slashed := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
		doubled := `"` + strings.NewReplacer(`\`, `\\`, `"`, `""`).Replace(text) + `"`
		got := []string{scanArray(t, "{"+slashed+",NULL,"+slashed+"}"), scanComposite(t, "("+doubled+",,"+doubled+")"), scanHstore(t, slashed+"=>NULL, "+slashed+`=>""`)}
		parts := fmt.Sprintf("%q null %[1]q", text)
		if want := []string{"[ " + parts + " ] .", parts + " .", parts + ` "" .`}; !slices.Equal(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestUnscaledIsTheShortestTwosComplement(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == seed.DefValue {
		_ = seed.Value.Set("1") // a number cannot be refused
	}
	var d Decimal
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`-?(0|[1-9][0-9]{0,45}|12[789]|3276[789])(\.[0-9]{1,25})?`).Draw(t, "text")
		scale := Scale([]byte(text)) + rapid.IntRange(0, 3).Draw(t, "spare")
		raw, err := d.Unscaled([]byte(text), scale)
		if err != nil || len(raw) > 1 && (raw[0] == 0 && raw[1] < 0x80 || raw[0] == 0xff && raw[1] >= 0x80) {
			t.Fatalf("gives %x, %v", raw, err)
		}
		back, _ := FormatDecimal(raw, scale)
		want, _ := new(big.Rat).SetString(text)
		if got, _ := new(big.Rat).SetString(back); got.Cmp(want) != 0 {
			t.Fatalf("comes back as %s", back)
		}
		if _, err := d.Unscaled([]byte(text), Scale([]byte(text))-1); err == nil && Scale([]byte(text)) > 0 {
			t.Fatal("a digit was dropped")
		}
	})
}
