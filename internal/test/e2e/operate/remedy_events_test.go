package operate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestRemedyOfAnEventThatIsTooLarge(t *testing.T) {
	t.Parallel()
	for name, emit := range map[string]string{
		"message": `SELECT pg_logical_emit_message(true, 'p', repeat('x', 1500000))`,
		"outbox":  `INSERT INTO outbox VALUES (1, repeat('x', 1500000))`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(`CREATE TABLE outbox (id int PRIMARY KEY, payload text)`)
			e.Config.Connector = harness.SmallTopics + fmt.Sprintf(`messages { prefixes = ["p"] }
				outbox "public.outbox" {
					topic   = "%s.events"
					payload = "payload"
				}`, e.Name)
			e.Drain()
			e.Exec(emit)
			halt := haltInLog(e, e.Run(1, "run", "--drain", "--log-format=json").Log())
			if halt.Reason != "record_too_large" || strings.Contains(halt.Remedy, "exclude_columns") || strings.Count(halt.Remedy, "isolate") != 1 {
				t.Errorf("want a remedy that excludes no column, and names isolate once: %s; fix: %s", halt.Message, halt.Remedy)
			}
			halt.runKafkaConfigs()
			e.Drain()
			if records := e.Read(halt.find(halt.Remedy, `--entity-name (\S+)`)[0]); len(records) != 1 {
				t.Errorf("%d records have arrived, want 1", len(records))
			}
		})
	}
}
