package chaos

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// advice is a halt or a table's problem, as status prints it.
type advice struct {
	harness.CheckFinding
	shard *shard
	halt  bool
}

func (a advice) String() string { return fmt.Sprint(a.shard.connector, " ", a.CheckFinding) }

func (w *world) readAdvice() (all []advice) {
	p := w.Spawn("status", "--json")
	p.Wait()
	var report struct {
		Connectors []struct {
			Halt   harness.CheckFinding
			Tables []harness.TableReport
		}
	}
	w.Must(json.Unmarshal([]byte(p.Stdout()), &report))
	for i, c := range report.Connectors {
		if c.Halt.Reason != "" {
			all = append(all, advice{c.Halt, w.shards[i], true})
			continue
		}
		for _, table := range c.Tables {
			if table.Problem.Reason != "" {
				all = append(all, advice{table.Problem, w.shards[i], false})
			}
		}
	}
	return all
}

// remedies are all that the operator understands. Each gets the remedy's submatches, and the
// first table that the detail names and that exists.
var remedies = []struct {
	text   string
	follow func(s *shard, table string, match []string)
}{
	{`^add (".*") to exclude_columns in the table block for ([\w.]+),`, func(s *shard, _ string, m []string) {
		block := s.block(m[2])
		block.excluded = addNames(block.excluded, m[1])
	}},
	{`^give (".*") the same mask in the table block for ([\w.]+),`, func(s *shard, _ string, m []string) {
		block := s.block(m[2])
		block.masked = addNames(block.masked, m[1])
	}},
	{`^write ([\w.]+) in the place of ([\w.]+) in the file`, func(s *shard, _ string, m []string) {
		if s.outbox.label == m[2] {
			s.relabelOutbox(m[1])
		}
	}},
	{`^give it a table block, .*?table "(.*?)" { exclude_columns = \[(.*?)\] }(, with the .where.)?`, func(s *shard, _ string, m []string) {
		s.blocks[m[1]] = &hiding{excluded: addNames(nil, m[2]), filtered: m[3] != ""}
	}},
	{`^give it a table block with the .* that ([\w.]+) has`, func(s *shard, table string, m []string) {
		theirs := *s.block(m[1])
		s.blocks[table] = &theirs
	}},
	{`^give it a table block that excludes .*?table "(.*?)" { exclude_columns = \[(.*?)\] }`, func(s *shard, _ string, m []string) {
		block := s.block(m[1])
		block.excluded = addNames(block.excluded, m[2])
	}},
	{`^in (exclude_columns|mask), write the name that the column has`, func(s *shard, table string, _ []string) { s.writeBlock(table) }},
	{`^correct the block's label, or remove the block`, func(s *shard, _ string, _ []string) {
		maps.DeleteFunc(s.blocks, func(label string, _ *hiding) bool {
			return strings.Contains(label, ".people") && !slices.Contains(s.tables("people"), label)
		})
	}},
	{`^in payload, write the name that the column has`, func(s *shard, _ string, _ []string) { s.outbox.payload = s.columns(s.tables("box")[0], "payload")[0] }},
}

var tableName = regexp.MustCompile(`(public|other)\.\w+`)

func (w *world) followAdvice(all []advice) {
next:
	for _, a := range all {
		w.T.Log("advice:", a)
		existing := a.shard.tables("people|box|orders")
		named := slices.DeleteFunc(tableName.FindAllString(a.Detail, -1), func(name string) bool { return !slices.Contains(existing, name) })
		if len(named) == 0 && w.running != nil { // status is behind the DDL
			continue
		}
		for _, remedy := range remedies {
			if match := regexp.MustCompile(remedy.text).FindStringSubmatch(a.Remedy); match != nil {
				w.followed++
				remedy.follow(a.shard, append(named, "")[0], match)
				continue next
			}
		}
		w.T.Fatalf("the operator cannot follow this without a loss: %s", a)
	}
}

func (s *shard) block(label string) *hiding {
	if s.blocks[label] == nil {
		s.blocks[label] = &hiding{}
	}
	return s.blocks[label]
}

// addNames adds those of a list such as "a", "b".
func addNames(names []string, quoted string) []string {
	names = slices.Concat(names, strings.Split(strings.Trim(quoted, `"`), `", "`))
	slices.Sort(names)
	return slices.Compact(names)
}
