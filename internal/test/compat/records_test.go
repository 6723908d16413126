package compat

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// format is one connector's settings, and the name of its golden file is its key in formats.
type format struct {
	// records is the attributes of the records block, between semicolons.
	records string
	// tables defaults to all.
	tables []string
	// partitions is above 1 only where the key holds nothing that varies between runs.
	partitions int
}

func formats() map[string]format {
	const debezium, avro, flat, schemas = `profile = "debezium";`, `format = "avro";`, `envelope = "flat";`, `schemas = true;`
	items, toasted, types := []string{"items"}, []string{"toasted"}, []string{"types"}
	all := map[string]format{
		"json":                       {partitions: 3},
		"json_flat":                  {records: flat},
		"json_numeric_string":        {records: `numeric = "string"`, tables: types},
		"json_quiet":                 {records: `tombstones = false; truncate = "skip"; toast = "placeholder"`, tables: slices.Concat(items, toasted)},
		"avro":                       {records: avro},
		"avro_flat":                  {records: avro + flat},
		"avro_numeric_string":        {records: avro + `numeric = "string"; toast = "placeholder"`, tables: slices.Concat(types, toasted)},
		"debezium":                   {records: debezium, partitions: 3},
		"debezium_flat":              {records: debezium + flat},
		"debezium_schemas":           {records: debezium + schemas},
		"debezium_schemas_flat":      {records: debezium + schemas + flat},
		"debezium_key_schemas":       {records: debezium + `key_schemas = true`, tables: items},
		"debezium_value_schemas":     {records: debezium + schemas + `key_schemas = false`, tables: items},
		"debezium_fill_and_truncate": {records: debezium + `toast = "fill"; truncate = "emit"; tombstones = false`, tables: slices.Concat(items, toasted)},
		"debezium_avro":              {records: debezium + avro},
		"debezium_avro_flat":         {records: debezium + avro + flat},
	}
	for time, others := range map[string]string{
		"adaptive_time_microseconds": `decimal = "double"; binary = "base64"`,
		"microseconds":               `decimal = "string"; binary = "base64-url-safe"`,
		"nanoseconds":                `binary = "hex"`,
		"connect":                    `hstore = "map"`,
		"isostring":                  `interval = "string"`,
	} {
		modes := fmt.Sprintf("%s%stime = %q; %s;", debezium, flat, time, others)
		all["schemas_"+time] = format{records: modes + schemas, tables: types}
		all["avro_"+time] = format{records: modes + avro, tables: types}
	}
	return all
}

func (f format) tableNames() []string {
	if f.tables == nil {
		return []string{"items", "whole", "keyless", "toasted", "types"}
	}
	return f.tables
}

func (f format) hcl(connector, url, registry string) string {
	records := strings.ReplaceAll(f.records, ";", "\n")
	// Records must stay the same under the same settings, even when a default changes.
	defaults := map[string]string{"toast": "fill", "truncate": "emit"}
	if strings.Contains(records, "debezium") {
		defaults = map[string]string{"toast": "placeholder", "truncate": "skip"}
	}
	for name, value := range defaults {
		if !strings.Contains(records, name+" =") {
			records += fmt.Sprintf("\n%s = %q", name, value)
		}
	}
	if strings.Contains(records, "avro") {
		records += fmt.Sprintf("\nschema_registry { url = %q }", registry)
	}
	// The release always kept such rows, and does not know the setting.
	tables := `table "*.*" { keep_removed_rows = true }`
	if *record {
		tables = ""
	}
	return fmt.Sprintf(`connector %q {
		postgres { url = %q }
		tables           = ["public.%s"]
		on_schema_change = "report"
		topics { partitions = %d }
		%s
		records {
			%s
		}
	}`+"\n", connector, url, strings.Join(f.tableNames(), `", "public.`), cmp.Or(f.partitions, 1), tables, records)
}

// TestRecords runs a connector for each format.
func TestRecords(t *testing.T) {
	t.Parallel()
	registry := srfake.New()
	defer registry.Close()
	client, err := sr.NewClient(sr.URLs(registry.URL()))
	e := observed(harness.NewPrivate(t, "max_replication_slots = 64", "max_wal_senders = 64", "max_connections = 300"))
	e.Must(err)
	all := formats()
	e.Config.File = fmt.Sprintf("kafka {\nbrokers = [%q]\noffsets_topic = %q\n}\n", strings.Join(e.Config.Brokers, ","), e.OffsetsTopic())
	for name, f := range all {
		e.Config.File += f.hcl(e.Name+"_"+name, e.Config.URL, registry.URL())
	}
	e.Exec(e.RepoFile("internal/test/compat/testdata/tables.sql"))
	for name := range all { // slots that are created at once wait for each other
		e.Run(0, "run", "--drain", "--log-level=warn", "--connector", e.Name+"_"+name)
	}
	e.Exec(e.RepoFile("internal/test/compat/testdata/changes.sql"))
	e.Run(0, "run", "--drain", "--log-level=warn")

	for _, name := range slices.Sorted(maps.Keys(all)) {
		w := transcript{Env: e, registry: client}
		for _, table := range all[name].tableNames() {
			w.topic(e.Name + "_" + name + ".public." + table)
		}
		got := normalise(strings.ReplaceAll(w.text.String(), e.Name, "NAME"))
		file := "records/" + name + ".txt"
		if *record {
			save(e, file, got)
			continue
		}
		expectSameLines(t, "release/"+file, lines(got), saved(e, file))
	}
}

func expectSameLines(t *testing.T, file string, got, want []string) {
	t.Helper()
	got, want = append(withoutTruncateChanges(got), "(the end)"), append(withoutTruncateChanges(want), "(the end)")
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("testdata/%s: the release wrote\n%s\nand the present code writes\n%s", file, want[i], got[i])
			return
		}
	}
}

var (
	// varying matches the fields and headers that hold a position, a transaction, a time or a run's id.
	varying = regexp.MustCompile(`((?:"(?:ts_[mun]s|lsn|commit_lsn|txId|sequence)":(?:\{"\w+":)?|header (?:pgsource.commit_lsn|__debezium.context.runId) ))("(?:[^"\\]|\\.)*"|[0-9a-f-]+)`)
	number  = regexp.MustCompile(`[0-9a-f]+`)
	longRun = regexp.MustCompile(`x{100,}`)
)

// normalise puts 0 for each number that varies between runs, and keeps the text around it.
func normalise(text string) string {
	text = varying.ReplaceAllStringFunc(text, func(field string) string {
		parts := varying.FindStringSubmatch(field)
		return parts[1] + number.ReplaceAllString(parts[2], "0")
	})
	return longRun.ReplaceAllStringFunc(text, func(run string) string { return fmt.Sprintf("(%d times x)", len(run)) })
}

// transcript writes records as text. A schema is written once, before its first use.
type transcript struct {
	*harness.Env
	registry *sr.Client
	schemas  []string
	text     strings.Builder
}

func (w *transcript) topic(topic string) {
	records := w.Read(topic)
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return cmp.Compare(a.Partition, b.Partition) })
	for _, r := range records {
		key, value := w.data(r.Key, topic), w.data(r.Value, topic)
		fmt.Fprintf(&w.text, "%s, partition %d\n  key %s\n  value %s\n", topic, r.Partition, key, value)
		for _, h := range r.Headers {
			fmt.Fprintf(&w.text, "  header %s %s\n", h.Key, w.data(h.Value, topic))
		}
	}
}

var connectSchema = regexp.MustCompile(`^\{"schema":(\{.*\}),"payload":`)

// data returns JSON as it is, and Avro decoded.
func (w *transcript) data(raw []byte, topic string) string {
	switch at := connectSchema.FindSubmatchIndex(raw); {
	case raw == nil:
		return "(null)"
	case len(raw) >= 5 && raw[0] == 0:
		return w.avro(int(binary.BigEndian.Uint32(raw[1:])), raw[5:], topic)
	case at != nil:
		return string(raw[:at[2]]) + w.schema(string(raw[at[2]:at[3]])) + string(raw[at[3]:])
	}
	return string(raw)
}

func (w *transcript) avro(id int, body []byte, topic string) string {
	uses, err := w.registry.SchemaUsagesByID(w.T.Context(), id)
	w.Must(err)
	i := slices.IndexFunc(uses, func(s sr.SubjectSchema) bool { return strings.HasPrefix(s.Subject, topic) })
	if i < 0 {
		w.T.Fatalf("schema %d is registered under no subject of %s", id, topic)
	}
	subject, schema := uses[i].Subject, uses[i].Schema.Schema
	codec, err := goavro.NewCodec(schema)
	w.Must(err)
	decoded, rest, err := codec.NativeFromBinary(body)
	w.Must(err)
	text, err := json.Marshal(decoded)
	w.Must(err)
	return fmt.Sprintf("%s of subject %s %s%x", w.schema(schema), strings.Replace(subject, topic, "TOPIC", 1), text, rest)
}

func (w *transcript) schema(text string) string {
	if !slices.Contains(w.schemas, text) {
		w.schemas = append(w.schemas, text)
		fmt.Fprintf(&w.text, "(schema %d) is %s\n", len(w.schemas), text)
	}
	return fmt.Sprintf("(schema %d)", slices.Index(w.schemas, text)+1)
}
