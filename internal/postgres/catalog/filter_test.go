package catalog

import (
	"strings"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/wal"
)

var orders = config.TableName{Schema: "public", Table: "orders"}

// excluding is a Selection that leaves out one column, or none.
type excluding string

func (e excluding) Omits(column string) bool { return column == string(e) }
func (e excluding) Hides(column string) bool { return e.Omits(column) }
func (e excluding) Named() []string          { return strings.Fields(string(e)) }
func (e excluding) All() bool                { return e == "" }

// judgeOrders judges a published table of id, region and ssn, whose key is id.
func judgeOrders(block config.Table, managed bool, alter func(*relation)) *Table {
	r := &relation{
		oid: 1, name: orders, kind: "r", identity: "d", member: 7, owned: true, reachable: true, selectable: true,
		indexes: []*index{{key: Key{{Name: "id"}}, primary: true, ordered: true}},
	}
	for i, name := range []string{"id", "region", "ssn"} {
		r.attributes = append(r.attributes, attribute{Column: Column{Column: sqltype.Column{Name: name}, Number: int16(i + 1)}})
	}
	alter(r)
	p := policy{
		config:  &config.Connector{Postgres: config.Postgres{Publication: "p"}, Overrides: map[config.TableName]config.Table{orders: block}},
		managed: managed, major: 15, publication: wal.Publication{Complete: true},
		selection: func(config.TableName) Selection { return excluding(strings.Join(block.ExcludeColumns, "")) },
	}
	return p.table(r, map[uint32]*sqltype.Type{0: {}})
}

func withoutSSN(r *relation) { r.listed = []int16{1, 2} }

func TestRemedyThatPublishesAFilterHasOurSettings(t *testing.T) {
	for name, member := range map[string]uint32{"published": 7, "not published": 0} {
		remedy := judgeOrders(config.Table{Where: "id > 1"}, false, func(r *relation) { r.member = member }).Problem.Remedy
		if before, _, _ := strings.Cut(remedy, "ALTER PUBLICATION"); !strings.Contains(before, "BEGIN;") || !strings.Contains(before, "SET LOCAL TimeZone = 'UTC';") {
			t.Errorf("%s: %s", name, remedy)
		}
	}
}

func TestNewFilterKeepsTheColumnList(t *testing.T) {
	table := judgeOrders(config.Table{Where: "id > 1"}, false, withoutSSN)
	for _, sql := range []string{table.Problem.Remedy, strings.Join(table.Needs.Refilter, "; ")} {
		if !strings.Contains(sql, `ADD TABLE ONLY public.orders ("id", "region") WHERE`) {
			t.Errorf("the SQL is %q", sql)
		}
	}
}

func TestScriptReplacesAnEarlierFilter(t *testing.T) {
	needs := judgeOrders(config.Table{Where: "id > 1"}, false, func(r *relation) { r.hasFilter = true }).Needs
	if needs.Remains != nil || len(needs.Refilter) != 2 {
		t.Errorf("the statements are %q, and there remains %v", needs.Refilter, needs.Remains)
	}
}

// With both a column list and FULL, PostgreSQL refuses the table's updates.
func TestRemedyWarnsOfAColumnListBeforeFullIdentity(t *testing.T) {
	harmful := judgeOrders(config.Table{}, false, func(r *relation) { withoutSSN(r); r.filtered = []int16{2} })
	for name, remedy := range map[string]string{
		"where":           judgeOrders(config.Table{Where: "region = 'eu'"}, false, withoutSSN).Problem.Remedy,
		"key":             judgeOrders(config.Table{Key: []string{"region"}}, false, withoutSSN).Problem.Remedy,
		"an unlisted key": judgeOrders(config.Table{}, false, func(r *relation) { r.listed = []int16{2} }).Problem.Remedy,
		"their filter":    harmful.Harm.Remedy,
	} {
		if before, _, found := strings.Cut(remedy, "REPLICA IDENTITY FULL;"); !found || !strings.Contains(before, "column list") {
			t.Errorf("%s: %s", name, remedy)
		}
	}
}

func TestOutboxStaysPublishedThroughAMistakeInTheFile(t *testing.T) {
	table := judgeOrders(config.Table{Outbox: &config.Outbox{}, ExcludeColumns: []string{"id"}}, true, func(*relation) {})
	if table.Problem == nil || !table.stays {
		t.Errorf("the problem is %v, and it stays: %t", table.Problem, table.stays)
	}
}

func TestBlockThatIsMeantForAPartitionedTableKeepsItWhole(t *testing.T) {
	for _, c := range []struct {
		label string
		block config.Table
		whole bool
	}{
		{"public.orders", config.Table{Outbox: &config.Outbox{}}, true},
		{"public.*s", config.Table{Outbox: &config.Outbox{}}, true},
		{"public.*s", config.Table{Where: "id > 1"}, true},
		{"*.orders", config.Table{Topic: "orders"}, true},
		{"*.*", config.Table{Topic: "{schema}.{table}"}, false},
		{"*.other", config.Table{Where: "id > 1"}, false},
	} {
		pattern, err := config.ParsePattern(c.label)
		if err != nil {
			t.Fatal(err)
		}
		file := &config.Connector{Wildcards: []config.Wildcard{{Pattern: pattern, Table: c.block}}}
		file.Records.Debezium = true
		root := &relation{name: orders, kind: "p", member: 7}
		root.children = []*relation{{name: config.TableName{Schema: "public", Table: "orders_1"}, kind: "r", parent: root}}
		p := policy{config: file, selection: func(config.TableName) Selection { return excluding("") }}
		if chosen := p.choose([]*relation{root}); len(chosen) != 1 || (chosen[0] == root) != c.whole {
			t.Errorf("%s with %+v: %d tables are chosen, or the wrong one", c.label, c.block, len(chosen))
		}
	}
}
