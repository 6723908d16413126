package repair

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

const threePartitions = "topics { partitions = 3 }\n"

// foldsByKeysAlone compares a query's rows with what is left for a consumer that knows only
// keys and tombstones. It also checks each key's history, and that no truncate record came.
func foldsByKeysAlone(e *harness.Env, table, query string) error {
	e.T.Helper()
	rows, history := map[string]string{}, replay.Fold{Rebackfills: 1000}
	for _, r := range e.Records(table) {
		switch history.Apply(r); r.Op {
		case "t":
			e.T.Fatalf("the topic of %s has a truncate record", table)
		case "":
			delete(rows, string(r.Key))
		case "d":
		default:
			rows[string(r.Key)] = string(r.After)
		}
	}
	if err := errors.Join(history.Err(), replay.Diff(e.T.Context(), e.DB.AdminURL, slices.AppendSeq([]string{}, maps.Values(rows)), query)); err != nil {
		return fmt.Errorf("topic of %s is wrong:\n%w", table, err)
	}
	return nil
}

// vanishings are the ways in which keys go without a delete. Each table starts with the
// rows 1 to 3, and @ stands for its name.
var vanishings = []struct {
	name, create, change string
	deletes              int
}{
	{name: "plain", change: `TRUNCATE @`, deletes: 3},
	{name: "refilled", change: `TRUNCATE @; INSERT INTO @ VALUES (2, 'again'), (4, 'new')`, deletes: 2},
	{name: "twice", change: `TRUNCATE @; INSERT INTO @ VALUES (4, 'new'); TRUNCATE @; INSERT INTO @ VALUES (5, 'new')`, deletes: 4},
	{name: "partitioned", change: `TRUNCATE @; INSERT INTO @ VALUES (3, 'again')`, deletes: 2,
		create: `CREATE TABLE @ (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
			CREATE TABLE @_a PARTITION OF @ FOR VALUES FROM (0) TO (3); CREATE TABLE @_b PARTITION OF @ DEFAULT`},
	{name: "recreated", change: `DROP TABLE @; CREATE TABLE @ (id int PRIMARY KEY, v text); INSERT INTO @ VALUES (2, 'again')`, deletes: 2},
	{name: "swapped", deletes: 2, change: `CREATE TABLE @_next (LIKE @ INCLUDING ALL); INSERT INTO @_next VALUES (2, 'again'), (4, 'new');
		ALTER TABLE @ RENAME TO @_old; ALTER TABLE @_next RENAME TO @; DROP TABLE @_old`},
	{name: "rekeyed", change: `ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY (v, id)`, deletes: 3},
}

func TestVanishedKeysAreDeleted(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"running", "stopped"} {
		t.Run(when, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Connector = threePartitions
			for _, c := range vanishings {
				create := c.create
				if create == "" {
					create = `CREATE TABLE @ (id int PRIMARY KEY, v text)`
				}
				e.Exec(strings.ReplaceAll(create+`; INSERT INTO @ SELECT n, 'first' FROM generate_series(1, 3) n`, "@", c.name))
			}
			e.Exec(`CREATE TABLE keyless (id int); ALTER TABLE keyless REPLICA IDENTITY FULL; INSERT INTO keyless VALUES (1)`)
			e.Drain()
			var p *harness.Process
			if when == "running" {
				p = e.Start()
				p.AwaitLog("streaming")
			}
			e.Exec(`TRUNCATE keyless; INSERT INTO keyless VALUES (2)`)
			for _, c := range vanishings {
				e.Exec(strings.ReplaceAll(c.change, "@", c.name))
			}
			if p != nil {
				for _, c := range vanishings {
					e.Eventually(func() error { return foldsByKeysAlone(e, c.name, "TABLE "+c.name) })
				}
				p.Stop()
			}
			e.Drain()
			for _, c := range vanishings {
				if err := foldsByKeysAlone(e, c.name, "TABLE "+c.name); err != nil {
					t.Error(err)
				}
				if ops := e.Ops(c.name); strings.Count(ops, "d") != c.deletes || strings.Count(ops, "-") != c.deletes {
					t.Errorf("the topic of %s has %q, want %d deletes and tombstones", c.name, ops, c.deletes)
				}
			}
			e.Converged("keyless")
			e.Run(0, "verify")
		})
	}
}

func TestTruncatesBecomeDeletesUnderWritesAndKills(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = threePartitions + "backfill { chunk_rows = 50 }"
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, v float8)`)
	e.Drain()
	p := e.Start()
	load := e.Load(2, 3*time.Millisecond, func(random *rand.Rand) string {
		return fmt.Sprintf([]string{
			`INSERT INTO items VALUES (%d, random()) ON CONFLICT (id) DO UPDATE SET v = random()`, `DELETE FROM items WHERE id = %d`,
		}[random.IntN(4)/3], random.IntN(600))
	})
	for round := range harness.Sized(4, 40) {
		// The rows from 1000 up are new each round, so no later change hides a lost delete.
		e.Exec(fmt.Sprintf(`LOCK items; INSERT INTO items SELECT n, 0 FROM generate_series(1, 500) n ON CONFLICT DO NOTHING;
			INSERT INTO items SELECT 1000 * %d + n, 0 FROM generate_series(1000, 1299) n`, round))
		load.Await(10)
		deletes := strings.Count(e.Ops("items"), "d")
		e.Exec(`TRUNCATE items`)
		if round%2 == 0 {
			e.Await("the first deletes", func() bool { return strings.Count(e.Ops("items"), "d") > deletes+50 })
		} else {
			e.AwaitConfirmed()
		}
		p.Kill()
		p = e.Start()
	}
	load.Await(20)
	load.Stop()
	p.Kill()
	e.Drain()
	e.Must(foldsByKeysAlone(e, "items", "TABLE items"))
}

// The deletes wait for a lock here, as they would for a long topic to be read.
func TestDeletesOfATruncateHoldUpNoOtherTable(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = threePartitions
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items SELECT generate_series(1, 100); CREATE TABLE other (id int PRIMARY KEY)`)
	e.Drain()
	p := e.Start()
	p.AwaitLog("streaming")
	p.Freeze()
	e.Exec(`TRUNCATE items`)
	locker := e.Connect()
	_, err := locker.Exec(t.Context(), `BEGIN; LOCK items`)
	e.Must(err)
	p.Thaw()
	for id := range 3 {
		e.Exec(`INSERT INTO other VALUES ($1)`, id)
		e.AwaitConverged("other")
	}
	_, err = locker.Exec(t.Context(), `COMMIT`)
	e.Must(err)
	e.Eventually(func() error { return foldsByKeysAlone(e, "items", "TABLE items") })
}

func TestDeletesOfVanishedKeysCopyNoRowUnasked(t *testing.T) {
	t.Parallel()
	for name, never := range map[string]string{
		"table":     `table "public.emptied" { backfill = false }` + "\n" + `table "public.swapped" { backfill = false }`,
		"connector": `backfill { mode = "never" }`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Tables = []string{"public.emptied", "public.swapped"}
			e.Config.Connector = threePartitions + never
			e.Exec(`CREATE TABLE emptied (id int PRIMARY KEY); INSERT INTO emptied VALUES (1);
				CREATE TABLE swapped (id int PRIMARY KEY); INSERT INTO swapped VALUES (1);
				CREATE TABLE next (id int PRIMARY KEY); INSERT INTO next VALUES (3), (100), (101)`)
			e.Drain()
			e.Exec(`INSERT INTO emptied VALUES (2), (3); INSERT INTO swapped VALUES (2), (3)`)
			e.Drain()
			e.Exec(`TRUNCATE emptied; INSERT INTO emptied VALUES (4); DROP TABLE swapped; ALTER TABLE next RENAME TO swapped`)
			e.Drain()
			e.Must(foldsByKeysAlone(e, "emptied", "TABLE emptied"))
			e.Must(foldsByKeysAlone(e, "swapped", "SELECT * FROM swapped WHERE id < 100"))
			if ops := e.Ops("emptied") + e.Ops("swapped"); strings.Contains(ops, "r") {
				t.Errorf("rows were copied: %s", ops)
			}
		})
	}
}

func TestVerifyFindsTheGhostsOfASkippedTruncate(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = `records { truncate = "skip" }`
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2)`)
	e.Drain()
	e.Exec(`TRUNCATE items`)
	e.Drain()
	e.ExpectOps("items", "rr")
	e.Start()
	expectVerdicts(e, 1, nil, "public.items different 0 0 2")
	e.Run(0, "verify", "--repair")
	e.Converged("items")
}
