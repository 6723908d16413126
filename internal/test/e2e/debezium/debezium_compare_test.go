package debezium

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// leaf is one part of a record, with its bytes as they were written.
type leaf struct{ path, text string }

var cellPath = regexp.MustCompile(`^/(before|after)/[^/]+$`)

// leaves lists the parts of JSON in order. A column's value is one part.
func leaves(path string, raw json.RawMessage) (all []leaf) {
	var fields []json.RawMessage
	if strings.HasSuffix(path, "/fields") && json.Unmarshal(raw, &fields) == nil {
		for _, field := range fields {
			var named struct{ Field string }
			_ = json.Unmarshal(field, &named)
			all = append(all, leaves(path+"/"+named.Field, field)...)
		}
		return all
	}
	if len(raw) == 0 || raw[0] != '{' || cellPath.MatchString(path) {
		return []leaf{{path, string(raw)}}
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	for _, _ = decoder.Token(); decoder.More(); {
		var member json.RawMessage
		name, _ := decoder.Token()
		if decoder.Decode(&member) != nil {
			return []leaf{{path, "not JSON"}}
		}
		all = append(all, leaves(strings.TrimPrefix(fmt.Sprint(path, "/", name), "/payload"), member)...)
	}
	return all
}

// twin is a record taken apart.
type twin []leaf

// wholeValue is the path of all of a value's bytes.
const wholeValue = "pgsource.value"

// newTwin names a header by its key. Any JSON object but a change envelope counts as
// the row /after.
func newTwin(r *kgo.Record) twin {
	value := r.Value
	if bytes.HasPrefix(value, []byte("{")) && json.Valid(value) && !bytes.Contains(value, []byte(`"transaction":`)) {
		var wrapped struct{ Schema, Payload json.RawMessage }
		if _ = json.Unmarshal(value, &wrapped); wrapped.Schema == nil || wrapped.Payload == nil {
			value = fmt.Appendf(nil, `{"after":%s}`, value)
		} else {
			value = fmt.Appendf(nil, `{"schema":%s,"after":%s}`, wrapped.Schema, wrapped.Payload)
		}
	}
	parts := append(twin(leaves("", value)), leaf{wholeValue, harness.ShownRecord(r.Value)})
	if r.Key != nil && parts.at("/op") != `"t"` {
		parts = append(parts, leaf{"partition", fmt.Sprint(r.Partition)})
	}
	for _, h := range r.Headers {
		if l := (leaf{h.Key, harness.ShownRecord(h.Value)}); !slices.Contains(parts, l) { // Debezium repeats an added op on a tombstone
			parts = append(parts, l)
		}
	}
	return parts
}

func (t twin) at(path string) string {
	if i := slices.IndexFunc(t, func(l leaf) bool { return l.path == path }); i >= 0 {
		return t[i].text
	}
	return ""
}

// byKey returns each key's records in order. Those without a key have no order
// in Debezium's topic, and are sorted.
func byKey(records []*kgo.Record) map[string][]twin {
	keys := map[string][]twin{}
	truncateKeys := map[string]bool{}
	for _, r := range records {
		parts := newTwin(r)
		if parts.at("/op") == `"t"` {
			truncateKeys[string(r.Key)] = true
		}
		switch {
		case r.Value == nil && truncateKeys[string(r.Key)]: // only ours has a key, and so a tombstone
		case r.Key == nil && r.Value == nil: // Debezium has a tombstone even without a key
		case parts.at("/op") != `"t"`:
			keys[string(r.Key)] = append(keys[string(r.Key)], parts)
		case parts.at("/source/txId") != "null": // not the start of a backfill
			keys["truncate"] = []twin{parts} // on every partition, where Debezium has one
		}
	}
	order := func(t twin) string { return t.at("/op") + t.at("/before/id") + t.at("/after/id") + t.at("/after/n") }
	slices.SortFunc(keys[""], func(a, b twin) int { return strings.Compare(order(a), order(b)) })
	return keys
}

var (
	// The paths of clocks, versions and positions. A streamed change's txId and lsn are compared.
	varies         = regexp.MustCompile(`^(/ts_.s|/source/(version|sequence)|__debezium.context.runId)$`)
	variesWhenRead = regexp.MustCompile(`^/source/(ts_.s|snapshot|txId|lsn)$`)
	// The columns that Debezium leaves out or gives a wrong schema.
	misdescribed = regexp.MustCompile(`/(money|name|xml|interval|(var)?bit[(\d)]*|point)\[\](/|$)`)
	// The columns with values for which Debezium writes null.
	lost = regexp.MustCompile(`/(bytea|timetz(\[\])?|(int2|oid)vector|(line|lseg|box|path|polygon|circle|float8|bytea|date)\[\])$`)
	// The arrays that it drops for a NULL or a special numeric in them.
	lostArray = regexp.MustCompile(`^\[(null|"NAN"|"\w+_INFINITY"|"NaN"|"-?Infinity"),`)
)

// excuse reports whether a part of a record may differ. It is "" on a side that lacks
// it, and read says that the record is a backfill row.
type excuse func(path, theirs, ours string, read bool) bool

// deliberate reports whether a difference is one that docs/debezium.md lists.
func deliberate(path, theirs, ours string, read bool) bool {
	switch {
	case varies.MatchString(path), read && variesWhenRead.MatchString(path):
		return ours != ""
	case misdescribed.MatchString(path):
		return strings.HasPrefix(path, "/schema") || ours != "" && (theirs == "" || theirs == "null")
	case path == "/source/snapshot": // its converter writes "false" only where it also replaces NULLs
		return theirs == "null" && ours == `"false"`
	case strings.HasSuffix(path, "/items/optional"):
		return ours == "true"
	case theirs == "null" || theirs == "[]":
		return lost.MatchString(path) || lostArray.MatchString(ours)
	case strings.Contains(ours, `"24:00:00Z"`):
		return theirs == strings.Replace(ours, "24", "00", 1)
	case strings.Contains(path, "/hstore"), strings.HasPrefix(path, "__debezium."):
		return reflect.DeepEqual(unordered(theirs), unordered(ours))
	}
	return false
}

// unordered parses JSON, and the JSON inside its strings.
func unordered(text string) (parsed any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	if decoder.UseNumber(); !json.Valid([]byte(text)) || decoder.Decode(&parsed) != nil {
		return text
	}
	switch v := parsed.(type) {
	case string:
		return unordered(v)
	case []any:
		for i, item := range v {
			if inner, ok := item.(string); ok {
				v[i] = unordered(inner)
			}
		}
	}
	return parsed
}

func compareTwins(t *testing.T, table string, debezium, pgsource []*kgo.Record, excused excuse) {
	t.Helper()
	theirs, ours := byKey(debezium), byKey(pgsource)
	if len(theirs) == 0 {
		t.Errorf("%s: Debezium wrote nothing", table)
	}
	for key := range ours {
		if theirs[key] == nil {
			t.Errorf("%s: only pgsource has the key %s", table, key)
		}
	}
	differences := map[string]bool{}
	for key := range theirs {
		if len(theirs[key]) != len(ours[key]) {
			t.Errorf("%s: key %s has %d records from Debezium and %d from pgsource", table, key, len(theirs[key]), len(ours[key]))
			continue
		}
		for i := range theirs[key] {
			for _, difference := range theirs[key][i].differences(ours[key][i], excused) {
				differences[difference] = true
			}
		}
	}
	for _, difference := range slices.Sorted(maps.Keys(differences)) {
		t.Errorf("%s: %s", table, difference)
	}
}

func (t twin) differences(ours twin, excused excuse) (found []string) {
	texts := map[string][2]string{}
	for side, parts := range []twin{t, ours} {
		for _, l := range parts {
			if pair := texts[l.path]; !strings.HasPrefix(l.path, "pgsource.") {
				pair[side] = l.text
				texts[l.path] = pair
			}
		}
	}
	read, sameParts := t.at("/op") == `"r"` || ours.at("pgsource.op") == "r", true
	for path, pair := range texts {
		if pair[0] == pair[1] {
			continue
		}
		sameParts = sameParts && path != "" && path[0] != '/'
		if !excused(path, pair[0], pair[1], read) {
			found = append(found, fmt.Sprintf("%s: Debezium %.200s, pgsource %.200s", path, pair[0], pair[1]))
		}
	}
	if sameParts && t.at(wholeValue) != ours.at(wholeValue) {
		found = append(found, fmt.Sprintf("the value: Debezium %.200s, pgsource %.200s", t.at(wholeValue), ours.at(wholeValue)))
	}
	shared := func(parts twin) (paths []string) {
		for _, l := range parts {
			if pair := texts[l.path]; pair[0] != "" && pair[1] != "" {
				paths = append(paths, l.path)
			}
		}
		return paths
	}
	if !slices.Equal(shared(t), shared(ours)) {
		found = append(found, "the members are in another order")
	}
	return found
}
