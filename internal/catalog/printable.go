package catalog

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// plain names need no quotes. After a dot not even keywords do, so only the usual
// schema is left bare in front of it.
var plain = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// printable spells a relation's name as SQL that is safe to show on a terminal.
func printable(r *relation) string {
	schema, table := r.name.Schema, r.name.Table
	if schema != "public" {
		schema = escaped(schema)
	}
	if !plain.MatchString(table) {
		table = escaped(table)
	}
	return schema + "." + table
}

func escaped(name string) string {
	name = strings.ReplaceAll(name, `"`, `""`)
	if !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return `"` + name + `"`
	}
	var text strings.Builder
	for _, r := range name {
		if unicode.IsPrint(r) && r != '\\' {
			text.WriteRune(r)
		} else {
			fmt.Fprintf(&text, `\+%06X`, r)
		}
	}
	return `U&"` + text.String() + `"`
}
