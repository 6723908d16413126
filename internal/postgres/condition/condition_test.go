package condition

import (
	"strings"
	"testing"
)

func TestScanFindsTheColumns(t *testing.T) {
	columns := []string{"id", "status", "Odd; \"name", "text", "größe"}
	for text, want := range map[string]string{
		"id > 1000":                   "id",
		"ID>1 and(STATUS='id; -- (')": "id status",
		"status::text <> 'it''s'\r\n\tOR größe > 1":   "status größe",
		`"Odd; ""name" ~ '^\d+$'`:                     `Odd; "name`,
		`"ID" = 1`:                                    "",
		"status(orders) = 'the column as a function'": "status",
		"1=1and id=2":                                 "id",
	} {
		names, err := Scan(text)
		var got []string
		for _, column := range columns {
			if names.Has(column) {
				got = append(got, column)
			}
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestScanRefusesWhatCouldLeaveItsParentheses(t *testing.T) {
	for text, want := range map[string]string{
		"id > 1; DROP TABLE users":         "semicolon",
		"id > 1;":                          "semicolon",
		"true)), secrets WHERE ((true":     "parentheses",
		"(id > 1":                          "parentheses",
		"(id > 1 ":                         "parentheses",
		"id > 1 -- large ones":             "comment",
		"id > 1 /* ' */ )) /* ' */":        "comment",
		`status = E'\'' )) --'`:            "backslash",
		"status = $$'$$ )) OR (( $$'$$":    "$",
		`id > 1 \! ls`:                     `\`,
		"status = 'open":                   "quote",
		`U&"st\0061tus" = 'a'`:             "U&",
		"WHERE id > 1":                     "WHERE",
		"id > 1\x00":                       "control",
		strings.Repeat("a", 64) + " = 1":   "63 bytes",
		strings.Repeat("(", 8000) + "true": "32",
	} {
		if _, err := Scan(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want an error with %q", text, err, want)
		}
	}
}
