package debezium

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/debezium"
	"github.com/pgsource/pgsource/internal/test/harness"
)

// Each update adds one to a version, so a key's versions show any loss or repeat.
const takeoverSchema = `
CREATE TABLE counters (id int PRIMARY KEY, version int NOT NULL DEFAULT 0);
CREATE TABLE events (id int PRIMARY KEY, version int NOT NULL DEFAULT 0) PARTITION BY RANGE (id);
CREATE TABLE events_low PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE events_high PARTITION OF events FOR VALUES FROM (10) TO (20);
INSERT INTO counters SELECT generate_series(0, 19);
INSERT INTO events SELECT generate_series(0, 19)`

// TestTakeover follows docs/debezium.md there and back, under load.
func TestTakeover(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	e := harness.New(t)
	e.Exec(takeoverSchema)
	e.Admin("CREATE PUBLICATION " + e.Name + " FOR ALL TABLES")
	worker, err := debezium.StartWorker(debezium.Options{Brokers: e.Config.Brokers, Properties: []string{"offset.flush.interval.ms=1000"}})
	e.Must(err)
	t.Cleanup(func() { worker.Kill() })
	properties, err := debezium.Source(e.DB.URL, e.Name)
	e.Must(err)
	maps.Copy(properties, map[string]string{
		"name": e.Name, "publication.autocreate.mode": "disabled", "topic.creation.default.partitions": "3",
		"table.include.list": `public.counters,public.events,public\.events_.*`, "poll.interval.ms": "50", "status.update.interval.ms": "200",
	})
	e.Must(worker.Add(e.Name, properties))
	h := handover{e, []string{"counters", "events_low", "events_high"}}
	h.await("Debezium's snapshot", "debezium", 0)

	load := e.Load(2, 0, func(random *rand.Rand) string {
		return fmt.Sprintf("SELECT pg_sleep(0.005); UPDATE counters SET version = version + 1 WHERE id = %d; UPDATE events SET version = version + 1 WHERE id = %d",
			random.IntN(20), random.IntN(20))
	})
	e.AwaitSQL("SELECT confirmed_flush_lsn > $2::pg_lsn FROM pg_replication_slots WHERE slot_name = $1", e.Name,
		harness.Query[string](e, "SELECT pg_current_wal_lsn()::text"))
	h.await("Debezium's stream", "debezium", 50)

	body, err := json.Marshal(properties)
	e.Must(err)
	imported := e.Run(0, "import", e.WriteFile("connector.json", string(body))).Stdout()
	e.Config.File = imported
	e.Environ = []string{"DATABASE_PASSWORD=" + e.DB.Password, "KAFKA_BROKERS=" + e.Config.Brokers[0]}
	worker.Kill() // the worst stop: it has written more than it has confirmed
	load.Await(50)
	p := e.Start()
	h.await("pgsource's stream", "pgsource", 100)

	p.Stop()
	load.Await(50)
	e.Must(worker.Start())
	maps.Copy(properties, map[string]string{"name": e.Name + "_back", "snapshot.mode": "no_data"})
	e.Must(worker.Add(e.Name+"_back", properties))
	load.Await(50)
	load.Stop()
	e.Eventually(h.check)
}

// handover watches topics that Debezium and pgsource write in turn.
type handover struct {
	env    *harness.Env
	tables []string
}

type handoverRecord struct {
	*kgo.Record
	writer, op  string
	id, version int
}

func (h handover) read(table string) (all []handoverRecord) {
	for _, r := range h.env.Read(h.env.Topic(table)) {
		var value struct {
			Payload struct {
				Op    string
				After struct{ ID, Version int }
			}
		}
		h.env.Must(json.Unmarshal(r.Value, &value))
		writer := "debezium"
		if r.Attrs.IsTransactional() {
			writer = "pgsource"
		}
		all = append(all, handoverRecord{r, writer, value.Payload.Op, value.Payload.After.ID, value.Payload.After.Version})
	}
	return all
}

// await waits until every table has more than n records from a writer.
func (h handover) await(what, writer string, n int) {
	for _, table := range h.tables {
		h.env.Await(what, func() bool {
			return len(slices.DeleteFunc(h.read(table), func(r handoverRecord) bool { return r.writer != writer })) > n
		})
	}
}

// check expects each row to have one key and one partition, and every version up to
// its present one. A version may go back only where the writer changes.
func (h handover) check() error {
	for _, table := range h.tables {
		last, repeats := map[int]handoverRecord{}, 0
		for _, r := range h.read(table) {
			before, seen := last[r.id]
			switch last[r.id] = r; {
			case !seen && r.op == "r":
			case !seen || r.op != "u":
				h.env.T.Fatalf("%s %d: %s wrote an unexpected %q", table, r.id, r.writer, r.op)
			case string(r.Key) != string(before.Key) || r.Partition != before.Partition:
				h.env.T.Fatalf("%s %d: the key or its partition changed:\n%s\n%s", table, r.id, before.Key, r.Key)
			case r.version > before.version+1 || r.version <= before.version && r.writer == before.writer:
				h.env.T.Fatalf("%s %d: version %d from %s follows %d from %s", table, r.id, r.version, r.writer, before.version, before.writer)
			default:
				repeats += before.version + 1 - r.version
			}
		}
		for id, version := range harness.Query[map[int]int](h.env, "SELECT jsonb_object_agg(id, version) FROM "+table) {
			if last[id].version != version {
				return fmt.Errorf("%s %d is at version %d, and its topic at %d", table, id, version, last[id].version)
			}
		}
		h.env.T.Logf("%s: nothing lost, %d changes repeated", table, repeats)
	}
	return nil
}

// TestTakeover has the case where the partitions are selected.
func TestDebeziumProfileWithOnlyTheRootSelected(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(takeoverSchema + "; CREATE PUBLICATION theirs FOR TABLE events")
	e.Config.Tables, e.Config.Postgres = []string{"public.events"}, `publication = "theirs"`
	e.Config.Connector = `records { profile = "debezium" }`
	e.DrainHalts("publication_invalid", "under its partitions' names")

	e.Config.Connector += "\n" + `table "public.events" {}`
	e.Drain()
	e.Exec("UPDATE events SET version = 1 WHERE id = 0")
	e.Drain()
	if got := len(e.Read(e.Topic("events"))); got != 21 {
		t.Errorf("the root's topic has %d records, want 20 rows and an update", got)
	}
}
