package compare

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/compare/diff"
	"github.com/pgsource/pgsource/internal/engine/schedule"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/offsets"
)

// To a plain consumer it is the value of one more key.
func TestTruncateRecordVoidsNoRowOfAKeyedTopic(t *testing.T) {
	id := sqltype.Column{Name: "id", Type: &sqltype.Type{OID: pgtype.Int4OID, Schema: "pg_catalog", Name: "int4"}}
	def := &catalog.Table{Name: config.TableName{Schema: "s", Table: "a"}, Columns: []catalog.Column{{Column: id}}, Keys: []catalog.Key{{{Name: "id"}}}}
	c := new(Comparer)
	c.Config = &config.Connector{Overrides: map[config.TableName]config.Table{def.Name: {Topic: "all", Shared: true}}}
	plan := tables.NewPlan(c.Config, def, offsets.Table{})
	g, err := c.newGroup(t.Context(), []schedule.Subject{{Plan: plan, Layout: plan.Layout(), Partitions: 1}}, []*diff.Hasher{diff.NewHasher(plan.Sent())})
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{`{"__table":"s.a"}`, `{}`} {
		read, into := topicRead{group: g, eras: diff.Eras{}}, new(pile)
		err := read.take(t.Context(), &kgo.Record{Key: []byte(key), Value: []byte(`{"op":"t"}`)}, into)
		if err != nil || read.eras[0] > 0 || read.entry.Count != 1 {
			t.Errorf("key %s: the era is %d, the count %d, and the error %v", key, read.eras[0], read.entry.Count, err)
		}
	}
}
