// Package sqlname spells names in SQL that a person is to read and run. The result is
// one line, and safe to show on a terminal.
package sqlname

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/pgsource/pgsource/config"
)

// plain names need no quotes. After a dot not even keywords do, so only the usual
// schema is left bare in front of it.
var plain = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// Table spells a table's name.
func Table(name config.TableName) string {
	schema, table := name.Schema, name.Table
	if schema != "public" {
		schema = Quote(schema)
	}
	if !plain.MatchString(table) {
		table = Quote(table)
	}
	return schema + "." + table
}

// Quote spells any identifier.
func Quote(name string) string {
	name = strings.ReplaceAll(name, `"`, `""`)
	if !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return `"` + name + `"`
	}
	return `U&"` + escape(name, `\`) + `"`
}

// Literal spells a name as a string that has no dollar sign, and so can stand in a DO block.
func Literal(name string) string {
	if escaped := escape(name, `\'$`); escaped != name {
		return `U&'` + escaped + `'`
	}
	return `'` + name + `'`
}

// escape writes what does not print, and the special characters, as Unicode escapes.
func escape(name, special string) string {
	var text strings.Builder
	for _, r := range name {
		if unicode.IsPrint(r) && !strings.ContainsRune(special, r) {
			text.WriteRune(r)
		} else {
			fmt.Fprintf(&text, `\+%06X`, r)
		}
	}
	return text.String()
}
