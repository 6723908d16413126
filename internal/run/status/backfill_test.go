package status

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/engine/keyrange"
	"github.com/pgsource/pgsource/offsets"
)

func TestEachTableThatIsReadShowsItsProgress(t *testing.T) {
	chosen, cut := jobOf("c", job.Scan, job.Rows, job.Request), keyrange.Range{}.Cut([][]string{{"1"}, {"2"}})
	chosen.Where = "x"
	f := facts{
		stored: &offsets.State{
			Token:  tokenOf(at(scan("a"), 250, cut...), jobOf("a", job.Diff, job.Deletes, job.Request), at(chosen, 7), scan("d")),
			Tables: tablesOf(map[string]health.State{"a": {Flow: streaming}, "b": copied(5), "c": {Flow: streaming}, "d": {Flow: streaming}}),
		},
		source: &source{estimates: map[config.TableName]int64{name("a"): 1000, name("c"): 1000}},
	}
	var rows [][]string
	for _, table := range tableReports(&config.Connector{}, f, true) {
		rows = append(rows, table.row(false))
	}
	if got, want := fmt.Sprint(rows), "[[public.a copying 250 25%  3 ranges left] [public.b done 5 ] [public.c copying 7 rows chosen by --where] [public.d pending - ]]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
