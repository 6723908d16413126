package repair

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

// ownPace has the work that a connector starts by itself read that many rows a second.
func ownPace(perSecond int) string {
	return fmt.Sprintf("backfill { chunk_rows = 20 }\naudit { max_rows_per_second = %d }\n", perSecond)
}

// sameInColumn compares one integer column of a table with what a plain consumer has of it.
func sameInColumn(e *harness.Env, table, column string) error {
	e.T.Helper()
	got := map[string]int{}
	for _, raw := range e.LastValues(e.Topic(table)) {
		r, err := replay.Decode(raw)
		e.Must(err)
		var row map[string]int
		e.Must(json.Unmarshal(r.After, &row))
		got[fmt.Sprint(row["id"])] = row[column]
	}
	want := harness.Query[map[string]int](e, fmt.Sprintf(`SELECT jsonb_object_agg(id, %s) FROM %s`, column, table))
	if !maps.Equal(got, want) {
		return fmt.Errorf("the %d keys of the topic of %s differ in %s from its %d rows", len(got), table, column, len(want))
	}
	return nil
}

func TestAJobThatWaitsGivesItsTurnAway(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Config.Connector, e.Rebackfills = auditEachSecond, 1
	e.Exec(harness.OnTables(harness.ThreeRows, "a", "b", "c"))
	e.Drain()
	e.Exec(`ALTER TABLE a ADD flag int DEFAULT 1`)
	writer := e.OpenTransaction(`UPDATE a SET n = 0 WHERE id = 1`)
	e.Start()
	e.AwaitStatus("the wait of a", func(s harness.ConnectorStatus) bool { return s.Table("a").WaitingFor != "" })

	e.Exec(`TRUNCATE b`)
	e.AwaitConverged("b")
	since := time.Now()
	e.Await("an audit of c", func() bool {
		audit := readAudits(e)["c"]
		return audit.Result == "equal" && audit.At.After(since)
	})

	e.ExecOn(writer, `COMMIT`)
	e.AwaitConverged("a")
}

// Each repair takes twice as long as the time between two disturbances, or longer.
func TestARepairFinishesHoweverOftenItIsDisturbed(t *testing.T) {
	t.Parallel()
	const between = 3 * time.Second
	repairs := map[string]struct{ ddl, column string }{
		"a column with a default": {`ALTER TABLE items ADD flag int DEFAULT 1`, "flag"},
		"a dropped partition":     {`DROP TABLE items_old`, "n"},
		"a widened integer":       {`ALTER TABLE items ALTER n TYPE bigint USING n + 1`, "n"},
	}
	for name, repair := range repairs {
		for _, by := range []string{"kills", "nullable columns"} {
			t.Run(name+", by "+by, func(t *testing.T) {
				harness.Slow(t)
				t.Parallel()
				e := harness.New(t)
				e.Config.Connector = ownPace(100)
				e.Exec(`CREATE TABLE items (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
					CREATE TABLE items_old PARTITION OF items FOR VALUES FROM (1) TO (301);
					CREATE TABLE items_new PARTITION OF items DEFAULT;
					INSERT INTO items SELECT i, i FROM generate_series(1, 900) i`)
				p := e.Start()
				p.AwaitLog("backfill complete")
				e.Exec(repair.ddl)
				p.AwaitLog("repair started")

				disturbances, last := 0, time.Now()
				e.Eventually(func() error {
					if time.Since(last) < between {
						return fmt.Errorf("the repair has not finished after %d disturbances", disturbances)
					}
					if disturbances > 0 && sameInColumn(e, "items", repair.column) == nil && nothingFlagged(e.ReadStatus()) {
						return nil
					}
					if by == "kills" {
						p.Kill()
						p = e.Start()
						p.AwaitLog("streaming")
					} else {
						e.Exec(fmt.Sprintf(`ALTER TABLE items ADD c%d int`, disturbances))
					}
					disturbances, last = disturbances+1, time.Now()
					return fmt.Errorf("the repair has not finished after %d disturbances", disturbances)
				})
				t.Logf("it finished after %d disturbances", disturbances)
			})
		}
	}
}

func TestGhostsStayBoundedWhileATableIsSwappedAgainAndAgain(t *testing.T) {
	t.Parallel()
	const rows = 2000
	e := harness.New(t)
	e.Config.Tables = []string{"public.items"}
	e.Exec(`CREATE SEQUENCE ids; CREATE TABLE items (id int PRIMARY KEY, n int)`)
	e.Start().AwaitLog("backfill complete")
	swaps := e.Load(1, 1500*time.Millisecond, func(*rand.Rand) string {
		return fmt.Sprintf(`CREATE TABLE staging (LIKE items INCLUDING ALL);
			INSERT INTO staging SELECT nextval('ids'), 1 FROM generate_series(1, %d);
			DROP TABLE items; ALTER TABLE staging RENAME TO items`, rows)
	})
	e.Await("six copies", func() bool { return e.BackfillRowsIn("items") >= 6*rows })
	e.Eventually(func() error {
		if keys := len(e.LiveKeys(e.Topic("items"))); keys > 3*rows {
			return fmt.Errorf("the topic has %d keys, and the table %d", keys, rows)
		}
		return nil
	})
	swaps.Stop()
	e.Eventually(func() error { return sameInColumn(e, "items", "n") })
}

func TestABackfillGoesOnWhileOldPartitionsAreDropped(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = harness.Paced(20, 100)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE items_rest PARTITION OF items DEFAULT`)
	for i := range 3 {
		e.Exec(fmt.Sprintf(`CREATE TABLE items_%d PARTITION OF items FOR VALUES FROM (%d) TO (%d)`, i, 50*i, 50*i+50))
	}
	e.Exec(`INSERT INTO items SELECT generate_series(0, 1199)`)
	e.Start()
	for i := range 3 {
		e.AwaitRecords("items", 200*(i+1))
		e.Exec(fmt.Sprint(`DROP TABLE items_`, i))
	}
	e.AwaitConverged("items") // which allows no key a second backfill row
	awaitNothingFlagged(e)
}

func TestATableKeepsStreamingWithoutRoomToCompareIt(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	const rows = 5000 // their keys outgrow the memory of a comparison
	e := harness.New(t)
	tmp := filepath.Join(e.Dir, "absent")
	e.Environ, e.Config.Connector = []string{"TMPDIR=" + tmp}, harness.IsolateErrors
	e.Exec(fmt.Sprintf(`CREATE TABLE items (id text PRIMARY KEY);
		INSERT INTO items SELECT lpad(i::text, 1000, '0') FROM generate_series(1, %d) i`, rows))
	p := e.Start()
	p.AwaitLog("backfill complete")
	e.Exec(`TRUNCATE items; INSERT INTO items VALUES ('reloaded')`)
	failed := e.AwaitStatus("the failure", func(s harness.ConnectorStatus) bool { return s.Table("items").JobFailure.Reason != "" })
	items := failed.Table("items")
	harness.Says(t, items.JobFailure.Remedy, "TMPDIR")
	harness.Says(t, items.NeedsBackfill, "truncated")
	e.Exec(`INSERT INTO items VALUES ('streamed')`)
	e.AwaitRecords("items", rows+2)

	e.Must(os.Mkdir(tmp, 0o700))
	awaitNothingFlagged(e)
	e.AwaitConverged("items")
}

func TestAnAuditThatMayNotRepairStillMayNotAfterOneHasFailed(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = auditedTopics + "audit {\ninterval_seconds = 1\nrepair = false\n}"
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Drain()
	forgeDamage(e, "items")
	p := e.Start()
	awaitAudit(e, "items", "different 1 1 1")
	e.Exec(`REVOKE SELECT ON items FROM CURRENT_USER`)
	awaitAudit(e, "items", "failed 0 0 0")
	e.Exec(`GRANT SELECT ON items TO CURRENT_USER`)
	awaitAudit(e, "items", "different 1 1 1")
	p.Stop()
	e.Drain()
	e.ExpectOps("items", "rrr-uu")
}

func TestABackfillThatFailedIsNotCalledComplete(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = harness.IsolateErrors
	e.Exec(harness.OnTables(harness.ThreeRows, "steady", "denied") + `REVOKE SELECT ON denied FROM CURRENT_USER`)
	if strings.Contains(drainLeavesOut(e).Log(), "backfill complete") {
		t.Error("the log says that the backfill is complete")
	}
	if state := e.ReadStatus().Table("denied").Backfill; state == "done" {
		t.Error("status says that the backfill is done")
	}
	e.Converged("steady")
}

func TestARowThatWasLeftOutIsNotRepairedUntilItFits(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	settings := harness.IsolateErrors + `topics { config = { "max.message.bytes" = 20000 } }` + "\n"
	e.Config.Connector, e.Rebackfills = settings+auditEachSecond, 1
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	p := e.Start()
	p.AwaitLog("backfill complete")
	e.Exec(`UPDATE items SET body = repeat('x', 50000) WHERE id = 2`)
	e.Await("three audits to try the row", func() bool {
		if audit := readAudits(e)["items"]; audit.Result == "repaired" {
			t.Fatalf("the audit is %s, though the row was left out", audit)
		}
		return len(rowNotices(e)) > 3
	})
	p.Stop()

	// It is the new limit that has the row sent, and no audit.
	e.Config.Connector = settings + "audit { enabled = false }"
	drainLeavesOut(e)
	p = e.Start()
	p.AwaitLog("streaming")
	e.AlterTopic(e.Topic("items"), "max.message.bytes=100000")
	e.AwaitConverged("items")
	p.Stop()
	e.Drain()
}
