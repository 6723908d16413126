package operate

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

func listening(e *harness.Env) harness.Endpoint {
	addr, err := testenv.FreeAddr()
	e.Must(err)
	e.Config.Top += fmt.Sprintf("\nhttp { listen = %q }", addr)
	return harness.Endpoint{Env: e, Addr: addr}
}

func TestHTTPEndpoints(t *testing.T) {
	t.Parallel()
	e := listening(harness.New(t))
	e.Exec(`CREATE TABLE items (id text PRIMARY KEY); INSERT INTO items VALUES ('` + harness.SecretMark + `')`)
	e.Environ = []string{"PGSOURCE_LOG_FORMAT=json", "PGSOURCE_LOG_LEVEL=debug"}
	e.Config.Connector = `on_schema_change = "report"`
	kafka := e.ProxyKafka()
	p := e.Start()
	one := func(v float64) bool { return v == 1 }
	connect := "/connectors/" + e.Name + "/status"

	e.AwaitText("/readyz", 200, "streaming")
	e.AwaitText(connect, 200, "RUNNING")
	e.AwaitMetric("records_total", "", one)
	e.AwaitMetric("backfill_rows", "", one)
	harness.Says(t, e.Run(1, "run").Log(), "http.listen", "address already in use")

	e.Exec(`CREATE TABLE unsafe (id int); ALTER TABLE items ADD n int DEFAULT 7`)
	e.AwaitMetric("table_not_delivered", `,reason="replica_identity_missing",table="public.unsafe"`, one)
	harness.Says(t, e.AwaitMetric("table_needs_backfill", `,table="public.items"`, one))
	e.Run(0, "backfill", "public.items")
	e.AwaitAnswer("/metrics", 200, func(body string) bool { return !strings.Contains(body, "pgsource_table_needs_backfill") })

	e.Run(0, "pause")
	e.AwaitText(connect, 200, "PAUSED")
	e.Run(0, "resume")
	e.AwaitText(connect, 200, "RUNNING")

	// Lag is measured when it matters most: while Kafka is away.
	kafka.Down()
	e.Exec(`INSERT INTO items SELECT generate_series(1, 2000)`)
	e.AwaitMetric("lag_bytes", "", func(v float64) bool { return v > 100_000 })
	e.AwaitMetric("lag_seconds", "", func(v float64) bool { return v > 2 })
	e.AwaitText("/readyz", 503, "retrying")
	e.AwaitText("/healthz", 200, "ok")
	kafka.Up()
	e.AwaitText("/readyz", 200, "streaming")
	e.AwaitMetric("records_total", "", func(v float64) bool { return v > 2000 })
	p.Stop()
	for line := range strings.Lines(p.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
}
