package offsets

import (
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/wal"
)

func TestResumeAcrossAFork(t *testing.T) {
	on := func(timeline int32) wal.Source { return wal.Source{System: "1", Database: "shop", Timeline: timeline} }
	// Timeline 3 is that of another standby.
	server := Server{Source: on(4), Forks: map[int32]wal.LSN{1: 100, 2: 200}, Flushed: 900, Slot: &wal.Slot{Usable: true, Confirmed: 50}}
	for name, c := range map[string]struct {
		position Position
		want     fault.Reason
	}{
		"below the fork":                  {Position{Source: on(1), LSN: 60}, ""},
		"at the fork":                     {Position{Source: on(1), LSN: 100, Seen: 100}, ""},
		"past the fork":                   {Position{Source: on(1), LSN: 101}, fault.SourceChanged},
		"below its own timeline's fork":   {Position{Source: on(2), LSN: 150}, ""},
		"inside a commit that was lost":   {Position{Source: on(1), LSN: 100, Changes: 1}, fault.SourceChanged},
		"with a TOAST value that is lost": {Position{Source: on(1), LSN: 60, Seen: 101}, fault.SourceChanged},
		"on a sibling timeline":           {Position{Source: on(3), LSN: 60}, fault.SourceChanged},
		"on a later timeline":             {Position{Source: on(5), LSN: 60}, fault.SourceChanged},
		"behind the slot's copy":          {Position{Source: on(1), LSN: 40}, fault.SlotLost},
	} {
		var got fault.Reason
		if halt := c.position.ResumeProblem(server, config.Postgres{Failover: true}); halt != nil {
			got = halt.Reason
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if halt := c.position.ResumeProblem(server, config.Postgres{}); halt == nil || halt.Reason != fault.SourceChanged {
			t.Errorf("%s: got %v without failover", name, halt)
		}
	}
}
