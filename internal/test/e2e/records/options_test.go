package records

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func published(e *harness.Env) string {
	e.T.Helper()
	return harness.Query[string](e, `SELECT coalesce(string_agg(tablename, ' ' ORDER BY tablename), '') FROM pg_publication_tables`)
}

func TestTablesComeAndGo(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	e.Config.Connector = `exclude_tables = ["*.tmp_*"]`
	p := e.Start()
	e.AwaitBackfill("items", "done")

	e.Exec(`CREATE TABLE tmp_1 (id int PRIMARY KEY);
		CREATE TABLE unsafe (id int); INSERT INTO unsafe VALUES (1);
		CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)`)
	e.AwaitBackfill("later", "done")
	for id := 2; id <= 3; id++ { // before and after a restart
		s := e.AwaitStatus("the problem", func(s harness.ConnectorStatus) bool {
			return s.Table("unsafe").Problem.Reason == "replica_identity_missing"
		})
		harness.Says(t, s.Table("unsafe").Problem.Remedy, "REPLICA IDENTITY FULL")
		e.Exec(fmt.Sprintf(`UPDATE unsafe SET id = id + 1; INSERT INTO later VALUES (%d)`, id))
		e.AwaitConverged("later")
		if got := published(e); got != "items later" {
			t.Fatalf("published: %s", got)
		}
		p.Stop()
		p = e.Start()
	}

	e.Exec(`ALTER TABLE unsafe REPLICA IDENTITY FULL; DROP TABLE later`)
	e.AwaitBackfill("unsafe", "done")
	e.AwaitBackfill("later", "")
	e.Converged("unsafe")
	p.Stop()

	e.Config.Connector = `exclude_tables = ["*.tmp_*", "public.items"]`
	e.Exec(`INSERT INTO items VALUES (2)`)
	e.Drain()
	if got := published(e); got != "unsafe" {
		t.Fatalf("published: %s", got)
	}
	e.ExpectOps("items", "r")
}

func TestAnUnsafeTableHaltsAFirstRunOrIfNamed(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem + `; CREATE TABLE unsafe (id int); INSERT INTO unsafe VALUES (1)`)
	e.DrainHalts("replica_identity_missing")
	e.Config.Tables = []string{"public.items"}
	e.Drain()
	e.Config.Tables = []string{"public.*"}
	e.DrainLeavesOut("public.unsafe")
	e.Config.Tables = []string{"public.*", "public.unsafe"}
	e.DrainHalts("replica_identity_missing")
	e.Exec(`UPDATE unsafe SET id = 2`)
}

func TestExcludedColumnsAreInNoRecord(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE users (id int PRIMARY KEY, hidden text, name text);
		ALTER TABLE users ALTER hidden SET STORAGE EXTERNAL;
		CREATE TABLE visits (hidden text, id int); ALTER TABLE visits REPLICA IDENTITY FULL;
		INSERT INTO users SELECT n, repeat('canary', 2000), 'a' FROM generate_series(1, 3) n;
		INSERT INTO visits VALUES ('canary', 1), ('canary', 2)`)
	e.Config.Connector = `table "public.users" { exclude_columns = ["hidden"] }
		table "public.visits" { exclude_columns = ["hidden"] }`
	e.Drain()
	e.Exec(`UPDATE users SET name = 'b' WHERE id = 1; UPDATE users SET id = 4 WHERE id = 2; INSERT INTO users VALUES (5, 'canary');
		ALTER TABLE users REPLICA IDENTITY FULL; DELETE FROM users WHERE id = 3;
		UPDATE visits SET id = 3 WHERE id = 1; DELETE FROM visits WHERE id = 2`)
	e.Drain()
	e.Must(e.Compare("users", "SELECT id, name FROM users"))
	e.Must(e.Compare("visits", "SELECT id FROM visits"))
	for _, r := range append(e.Read(e.Topic("users")), e.Read(e.Topic("visits"))...) {
		if text := fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers); strings.Contains(text, "hidden") || strings.Contains(text, "canary") {
			t.Errorf("the column shows in %.300s", text)
		}
	}

	e.Config.Tables = []string{"public.users"}
	for _, column := range []string{"id", "hiden"} {
		e.Config.Connector = fmt.Sprintf(`table "public.users" { exclude_columns = [%q] }`, column)
		harness.IsRefused(t, e, "table_unsupported", column)
	}
}

func TestTopicOptions(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem + `; CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1)`)
	const hcl = `topics {
			prefix = "%s-p"
			partitions = 3
			replication_factor = %d
			config = { "min.compaction.lag.ms" = 1234 }
		}
		table "public.fresh" {
			topic = "%[1]s-own"
			backfill = false
		}`
	e.Config.Connector = fmt.Sprintf(hcl, e.Name, 9)
	harness.IsRefused(t, e, "topic_invalid", "replication_factor")
	e.Config.Connector = fmt.Sprintf(hcl, e.Name, 1)
	e.Drain()
	e.Exec(`INSERT INTO fresh VALUES (2)`)
	e.Drain()

	admin := kadm.NewClient(e.Client())
	for topic, key := range map[string]string{e.Name + "-p.public.items": `{"id":1}`, e.Name + "-own": `{"id":2}`} {
		if records := e.Read(topic); len(records) != 1 || string(records[0].Key) != key {
			t.Errorf("%s has %d records, want one with key %s", topic, len(records), key)
		}
		details, err := admin.ListTopics(t.Context(), topic)
		e.Must(err)
		configs, err := admin.DescribeTopicConfigs(t.Context(), topic)
		e.Must(err)
		shape := fmt.Sprintln("partitions", len(details[topic].Partitions))
		for _, c := range configs[0].Configs {
			shape += fmt.Sprintln(c.Key, c.MaybeValue())
		}
		harness.Says(t, shape, "partitions 3\n", "min.compaction.lag.ms 1234\n", "cleanup.policy compact\n")
	}
}

func TestCompression(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, note text)`)
	e.Drain()
	codecs := []string{"none", "gzip", "snappy", "lz4", "zstd"} // in the order of Kafka's numbers
	for i, codec := range codecs {
		e.Config.Kafka = fmt.Sprintf("compression = %q", codec)
		e.Exec(`INSERT INTO items VALUES ($1::int, repeat('a', 1000))`, i)
		e.Drain()
	}
	e.Converged("items")
	for i, r := range e.Read(e.Topic("items")) {
		if int(r.Attrs.CompressionType()) != i {
			t.Errorf("%s came as codec %d", codecs[i], r.Attrs.CompressionType())
		}
	}
}

func TestNumericAsString(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE prices (id int PRIMARY KEY, price numeric); INSERT INTO prices VALUES (1, 12345678901234567890.10)`)
	e.Config.Connector = `records { numeric = "string" }`
	e.Drain()
	e.Exec(`INSERT INTO prices VALUES (2, 0.10)`)
	e.Drain()
	e.Must(e.Compare("prices", "SELECT id, price::text FROM prices"))
}

func TestAnExcludedColumnIsDroppedOrRenamed(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE users (id int PRIMARY KEY, a text DEFAULT 'canary', b text DEFAULT 'canary')`)
	e.Config.Tables, e.Config.Connector = []string{"public.users"}, `table "public.users" { exclude_columns = ["a", "b"] }`
	e.Drain()
	e.Exec(`ALTER TABLE users DROP a; INSERT INTO users VALUES (1)`)
	e.Drain()
	e.Exec(`ALTER TABLE users RENAME b TO c; INSERT INTO users VALUES (2)`)
	e.Exec(`INSERT INTO users VALUES (3)`) // so that the stream shows the new name before any look does
	harness.IsRefused(t, e, "table_unsupported", "renamed")
	e.Must(e.Compare("users", "SELECT 1 AS id"))
	e.Config.Connector, e.Rebackfills = `table "public.users" { exclude_columns = ["c"] }`, 2
	e.Drain()
	e.Must(e.Compare("users", "SELECT id FROM users"))
}

func TestARefusedTopicStopsOnlyItsTable(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	p := e.Start()
	e.AwaitBackfill("items", "done")
	collision := strings.ReplaceAll(e.Topic("later"), ".", "_")
	e.CreateTopic(collision, "compact")
	e.Exec(`CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)`)
	for id := 2; id <= 3; id++ { // before and after a restart
		e.AwaitStatus("the problem", func(s harness.ConnectorStatus) bool { return s.Table("later").Problem.Reason == "topic_invalid" })
		e.Exec(fmt.Sprintf(`INSERT INTO later VALUES (%d); INSERT INTO items VALUES (%[1]d)`, id))
		e.AwaitConverged("items")
		p.Stop()
		p = e.Start()
	}
	e.DeleteTopics(collision)
	e.AwaitBackfill("later", "done")
	e.Converged("later")
}
