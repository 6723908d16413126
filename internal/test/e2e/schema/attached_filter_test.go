package schema

import (
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestOlderBlockDoesNotRevealTheRowsOfAnAttachedTable(t *testing.T) {
	t.Parallel()
	e := harness.NewFiltering(t)
	e.Exec(`CREATE TABLE orders (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
		CREATE TABLE eu (LIKE orders INCLUDING ALL); INSERT INTO eu VALUES (1, 'canary'), (2, 'shown')`)
	e.Config.Connector = "table \"public.eu\" { where = \"id = 2\" }\ntable \"public.orders\" { backfill = true }"
	e.Drain()
	e.Exec(`ALTER TABLE orders ATTACH PARTITION eu FOR VALUES FROM (0) TO (10)`)
	e.DrainLeavesOut("holds rows of public.eu", `where = \"true\"`)
	e.ExpectNoSecretInAnyTopic("after the attach")

	e.Config.Connector = strings.Replace(e.Config.Connector, "backfill = true", `where = "true"`, 1)
	e.Drain()
	e.Converged("orders")
}
