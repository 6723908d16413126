package delivery

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestHazardRecordTooLarge(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = harness.SmallTopics
	raise := func(bytes int) { e.AlterTopic(e.Topic("items"), fmt.Sprint("max.message.bytes=", bytes)) }
	halts := func(size string) {
		log := e.DrainHalts("record_too_large", "max.message.bytes").Log()
		if !regexp.MustCompile(`public\.items at [0-9A-F]+/[0-9A-F]+ has ` + size + `\d{3} bytes`).MatchString(log) {
			t.Errorf("no table, position and size in:\n%s", log)
		}
	}
	e.Exec(harness.OnTable("items", harness.ThreeRows) + `UPDATE items SET body = repeat('x', 1500000) WHERE id = 3`)
	halts("1500")
	raise(2_000_000)
	e.Drain()

	// The last is larger than a whole Kafka transaction is as a rule.
	e.Exec(`INSERT INTO items VALUES (4); COMMIT; INSERT INTO items VALUES (5, 0, ''), (6, 0, repeat('x', 9000000))`)
	halts("9000")
	e.ExpectOps("items", "rrrc")
	raise(10_000_000)
	e.Drain()
	e.ExpectOps("items", "rrrccc")

	// A running connector takes up a higher limit too.
	p := e.Start()
	e.Exec(`INSERT INTO items VALUES (7)`)
	e.AwaitConfirmed()
	raise(12_000_000)
	p.AwaitLog("was raised")
	e.Exec(`INSERT INTO items VALUES (8, 0, repeat('x', 11000000))`)
	e.AwaitConverged("items")
}

// The first process wakes up with changes that the second has delivered, and cannot
// tell from PostgreSQL that it has lost the slot.
func TestHazardFrozenProcessIsFenced(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Drain()
	postgres := e.ProxyPostgres()
	frozen := e.Start()
	e.Exec(`UPDATE items SET n = 0 WHERE id = 1`)
	e.AwaitConfirmed()

	frozen.Freeze()
	e.Exec(`UPDATE items SET n = 1`)
	after := harness.Query[string](e, `SELECT pg_current_wal_flush_lsn()::text`)
	e.AwaitSQL(`SELECT coalesce(bool_and(sent_lsn >= $2::pg_lsn), true) FROM pg_stat_replication WHERE application_name = $1`, e.Slot(), after)
	e.Exec(`UPDATE items SET n = 2`)
	postgres.Strand()
	e.Admin(`SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1`, e.Slot())
	e.Config.URL = e.DB.URL
	e.Drain()

	frozen.Thaw()
	frozen.AwaitLog("retrying")
	frozen.Kill()
	e.Drain()
	e.ExpectOps("items", "rrruuuuuuu")
	e.Converged("items")
}

func TestHazardAddedPartitionsMoveNoKey(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows) + harness.OnTable("events", harness.KeylessRows))
	p := e.Start()
	p.AwaitLog("backfill complete")
	e.SetPartitions(e.Topic("events"), 3)
	e.Exec(`UPDATE events SET n = 0; UPDATE items SET n = 0`)
	e.AwaitConverged("events", "items")
	e.SetPartitions(e.Topic("items"), 3)
	e.Exec(`UPDATE items SET n = 1`)
	e.AwaitConfirmed()
	p.Stop()
	e.Exec(`UPDATE items SET n = 2`)
	e.Drain()
	e.ExpectOps("items", "rrruuuuuuuuu")
	e.Converged("items")
}

func TestHazardTopicIsDeleted(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows) + harness.OnTable("idle", harness.ThreeRows) + harness.OnTable("events", harness.KeylessRows))
	p := e.Start()
	p.AwaitLog("backfill complete")
	e.AwaitConverged("events")
	e.DeleteTopics(e.Topic("items"), e.Topic("idle"), e.Topic("events"))
	e.Exec(`UPDATE items SET n = 0 WHERE id = 1; DELETE FROM events WHERE id = 1`)
	e.Await("three new backfills", func() bool { return strings.Count(p.Log(), "its topic was deleted") >= 3 })
	p.Stop()
	e.Drain()
	e.Converged("items", "idle", "events")

	e.DeleteTopics(e.Topic("items"))
	e.Exec(`DELETE FROM items WHERE id = 2`)
	e.Drain()
	e.Converged("items")
}
