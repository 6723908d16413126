package records

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

const filteredOrders = `CREATE TABLE orders (id int PRIMARY KEY, status text, body text); ALTER TABLE orders ALTER body SET STORAGE EXTERNAL;
	INSERT INTO orders SELECT i, (ARRAY['open', 'shut'])[i % 2 + 1], repeat('x', 9000) FROM generate_series(1, 6) i;`

func filterOrders(e *harness.Env, where string) {
	e.Config.Connector = fmt.Sprintf("table \"public.orders\" { where = %q }", where)
}

func TestWhereFiltersBothPathsAndNeverBreaksAWrite(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(filteredOrders)
	if e.Postgres.Major < 15 {
		filterOrders(e, "id > 2")
		e.DrainHalts("source_unsuitable", "needs PostgreSQL 15")
		return
	}
	const full = "ALTER TABLE public.orders REPLICA IDENTITY FULL;"
	for where, texts := range map[string][]string{
		"status = 'open'": {"replica_identity_missing", full},
		"id > random()":   {"publication_invalid", "mutable functions"},
	} {
		filterOrders(e, where)
		harness.Says(t, e.Run(1, "check").Stdout(), texts[1])
		e.DrainHalts(texts...)
	}
	filterOrders(e, "true)); DROP TABLE orders; SELECT ((1")
	e.Run(2, "validate")
	if harness.Query[bool](e, `SELECT EXISTS (TABLE pg_publication)`) {
		t.Fatal("a refused first run has left a publication")
	}

	// Rows come and go as updates take them across the filter.
	filterOrders(e, "id > 2")
	e.Drain()
	e.Exec(`UPDATE orders SET id = 7 WHERE id = 1; UPDATE orders SET id = 0 WHERE id = 3; UPDATE orders SET status = 'open'; INSERT INTO orders VALUES (-1), (8)`)
	e.Drain()
	e.ExpectFolds("orders", "SELECT * FROM orders WHERE id > 2")
	e.ExpectOps("orders", "rrrrcd-uuuuc")

	e.Exec(full + `UPDATE orders SET status = 'shut' WHERE id IN (0, 4)`)
	filterOrders(e, "status = 'shut'")
	e.Rebackfills++
	e.Drain()
	e.ExpectFolds("orders", "SELECT * FROM orders WHERE status = 'shut'")
	p := e.Start()
	e.Run(0, "verify")

	// Once the identity no longer covers the filter, the table leaves the publication.
	e.Exec(`ALTER TABLE orders REPLICA IDENTITY DEFAULT`)
	e.AwaitStatus("the problem", func(s harness.ConnectorStatus) bool {
		return s.Table("orders").Problem.Reason == "replica_identity_missing"
	})
	e.Exec(`UPDATE orders SET status = 'shut' WHERE id = 5; DELETE FROM orders WHERE id = 4;` + full)
	e.Rebackfills++
	e.Eventually(func() error { return e.Compare("orders", "SELECT * FROM orders WHERE status = 'shut'") })
	p.Stop()

	// The filter follows its column.
	e.Exec(`ALTER TABLE orders RENAME status TO state; INSERT INTO orders VALUES (20, 'open'), (21, 'shut')`)
	e.Drain()
	if got := opsAndKeys(e, "orders"); !strings.HasSuffix(got, " c{id:21} r{id:0} r{id:5} r{id:21}") || strings.Contains(got, "id:20") {
		t.Errorf("after the rename: %s", got)
	}

	e.Config.Connector = ""
	e.Run(0, "backfill", "public.orders")
	e.Rebackfills += 2
	e.Drain()
	e.Converged("orders")
}

func TestWhereWithAUsersOwnPublication(t *testing.T) {
	t.Parallel()
	e := harness.NewFiltering(t)
	e.Exec(filteredOrders + `CREATE PUBLICATION mine FOR TABLE orders`)
	e.Config.Postgres = `publication = "mine"`
	filterOrders(e, "id > 4")
	_, remedy, _ := strings.Cut(e.Run(1, "check").Stdout(), "BEGIN;")
	remedy, _, _ = strings.Cut(remedy, "COMMIT;")
	e.DrainHalts("publication_invalid", "may not change")
	e.Exec(remedy)
	e.Drain()
	e.Exec(`INSERT INTO orders VALUES (0), (7)`)
	e.Drain()
	e.ExpectFolds("orders", "SELECT * FROM orders WHERE id > 4")
}

func TestWhereKeepsAColumnListAndMeansUTC(t *testing.T) {
	t.Parallel()
	e := harness.NewFiltering(t)
	e.Exec(`CREATE TABLE orders (at timestamptz PRIMARY KEY, ssn text); CREATE PUBLICATION mine FOR TABLE orders (at);
		INSERT INTO orders VALUES ('2020-01-01 23:00Z', 'x'), ('2020-01-02 01:00Z', 'x')`)
	e.Config.Postgres = `publication = "mine"`
	filterOrders(e, "at > '2020-01-02'")
	_, remedy, _ := strings.Cut(e.Run(1, "check").Stdout(), "BEGIN;")
	remedy, _, _ = strings.Cut(remedy, "COMMIT;")
	e.Exec(`SET LOCAL TimeZone = 'Asia/Tokyo';` + remedy)
	e.Drain()
	if got := opsAndKeys(e, "orders"); strings.Contains(got, "2020-01-01") || !strings.Contains(got, "2020-01-02") {
		t.Errorf("the records are %s", got)
	}
	if list := harness.Query[string](e, `SELECT coalesce(prattrs::text, '') FROM pg_publication_rel`); list != "1" {
		t.Errorf("the column list is %q", list)
	}
}

func TestWhereOnAPartitionedTableKeepsToThePrimaryKey(t *testing.T) {
	t.Parallel()
	e := harness.NewFiltering(t)
	e.Exec(`CREATE TABLE orders (id int PRIMARY KEY, status text) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (10); ALTER TABLE low REPLICA IDENTITY FULL; INSERT INTO orders VALUES (1), (2)`)
	filterOrders(e, "status IS NULL")
	e.DrainHalts("replica_identity_missing", "each new partition")
	filterOrders(e, "id % 2 = 0")
	e.Drain()
	e.Exec(`CREATE TABLE high PARTITION OF orders FOR VALUES FROM (10) TO (20); INSERT INTO orders VALUES (11), (12); UPDATE orders SET status = 'open'`)
	e.Drain()
	e.ExpectFolds("orders", "SELECT * FROM orders WHERE id % 2 = 0")
}

func TestWhereThatFailsOnARowHaltsUntilRecover(t *testing.T) {
	t.Parallel()
	e := harness.NewFiltering(t)
	e.Exec(filteredOrders)
	filterOrders(e, "12 / id > 3")
	e.Drain()
	e.Exec(`INSERT INTO orders VALUES (0)`)
	e.DrainHalts("stream_failed", "recover")
	filterOrders(e, "id < 4")
	e.Run(0, "recover", "--yes")
	e.Rebackfills++
	e.Drain()
	e.ExpectFolds("orders", "SELECT * FROM orders WHERE id < 4")
}
