package delivery

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// Every other test trusts the comparison, so it is tried on records made by hand.
func TestHarnessSeesOnlyCommittedRecordsAndEveryDigit(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE "a.b" (id bigint PRIMARY KEY)`)
	const table = `public."a.b"`
	e.Converged(table)

	client := e.Client(kgo.TransactionalID(e.Name), kgo.DefaultProduceTopic(e.Topic(table)))
	_, err := kadm.NewClient(client).CreateTopic(t.Context(), 3, 1, nil, e.Topic(table))
	e.Must(err)
	for _, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		e.Must(client.BeginTransaction())
		e.Must(client.ProduceSync(t.Context(), kgo.KeyStringRecord(`{}`, `{"op":"r","after":{"id":9007199254740993}}`)).FirstErr())
		e.Must(client.EndTransaction(t.Context(), end))
	}

	e.Exec(`INSERT INTO "a.b" VALUES (9007199254740992)`)
	if err := e.Compare(table, ""); err == nil || !strings.Contains(err.Error(), `1 more in the table: {"id": 9007199254740992}`) {
		t.Errorf("a row that is off by one gave: %v", err)
	}
	e.Exec(`UPDATE "a.b" SET id = id + 1`)
	e.Converged(table)
}

func TestHarnessProxyCarriesEveryKafkaConnection(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	proxy := e.ProxyKafka()
	admin := kadm.NewClient(e.Client(kgo.SeedBrokers(e.Config.Brokers...)))
	brokers, err := admin.ListBrokers(t.Context())
	e.Must(err)
	if addr := fmt.Sprint(brokers[0].Host, ":", brokers[0].Port); addr != e.Config.Brokers[0] {
		t.Errorf("the broker advertises %s, want the proxy's %s", addr, e.Config.Brokers[0])
	}

	proxy.Stall()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := admin.ListTransactions(ctx, nil, nil); err == nil {
		t.Error("a request passed a stalled proxy")
	}
	proxy.Resume()
	_, err = admin.ListTransactions(t.Context(), nil, nil)
	e.Must(err)
}
