package schema

import (
	"slices"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestPartitionedTableFollowsANarrowerKey(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id int, n int, PRIMARY KEY (id, n)) PARTITION BY RANGE (id);
		CREATE TABLE items_all PARTITION OF items DEFAULT; INSERT INTO items VALUES (1, 1), (2, 2)`)
	e.Drain()
	e.Exec(`ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id); DELETE FROM items WHERE id = 1`)
	e.Drain()
	if keys := e.LiveKeys(e.Topic("items")); !slices.Equal(keys, []string{`{"id":2}`}) {
		t.Errorf("the topic has %q", keys)
	}
}

func TestTruncatedPartitionIsFoundBehindAnAlterTable(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.PartitionedRows))
	e.Rebackfills = 1
	e.Drain()
	e.Exec(`TRUNCATE items_low; ALTER TABLE items DROP body`)
	e.Drain()
	e.Converged("items")
}
