package where

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"day >= 2026-01-11":                "day|>=|2026-01-11",
		" day<'2026-01-11 10:00'\r\n":      "day|<|2026-01-11 10:00",
		"at < 2026-01-11 10:00+02":         "at|<|2026-01-11 10:00+02",
		"n>-1":                             "n|>|-1",
		"ip = fe80::1":                     "ip|=|fe80::1",
		`"a ""b"" >" != O'Brien`:           `a "b" >|<>|O'Brien`,
		"name = 'it''s; DROP x --' ":       "name|=|it's; DROP x --",
		"name <> ''":                       "name|<>|",
		"größe = 'null'":                   "größe|=|null",
		"day":                              "write a column",
		"day IS NULL":                      "write a column",
		"lower(name) = secret":             "write a column",
		"day => secret":                    "not a comparison",
		"day =":                            "no value",
		"day = NULL":                       "NULL",
		"a = secret AND b = 2":             "not SQL",
		"a = 'secret' or b = 'x'":          "not SQL",
		`a = "secret"`:                     "not SQL",
		"a = ‘secret’":                     "not SQL",
		"a > secret()":                     "not SQL",
		"a = secret\xff":                   "UTF-8",
		"a = " + strings.Repeat("x", 1024): "the limit is 1024",
	} {
		conditions, err := Parse([]string{text})
		if err != nil {
			if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("%q: %v, want %s", text, err, want)
			}
			continue
		}
		stored, err := Decode(Encode(conditions))
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(stored[0].Column, "|", stored[0].Comparison, "|", stored[0].Value); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
	if _, err := Parse(slices.Repeat([]string{"a = 1"}, maxConditions+1)); err == nil {
		t.Error("too many conditions are taken")
	}
}

func TestBindTakesNoSQLFromACondition(t *testing.T) {
	citext := &sqltype.Type{Schema: "ext", Name: "citext"}
	mood := &sqltype.Type{Class: sqltype.Domain, Elem: &sqltype.Type{Schema: "public", Name: "mood", Class: sqltype.Enum}}
	table := &catalog.Table{Columns: []catalog.Column{
		{Column: sqltype.Column{Name: "mail", Type: citext}}, {Column: sqltype.Column{Name: `m"d`, Type: mood}}, {Column: sqltype.Column{Name: "ssn", Type: citext}},
	}}
	for c, want := range map[Condition]string{
		{Column: "MAIL", Comparison: "=", Value: "'; --", bare: true}: `t."mail" OPERATOR("ext".=) $1`,
		{Column: `m"d`, Comparison: "<"}:                              `t."m""d"::"public"."mood" OPERATOR("pg_catalog".<) $1`,
		{Column: "MAIL", Comparison: "="}:                             `it has no column "MAIL" that is replicated`,
		{Column: "mail", Comparison: "= '' OR true OR mail ="}:        `the comparison of column "mail" is unknown`,
		{Column: "ssn", Comparison: "="}:                              `column "ssn" is excluded or masked, so it cannot choose rows`,
	} {
		terms, err := Bind([]Condition{c}, table, catalog.Key{{Name: "mail"}}, func(column string) bool { return column == "ssn" })
		got := fmt.Sprint(err)
		if err == nil {
			got = terms[0].SQL("t", "$1")
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
