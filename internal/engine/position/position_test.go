package position

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

func TestPositionAfterARestart(t *testing.T) {
	committed := time.Unix(5, 0)
	between := offsets.Position{Publication: "p", LSN: 300, Last: offsets.Commit{LSN: 200, Time: committed}}
	inside := offsets.Position{Publication: "p", LSN: 200, Changes: 2, Last: between.Last}
	renamed := between
	renamed.Publication = "earlier"
	// Each transaction of the stream has three changes, which are skipped (-) or sent (+).
	for name, c := range map[string]struct {
		stored      offsets.Position
		slot        wal.LSN
		commits     []wal.LSN
		time        time.Time
		want        string
		confirmable wal.LSN
	}{
		"the slot is at the position":    {between, 300, []wal.LSN{300}, committed, "+++", 300},
		"the slot is behind":             {between, 100, []wal.LSN{100, 200, 300}, committed, "--- --- +++", 300},
		"the replay is not over":         {between, 100, []wal.LSN{100, 200}, committed, "--- ---", 0},
		"half a transaction is stored":   {inside, 200, []wal.LSN{200, 210}, committed, "--+ +++", 200},
		"the last transaction is gone":   {between, 100, []wal.LSN{100, 300}, committed, "--- halt", 0},
		"it has another time":            {between, 100, []wal.LSN{200}, committed.Add(1), "halt", 0},
		"a transaction has appeared":     {between, 100, []wal.LSN{200, 250}, committed, "--- halt", 0},
		"the publication is another one": {renamed, 100, []wal.LSN{250, 300}, committed, "--- +++", 300},
	} {
		t.Run(name, func(t *testing.T) {
			p := New(c.stored, c.slot, "p")
			var got []string
			for _, commit := range c.commits {
				changes, err := "", p.Begin(&wal.Message{LSN: commit, Time: c.time})
				for range 3 {
					skipped, failure := p.Skip()
					if err = cmp.Or(err, failure); skipped {
						changes += "-"
					} else if err == nil {
						changes += "+"
						p.Advance()
					}
				}
				if err = cmp.Or(err, p.Pass(commit+10)); fault.Is(err, fault.SourceChanged) {
					got = append(got, "halt")
					break
				}
				equal(t, "error", err, nil)
				got = append(got, changes)
			}
			equal(t, "changes", strings.Join(got, " "), c.want)
			equal(t, "position to confirm", p.Confirmable(), c.confirmable)
		})
	}
}

func TestPositionIsReachedOnlyBetweenTransactions(t *testing.T) {
	p := New(offsets.Position{LSN: 100}, 100, "p")
	equal(t, "before any message", p.Reached(0), false)
	equal(t, "error", p.Pass(150), nil)
	equal(t, "at a keepalive", p.Reached(150), true)
	equal(t, "beyond it", p.Reached(151), false)
	equal(t, "error", p.Begin(&wal.Message{LSN: 150}), nil)
	equal(t, "inside a transaction", p.Reached(100), false)

	p = New(offsets.Position{LSN: 100, Changes: 1}, 100, "p")
	equal(t, "error", p.Pass(100), nil)
	equal(t, "before the rest of a split transaction", p.Reached(100), false)
	_, err := p.Skip()
	equal(t, "a change outside a transaction halts", fault.Is(err, fault.StreamFailed), true)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
