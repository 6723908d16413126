package records

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// lastValues returns the keys that compaction would leave in a table's topic, in order.
func lastValues(e *harness.Env, table string) (keys []string) {
	type placed struct {
		partition int32
		key       string
	}
	live := map[placed]bool{}
	e.Scan(e.Topic(table), func(r *kgo.Record) {
		if r.Key == nil {
			e.T.Errorf("the topic of %s has a record without a key", table)
		}
		live[placed{r.Partition, string(r.Key)}] = r.Value != nil
	})
	maps.DeleteFunc(live, func(_ placed, hasValue bool) bool { return !hasValue })
	for at := range live {
		keys = append(keys, at.key)
	}
	slices.Sort(keys)
	return keys
}

const bareTextKeys = "profile = \"debezium\"\nkey_format = \"string\"\nbare_key = true\n"

func TestEmptyKeyGetsATombstone(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = "topics { partitions = 7 }\nrecords {\n" + bareTextKeys + "truncate = \"delete\"\n}"
	tables := []string{"truncated", "deleted", "moved"}
	e.Exec(harness.OnTables(`CREATE TABLE @ (id text PRIMARY KEY); INSERT INTO @ VALUES (''), ('a');`, tables...))
	e.Drain()
	e.Exec(`TRUNCATE truncated; INSERT INTO truncated VALUES ('a');
		DELETE FROM deleted WHERE id = '';
		DELETE FROM moved WHERE id = 'a'; UPDATE moved SET id = 'a'`)
	e.Drain()
	for _, table := range tables {
		if got := lastValues(e, table); !slices.Equal(got, []string{"a"}) {
			t.Errorf("%s is left with the keys %q", table, got)
		}
	}
	e.Run(0, "verify")
}

func TestTruncateRecordLeavesNoKey(t *testing.T) {
	t.Parallel()
	registry := srfake.New()
	t.Cleanup(registry.Close)
	const flat = "envelope = \"flat\"\n"
	avro := fmt.Sprintf("format = \"avro\"\nschema_registry { url = %q }\n", registry.URL())
	for name, records := range map[string]string{
		"json":         "",
		"flat":         flat,
		"added fields": flat + `add_fields = ["op"]` + "\n",
		"flat avro":    flat + avro,
		"schemas":      "profile = \"debezium\"\nschemas = true\n",
		"bare text":    flat + bareTextKeys,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Connector = "topics { partitions = 3 }\nrecords {\n" + records + "truncate = \"emit\"\n}"
			e.Exec(`CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)`)
			e.Drain()
			want := lastValues(e, "items")
			e.Exec(`TRUNCATE items; INSERT INTO items VALUES (1)`)
			e.Drain()
			const rowsAndTruncates = 2 + 3
			if sent := len(e.Read(e.Topic("items"))); sent < rowsAndTruncates {
				t.Errorf("only %d records were sent", sent)
			}
			if got := lastValues(e, "items"); !slices.Equal(got, want) {
				t.Errorf("the topic is left with the keys %q, want %q", got, want)
			}
			e.Run(0, "verify")
		})
	}
}
