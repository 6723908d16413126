package record

import (
	"bytes"
	"slices"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/postgres/row"
)

func TestTopicAndTagTemplates(t *testing.T) {
	name := config.TableName{Schema: "tenant é", Table: "{schema}"}
	c := connector(config.Encoding{})
	c.Overrides = map[config.TableName]config.Table{name: {Topic: "{table}-{prefix}.{schema}", Shared: true}}
	if topic, tag := Topic(c, name), TagOf(c, name); topic != "_schema_-shop.tenant__" || tag != (Tag{"__table", "tenant é.{schema}"}) {
		t.Errorf("got %q and %q", topic, tag)
	}
	if c.Records.Debezium = true; TagOf(c, name) != (Tag{"__dbz__physicalTableIdentifier", derivedTopic(c, name)}) {
		t.Errorf("got %q", TagOf(c, name))
	}
}

func TestChosenAndTaggedKeysCanBeReadBackInEveryFormat(t *testing.T) {
	_, registry := newRegistry(t)
	for name, c := range map[string]struct {
		encoding config.Encoding
		// null is the key of the row without a region, or "" if it is not text.
		null string
	}{
		"json":          {config.Encoding{}, `{"region":null,"id":7,"of-table":"a \"é\""}`},
		"debezium":      {config.Encoding{Debezium: true, KeySchemas: true}, ""},
		"string":        {config.Encoding{Debezium: true, StringKeys: true}, `Struct{id=7,of-table=a "é"}`},
		"avro":          {config.Encoding{Registry: registry}, ""},
		"debezium avro": {config.Encoding{Debezium: true, Registry: registry}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			table := items(0, col("id", int4Type), col("region", textType))
			table.Key, table.ChosenKey, table.Identity, table.Tag = []int{1, 0}, true, []int{0}, Tag{"of-table", `a "é"`}
			table.Topic = topicName(name)
			e := newEncoder(t, c.encoding, table)
			tags := e.format.Tags("of-table")
			for _, region := range [][]byte{[]byte(`","of-table":"b`), {}, nil} {
				key := must(e.AppendKey(nil, row.Pack(nil, [][]byte{[]byte("7"), region}).Unpack(nil)))(t)
				if region == nil && c.null != "" && string(key) != c.null {
					t.Errorf("got %s, want %s", key, c.null)
				}
				if texts, ok := e.KeyText(key); !ok || !slices.Equal(texts, []string{"7"}) {
					t.Errorf("%q has the identity %q", key, texts)
				}
				if tag := must(tags.Of(t.Context(), key))(t); string(tag) != table.Tag.Value {
					t.Errorf("%q has the tag %q", key, tag)
				}
			}
			for _, foreign := range []string{"", `{"id":7}`, "Struct{id=7}", `{"of-table":7}`, "\x00\x00"} {
				if tag := must(tags.Of(t.Context(), []byte(foreign)))(t); tag != nil {
					t.Errorf("%q has the tag %q", foreign, tag)
				}
			}
		})
	}
}

func TestRowsWithOneKeyHaveTheirOwnIDs(t *testing.T) {
	table := items(0, col("a", textType), col("b", textType), col("group", textType))
	table.Key, table.ChosenKey, table.Identity = []int{2}, true, []int{0, 1}
	e := newEncoder(t, config.Encoding{}, table)
	id := func(a, b string) []byte {
		return e.RowID(new([]byte), []byte("key"), row.Pack(nil, [][]byte{[]byte(a), []byte(b), []byte("group")}).Unpack(nil))
	}
	if bytes.Equal(id("1", "23"), id("12", "3")) || !bytes.Equal(id("1", "23"), id("1", "23")) {
		t.Errorf("got %q and %q", id("1", "23"), id("12", "3"))
	}
}
