package diff

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/record"
)

var hasher = NewHasher([]string{"a", "b"})

// digest takes a letter for each of a, b and a further field. "?" is unavailable,
// "_" is null, and a capital is filled.
func digest(values string) Digest {
	var image record.Image
	for i, v := range strings.Split(values, "") {
		lower := strings.ToLower(v)
		image = append(image, record.Cell{
			Name: string(rune('a' + i)), Value: []byte(strings.ReplaceAll(lower, "_", "null")), Unavailable: v == "?", Filled: v != lower,
		})
	}
	return hasher.Digest(nil, image)
}

// judge folds one key. A step of its history is a row, "-" for a delete, "t" for a
// truncate, or "|" where the recent records begin. The row "" is none.
func judge(rules Rules, history []string, row string) string {
	rules.Before, rules.After = Eras{}, Eras{}
	var records []Entry
	recent := false
	for _, step := range history {
		e := Entry{Key: []byte("k"), Era: rules.After[0], Recent: recent}
		switch step {
		case "|":
			recent = true
		case "t":
			if rules.After[0]++; !recent {
				rules.Before[0]++
			}
		case "-":
			records = append(records, e)
		default:
			e.Count, e.Digest = 1, digest(step)
			records = append(records, e)
		}
	}
	fold := Fold{Rules: rules}
	if row != "" {
		fold.Row(Entry{Key: []byte("k"), Digest: digest(row)})
	}
	for _, e := range records {
		fold.Record(Decode(e.Append(nil)))
	}
	for e := range fold.Differences() {
		if e.Recent {
			return "changed"
		}
		return map[[2]int64]string{{1, 0}: "missing", {0, 0}: "stale", {0, 1}: "ghost"}[[2]int64{e.Missing(), e.Ghosts()}]
	}
	return "equal"
}

func TestAKeyAgainstItsRow(t *testing.T) {
	for _, c := range []struct {
		history, row, want string
	}{
		{history: "xy", row: "xy", want: "equal"},
		{history: "xy", row: "yx", want: "stale"},
		{history: "xy xz", row: "xy", want: "stale"},
		{history: "xy -", row: "xy", want: "missing"},
		{history: "- xy", want: "ghost"},
		{history: "x", row: "x_", want: "equal"},
		{history: "x", row: "xy", want: "stale"},
		{history: "xy_", row: "xy", want: "stale"},

		{history: "xy t", want: "equal"},
		{history: "xy t", row: "xy", want: "missing"},
		{history: "xy | t", row: "xy", want: "equal"},
		{history: "xy | t xz", want: "equal"},
		{history: "xy t xz |", want: "ghost"},
		{history: "xy t | xz", row: "xy", want: "changed"},

		{history: "aa | bb cc", row: "aa", want: "equal"},
		{history: "aa | bb cc", row: "bb", want: "equal"},
		{history: "aa bb | cc", row: "aa", want: "changed"},
		{history: "aa | - cc", want: "equal"},

		{history: "xy z?", row: "zy", want: "stale"},
		{history: "xy z? zy", row: "zy", want: "equal"},
		{history: "xy - z?", row: "zy", want: "stale"},
		{history: "z?", row: "zy", want: "stale"},
		{history: "aa | bZ cz", row: "ba", want: "equal"},
		{history: "bZ |", row: "ba", want: "stale"},
		{history: "bZ |", row: "bz", want: "equal"},
	} {
		if got := judge(Rules{}, strings.Fields(c.history), c.row); got != c.want {
			t.Errorf("%q against the row %q is %s, want %s", c.history, c.row, got, c.want)
		}
	}
}

func TestKeptRowsExcuseGhostsAndNothingElse(t *testing.T) {
	fold := Fold{Rules: Rules{Keyless: true, KeepsRemoved: true}}
	for _, row := range []string{"kept", "lost", "lost"} {
		fold.Row(Entry{Key: []byte(row)})
	}
	for _, row := range []string{"kept", "kept", "deleted", "lost"} {
		fold.Record(Entry{Key: []byte(row), Count: 1})
	}
	if got := slices.Collect(fold.Differences()); len(got) != 1 || string(got[0].Key) != "lost" || got[0].Missing() != 1 {
		t.Errorf("without a key, got %v", got)
	}
}

func TestAKeyIsEqualJustIfItWasAtSomeRecentPoint(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		history := make([]string, random.IntN(7))
		for i := range history {
			history[i] = []string{"aa", "ab", "-", "t"}[random.IntN(4)]
		}
		history = slices.Insert(history, random.IntN(len(history)+1), "|")
		row := []string{"aa", "ab", ""}[random.IntN(3)]

		state, recent, want := "", false, false
		for _, step := range history {
			if step == "|" {
				recent = true
			} else {
				state = strings.Trim(step, "-t")
			}
			want = want || recent && state == row
		}
		if got := judge(Rules{}, history, row); (got == "equal") != want {
			t.Fatalf("%q against the row %q is %s", history, row, got)
		}
	}
}

func TestRowsWithoutAKeyAreCounted(t *testing.T) {
	fold := Fold{Rules: Rules{Keyless: true}}
	for _, row := range []string{"twice", "twice", "lost", "lost", "lost", "back"} {
		fold.Row(Entry{Key: []byte(row)})
	}
	for change := range strings.FieldsSeq("+twice +twice +lost +extra +extra +extra -extra -back +back") {
		fold.Record(Entry{Key: []byte(change[1:]), Count: map[byte]int64{'+': 1, '-': -1}[change[0]]})
	}
	var got []string
	for e := range fold.Differences() {
		got = append(got, fmt.Sprintf("%s %d %d", e.Key, e.Missing(), e.Ghosts()))
	}
	if want := []string{"lost 2 0", "extra 0 2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestARecheckJudgesTheSuspectsAlone(t *testing.T) {
	fold := Fold{Rules: Rules{Only: true}}
	stale := Entry{Partition: 1, Key: []byte("k"), Digest: digest("aa"), Count: 1, Text: []byte("7")}
	fold.Suspect(stale)
	fold.Row(Entry{Partition: 1, Key: []byte("k"), Digest: digest("ab"), Text: []byte("7")})
	fold.Row(Entry{Key: []byte("other"), Digest: digest("ab")})
	fold.Record(Entry{Partition: 2, Key: []byte("k"), Digest: digest("ab"), Count: 1, Recent: true})
	stale.Want = 1
	if got := slices.Collect(fold.Differences()); len(got) != 1 || !reflect.DeepEqual(Decode(got[0].Append(nil)), stale) {
		t.Errorf("got %v, want %v", got, stale)
	}
}

func TestTheRemovalOfARowThatTheTopicNeverHad(t *testing.T) {
	// Only after a truncate record is a topic without keys known to be complete.
	for era, want := range []int64{0, 1} {
		eras := Eras{0: int64(era)}
		fold := Fold{Rules: Rules{Keyless: true, Before: eras, After: eras}}
		fold.Record(Entry{Key: digest("xy"), Count: -1, Era: int64(era)})
		var missing int64
		for e := range fold.Differences() {
			missing += Decode(e.Append(nil)).Missing()
		}
		if missing != want {
			t.Errorf("after %d truncate records %d rows are missing, want %d", era, missing, want)
		}
	}
}

func TestAnUpdateOfARowThatTheTopicNeverHadDoesNotCancelOut(t *testing.T) {
	eras := Eras{0: 1}
	fold := Fold{Rules: Rules{Keyless: true, Before: eras, After: eras}}
	fold.Record(Entry{Key: digest("xy"), Count: -1, Era: 1})
	fold.Record(Entry{Key: digest("xy"), Count: 1, Era: 1})
	if n := len(slices.Collect(fold.Differences())); n != 1 {
		t.Errorf("%d differences, want 1", n)
	}
}
