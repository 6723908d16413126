package compat

import (
	"regexp"
	"slices"
	"strings"
)

var (
	schemaLine      = regexp.MustCompile(`^(\(schema \d+\)) is (.*)`)
	schemaReference = regexp.MustCompile(`\(schema \d+\)`)
)

// withoutTruncateChanges takes out of a transcript what CHANGELOG.md says has changed about a
// truncate: the tombstone after it, and its value in the flat envelope. As that value can have
// a schema of its own, schemas are spelled out in place of their numbers.
func withoutTruncateChanges(transcript []string) (kept []string) {
	schemas := map[string]string{}
	var records [][]string
	for _, line := range transcript {
		if defined := schemaLine.FindStringSubmatch(line); defined != nil {
			schemas[defined[1]] = defined[2]
			continue
		}
		if !strings.HasPrefix(line, " ") {
			records = append(records, nil)
		}
		line = schemaReference.ReplaceAllStringFunc(line, func(name string) string { return schemas[name] })
		records[len(records)-1] = append(records[len(records)-1], line)
	}

	const key, value, noValue = 1, 2, "  value (null)"
	for i, r := range records {
		if len(r) <= value {
			continue
		}
		if i > 0 && r[value] == noValue && r[key] == records[i-1][key] && strings.Contains(records[i-1][value], `"op":"t"`) {
			continue
		}
		if slices.Contains(r, "  header pgsource.op t") {
			r[value] = noValue
		}
		kept = append(kept, r...)
	}
	return kept
}
