package catalog

import (
	"strings"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/wal"
)

func TestMembership(t *testing.T) {
	for name, c := range map[string]struct {
		allTables bool
		relation  relation
		member    bool
	}{
		"not listed":                        {false, relation{}, false},
		"listed":                            {false, relation{member: 7}, true},
		"its schema is listed":              {false, relation{schemaMember: 7}, true},
		"its root is listed":                {false, relation{parent: &relation{parent: &relation{member: 7}}}, true},
		"unlogged in a listed schema":       {false, relation{schemaMember: 7, unlogged: true}, false},
		"one of all tables":                 {true, relation{}, true},
		"unlogged among all tables":         {true, relation{unlogged: true}, false},
		"in EXCEPT, which also lists it":    {true, relation{member: 7, excepted: true}, false},
		"a partition of a table in EXCEPT":  {true, relation{parent: &relation{parent: &relation{member: 7, excepted: true}}}, false},
		"a partition of one that is not in": {true, relation{parent: &relation{}}, true},
	} {
		p := policy{publication: wal.Publication{AllTables: c.allTables}}
		if got := p.membership(&c.relation); (got != "") != c.member {
			t.Errorf("%s: the membership is %q", name, got)
		}
	}
}

func TestMembershipChangesWhenATableIsAddedAgain(t *testing.T) {
	var p policy
	if first, second := p.membership(&relation{member: 7}), p.membership(&relation{member: 8}); first == second {
		t.Errorf("both are %q", first)
	}
}

func TestTableInExceptIsChosenOnlyByName(t *testing.T) {
	kept := &relation{name: config.TableName{Schema: "public", Table: "kept"}, kind: "r"}
	excepted := &relation{name: config.TableName{Schema: "public", Table: "excepted"}, kind: "r", member: 7, excepted: true}
	for text, want := range map[string]*relation{"public.*": kept, "public.excepted": excepted} {
		pattern, err := config.ParsePattern(text)
		if err != nil {
			t.Fatal(err)
		}
		p := policy{config: &config.Connector{Tables: []config.Pattern{pattern}}, publication: wal.Publication{AllTables: true}}
		if chosen := p.choose([]*relation{kept, excepted}); len(chosen) != 1 || chosen[0] != want {
			t.Fatalf("%s: %d tables are chosen, and not %s alone", text, len(chosen), want.name)
		}
		problem := p.membershipProblem(&Table{Name: want.name, Membership: p.membership(want)}, want)
		if named := problem != nil && strings.Contains(problem.Remedy, "EXCEPT"); named != want.excepted {
			t.Errorf("%s: the problem is %v", text, problem)
		}
	}
}
