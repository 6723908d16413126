package status

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/keyrange"
	"github.com/pgsource/pgsource/offsets"
)

func TestEachTableThatIsReadShowsItsProgress(t *testing.T) {
	entries := []offsets.Entry{{TableName: name("a")}, {TableName: name("a"), Repair: true}, {TableName: name("b")}, {TableName: name("c"), Where: "x"}, {TableName: name("d")}}
	whole, cut := []keyrange.Range{{}}, keyrange.Range{}.Cut([][]string{{"1"}, {"2"}})
	f := facts{
		stored: &offsets.State{
			Token:  offsets.NewToken(1, 1, entries).WithTasks([]offsets.Task{{Index: 0, Ranges: cut, Rows: 250}, {Index: 1, Ranges: whole}, {Index: 3, Ranges: whole, Rows: 7}}, 4),
			Tables: map[config.TableName]offsets.Table{name("a"): {}, name("b"): {Copied: true, Rows: 5}, name("c"): {}, name("d"): {}},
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
