package harness

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/samples"
)

// ShownRecord keeps null, empty and missing apart.
func ShownRecord(data []byte) string {
	if data == nil {
		return "(null)"
	}
	return cmp.Or(string(data), "(empty)")
}

// Without returns the cases less the values that match, and less those left empty.
func Without(cases []samples.Case, patterns ...string) (kept []samples.Case) {
	unwanted := regexp.MustCompile(strings.Trim(strings.Join(patterns, "|"), "|"))
	for _, c := range cases {
		if c.Values = slices.DeleteFunc(slices.Clone(c.Values), unwanted.MatchString); len(c.Values) > 0 {
			kept = append(kept, c)
		}
	}
	return kept
}

// SQLValues makes a VALUES list of rows.
func SQLValues(rows []string) string { return "VALUES " + strings.Join(rows, ", ") }

// HasSecret reports whether a record holds "canary", which tests put in each hidden value.
func HasSecret(r *kgo.Record) bool {
	return strings.Contains(fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers), "canary")
}

// ExpectNoSecretInAnyTopic applies HasSecret to every topic of the test.
func (e *Env) ExpectNoSecretInAnyTopic(when string) {
	e.T.Helper()
	topics := e.ReadAll()
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		if i := slices.IndexFunc(topics[topic], HasSecret); i >= 0 {
			e.T.Errorf("%s, %s has an excluded value: %.170s", when, topic, topics[topic][i].Value)
		}
	}
}
