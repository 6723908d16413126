package config

import (
	"strings"
	"testing"
)

func withRecords(lines ...string) string {
	return strings.Replace(minimal, "  tables", "records {\n"+strings.Join(lines, "\n")+"\n}\ntables", 1)
}

func TestDebeziumProfileHasItsOwnDefaults(t *testing.T) {
	const profile = `profile = "debezium"`
	equal(t, mustLoad(t, withRecords(profile, `decimal = "precise"`)).Connectors[0].Records,
		Records{Toast: ToastPlaceholder, Truncate: TruncateSkip, Encoding: Encoding{Debezium: true}})
	equal(t, mustLoad(t, withRecords(profile, `toast = "fill"`, `schemas = true`, `time = "connect"`)).Connectors[0].Records, Records{
		Toast: ToastFill, Truncate: TruncateSkip,
		Encoding: Encoding{Debezium: true, KeySchemas: true, ValueSchemas: true, Modes: Modes{Time: TimeConnect}},
	})
}

func TestRecordSettingsThatWouldDoNothingAreRefused(t *testing.T) {
	const avro, registry = `format = "avro"`, `schema_registry { url = "http://registry" }`
	for want, lines := range map[string][]string{
		`It needs profile = "debezium"`:  {`decimal = "string"`},
		`write decimal = "string"`:       {`profile = "debezium"`, `numeric = "string"`},
		"always a tombstone":             {`envelope = "flat"`, `tombstones = false`},
		"Missing schema_registry block":  {avro},
		"Unused schema_registry block":   {registry},
		"the registry holds the schemas": {avro, registry, `profile = "debezium"`, `schemas = true`},
		"one http or https address":      {avro, `schema_registry { url = "registry:8081" }`},
		"Move its credentials":           {avro, `schema_registry { url = "http://me:sesame@registry" }`},
		"must start with https":          {avro, "schema_registry {", `url = "http://registry"`, "tls {}", "}"},
		"Missing username":               {avro, "schema_registry {", `url = "http://registry"`, `password = "sesame"`, "}"},
	} {
		if _, err := load(t, withRecords(lines...)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s gives %v, want %q", lines, err, want)
		}
	}
}
