package operate

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestRecordsAreCountedOnceKafkaHasThem(t *testing.T) {
	t.Parallel()
	e := listening(harness.New(t))
	e.Exec(harness.OneItem + `; CREATE TABLE other (id int PRIMARY KEY); CREATE TABLE events (id int PRIMARY KEY, body text)`)
	e.Config.Connector = fmt.Sprintf(`on_error = "isolate"
		records { truncate = "emit" }
		topics {
			partitions = 1
			config     = { "max.message.bytes" = 1048588 }
		}
		outbox "public.events" {
			topic   = "%s.events"
			payload = "body"
		}`, e.Name)
	kafka := e.ProxyKafka()
	p := e.Start()
	expect := func(table, operation string, want float64) {
		t.Helper()
		e.AwaitMetric("table_records_total", fmt.Sprintf(",operation=%q,table=%q", operation, table), func(v float64) bool { return v == want })
	}
	expect("public.items", "backfill", 1)
	e.AwaitBackfill("other", "done")

	// One row is too large to be delivered.
	kafka.Stall()
	e.Exec(`INSERT INTO items VALUES (2), (3); INSERT INTO other VALUES (1); INSERT INTO items VALUES (4, repeat('x', 2000000));
		UPDATE items SET note = 'new' WHERE id < 4; DELETE FROM items WHERE id = 2; INSERT INTO events VALUES (1, 'e'); TRUNCATE other`)
	e.Exec("SELECT pg_sleep(1.1)") // the delay that the histogram must show
	expect("public.items", "insert", 0)
	kafka.Resume()

	expect("public.other", "truncate", 1)
	expect("public.other", "insert", 1)
	expect("public.events", "insert", 1)
	expect("public.items", "insert", 2)
	expect("public.items", "update", 3)
	expect("public.items", "delete", 2)
	e.AwaitMetric("delivery_delay_seconds_count", "", func(v float64) bool { return v == 10 })
	e.AwaitMetric("delivery_delay_seconds_bucket", `,le="1"`, func(v float64) bool { return v == 0 })

	e.Config.Top = fmt.Sprintf("http {\nlisten = %q\ntable_metrics = false\n}", e.Addr)
	e.WriteFile("pgsource.hcl", e.HCL())
	p.Signal(syscall.SIGHUP)
	expect("", "insert", 4)
}
