package delivery

import (
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// The other connector's transaction stays open for longer than the test has.
func TestAnotherConnectorsOpenTransactionHoldsNothingUp(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.CreateTopic(e.OffsetsTopic(), "compact")
	other := e.Client(kgo.TransactionalID(e.OffsetsTopic()+".other"), kgo.TransactionTimeout(10*time.Minute))
	e.Must(other.BeginTransaction())
	e.Must(other.ProduceSync(t.Context(), &kgo.Record{Topic: e.OffsetsTopic(), Key: []byte("other/position"), Value: []byte("{}")}).FirstErr())

	e.Drain()
	e.Exec(`UPDATE items SET n = 0 WHERE id = 1`)
	e.Start()
	e.AwaitBackfill("items", "done")
	e.AwaitRecords("items", 4)
	e.Run(0, "backfill", "public.items")
	e.AwaitRecords("items", 7)
	e.ExpectOps("items", "rrrurrr")
}

func TestASlotWithTwoPhaseIsRefused(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t, "max_prepared_transactions = 2")
	e.Exec(harness.OnTable("items", harness.ThreeRows) + "CREATE PUBLICATION " + e.Slot() + " FOR TABLE items")
	e.Exec(`SELECT pg_create_logical_replication_slot($1, 'pgoutput', false, true)`, e.Slot())
	e.Exec(`BEGIN; INSERT INTO items VALUES (4); PREPARE TRANSACTION 'p'`)
	e.Exec(`COMMIT PREPARED 'p'`)
	e.Config.Connector = `table "public.items" { backfill = false }`
	harness.IsRefused(t, e, "source_unsuitable", "two_phase")

	remedy := regexp.MustCompile("`(SELECT pg_copy[^`]+)`.*postgres.slot to (\"\\w+\")").FindStringSubmatch(e.Run(1, "check").Stdout())
	if remedy == nil {
		t.Fatal("check prints no remedy")
	}
	e.Exec(remedy[1])
	e.Config.Postgres = "slot = " + remedy[2]
	e.Drain()
	e.ExpectOps("items", "c")
}

func TestAPrimaryThatHasRevokedAStandbysFunction(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	for _, function := range []string{"pg_last_wal_replay_lsn", "pg_last_wal_receive_lsn"} {
		e.Admin("REVOKE ALL ON FUNCTION " + function + " FROM PUBLIC")
		harness.IsRefused(t, e, "access_denied", function)
		e.Admin(regexp.MustCompile(`GRANT [^;]+;`).FindString(e.Run(1, "check").Stdout()))
	}
	e.Drain()
	e.Converged("items")
}
