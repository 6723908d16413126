package simulation

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/offsets"
)

// testdata/<format>/features/ has a file with the settings that the simulation has no model
// of, and offsets records that a version wrote with it on real servers. Nothing that they say
// may be lost in reading, and the same file must not start a backfill.
func TestReadsAllThatFeaturesStored(t *testing.T) {
	dirs, err := filepath.Glob("testdata/*/features")
	if err != nil || len(dirs) == 0 {
		t.Fatalf("%d directories: %v", len(dirs), err)
	}
	for _, dir := range dirs {
		t.Run(dir, func(t *testing.T) {
			file, err := config.Load(filepath.Join(dir, "pgsource.hcl"))
			must(t, err)
			c := file.Connectors[0]
			store, err := offsets.NewStore(file.Kafka, c.Name)
			must(t, err)
			ledger := store.NewLedger()
			for i, r := range readRecords(t, filepath.Join(dir, "offsets.jsonl")) {
				if ledger.Add(r); r.Value == nil {
					continue
				}
				state := ledger.State()
				if again := storeAgain(t, store, state, string(r.Key)); again != nil {
					var was, now any
					must(t, json.Unmarshal(r.Value, &was))
					must(t, json.Unmarshal(again.Value, &now))
					if !contains(now, was) {
						t.Errorf("line %d was\n%s\nand is read as\n%s", i+1, r.Value, again.Value)
					}
				}
				for name, table := range state.Tables {
					if table.Topic != "" && table.Settings != tables.Settings(c, name) {
						t.Fatalf("the settings of %s have another fingerprint, so an upgrade would backfill it", name)
					}
				}
			}
			if invalid := ledger.State().Invalid; invalid != nil {
				t.Error(invalid)
			}
		})
	}
}

// storeAgain returns the record that says a key's part of the state. It is nil for a plan,
// which can be read only with the cursor that follows it.
func storeAgain(t *testing.T, store *offsets.Store, state *offsets.State, key string) *kgo.Record {
	_, key, _ = strings.Cut(key, "/")
	switch kind, name, _ := strings.Cut(key, "/"); {
	case kind == "plan":
		return nil
	case kind == "cursor":
		return store.Cursor(state.Token)
	case kind == "position" && state.Position != nil:
		return store.Position(*state.Position)
	case kind == "control":
		return store.Control(state.Control)
	case kind == "activity":
		return store.Activity(state.Activity)
	case kind == "halt" && state.Halt != nil:
		return store.Halt(state.Halt)
	case kind == "request":
		return store.Request(state.Requests[len(state.Requests)-1])
	case kind == "streamed":
		if page, _ := strconv.Atoi(name); state.Streamed[page] != nil {
			return store.Streamed(page, state.Streamed[page])
		}
	case kind == "table":
		for _, table := range state.Tables {
			if table.Name.String() == name {
				return store.Table(table)
			}
		}
	}
	t.Fatalf("%s is not read", key)
	return nil
}

// contains reports whether a JSON value has all of another, and perhaps further fields.
func contains(whole, part any) bool {
	fields, isObject := part.(map[string]any)
	if !isObject {
		return reflect.DeepEqual(whole, part)
	}
	object, _ := whole.(map[string]any)
	for name, value := range fields {
		if !contains(object[name], value) {
			return false
		}
	}
	return true
}
