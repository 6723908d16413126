package snapshot

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
)

func TestStatements(t *testing.T) {
	keyColumn := func(name string, descending bool) catalog.KeyColumn {
		return catalog.KeyColumn{Name: name, Descending: descending, NullsFirst: descending, Less: "<", LessOrEqual: "<=", Equal: "=", GreaterOrEqual: ">=", Greater: ">"}
	}
	table := &catalog.Table{Name: config.TableName{Schema: "s", Table: `x"y`}, Filter: "a > 0"}
	for _, name := range []string{"a", "b", "secret"} {
		table.Columns = append(table.Columns, catalog.Column{Column: sqltype.Column{Name: name}})
	}
	plain, mixed := catalog.Key{keyColumn("a", false), keyColumn("b", false)}, catalog.Key{keyColumn("a", false), keyColumn("b", true)}
	after, end, excluded := []string{"1", "'; --"}, []string{"9", ""}, []string{"secret"}
	const rows = `SELECT t."a", t."b", NULL FROM ONLY "s"."x""y" t WHERE `
	for name, c := range map[string]struct {
		got         statement
		sql, params string
	}{
		"the end": {
			selectEnd(table, mixed),
			`SELECT t."a", t."b" FROM ONLY "s"."x""y" t ORDER BY (t."a") USING > NULLS FIRST, (t."b") USING < NULLS LAST LIMIT 1`, `[]`,
		},
		"a chunk": {
			selectChunk(table, plain, excluded, newRange(plain, after, end), 5),
			rows + `((t."a"), (t."b")) > ($1, $2) AND ((t."a"), (t."b")) <= ($3, $4) AND (a > 0)` +
				` ORDER BY (t."a") USING < NULLS LAST, (t."b") USING < NULLS LAST LIMIT 5`, `["1" "'; --" "9" ""]`,
		},
		"a chunk of a key with mixed directions": {
			selectChunk(table, mixed, excluded, newRange(mixed, after, end), 5),
			rows + `(t."a") = $1 AND (t."b") < $2 AND (t."a") <= $3 AND ((t."a") < $3 OR (t."b") >= $4 AND ((t."b") > $4 OR true)) AND (a > 0)` +
				` ORDER BY (t."a") USING < NULLS LAST, (t."b") USING > NULLS FIRST LIMIT 5`, `["1" "'; --" "9" ""]`,
		},
		"suspects": {
			selectSuspects(table, plain, excluded, []Suspect{{}, {Text: after}}),
			rows + `EXISTS (SELECT FROM (VALUES ($1, $2)) wanted WHERE (t."a") = wanted.column1 AND (t."b") = wanted.column2) AND (a > 0)`, `["1" "'; --"]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "SQL", c.got.sql, c.sql)
			equal(t, "parameters", fmt.Sprintf("%q", c.got.params), c.params)
			for _, p := range c.got.params {
				equal(t, "a parameter is NULL", p == nil, false)
			}
		})
	}
}
