package repair

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

// inThreeFormats runs a test for each way to spell a value, on topics of one partition.
func inThreeFormats(t *testing.T, test func(*testing.T, *harness.Env)) {
	registry := srfake.New()
	t.Cleanup(registry.Close)
	for name, records := range map[string]string{
		"default":  "",
		"avro":     fmt.Sprintf("format = \"avro\"\nschema_registry { url = %q }", registry.URL()),
		"debezium": "profile = \"debezium\"\nkey_schemas = true\ntruncate = \"emit\"",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Config.Connector = "topics { partitions = 1 }\nrecords {\n" + records + "\n}"
			test(t, e)
		})
	}
}

func TestVerifyFindsUnchangedRowsEqual(t *testing.T) {
	t.Parallel()
	inThreeFormats(t, func(_ *testing.T, e *harness.Env) {
		e.Exec(`CREATE TYPE point2 AS (x int); CREATE TYPE shape AS (name text, corners point2[]);
			CREATE TABLE items (id int PRIMARY KEY, n int, note varchar(40), s shape);
			INSERT INTO items SELECT n, n, 'note', ROW('a b', ARRAY[ROW(n)::point2])::shape FROM generate_series(1, 3) n;
			CREATE TABLE log (n int, s shape); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log SELECT n, s FROM items`)
		e.Drain()
		e.Exec(`UPDATE items SET note = '__debezium_unavailable_value' WHERE id = 1`)
		e.Drain()
		if !strings.Contains(e.Config.Connector, "debezium") { // there a new field shows in a composite's bytes
			e.Exec(`ALTER TYPE point2 ADD ATTRIBUTE y int; ALTER TYPE shape ADD ATTRIBUTE colour text`)
		}
		e.Exec(`ALTER TABLE items ALTER n TYPE bigint, ALTER note TYPE text; ALTER TABLE log ALTER n TYPE bigint`)
		e.Run(0, "verify")
	})
}

func TestAnEqualRepairClearsNeedsBackfill(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items VALUES (1, 1)`)
	e.Config.Connector = reportSchemaChanges
	e.Drain()
	e.Exec(`ALTER TABLE items ALTER n TYPE int USING n + 1`)
	e.Start()
	e.AwaitStatus("needs backfill", func(s harness.ConnectorStatus) bool {
		return s.Table("items").NeedsBackfill != "" && s.Table("items").Checking == ""
	})
	e.Exec(`UPDATE items SET n = 3`)

	harness.Says(t, e.Run(0, "verify").Stdout(), `still marked "needs backfill"`)
	harness.Says(t, e.Run(0, "verify", "--repair").Stdout(), "no longer marked")
	if why := e.ReadStatus().Table("items").NeedsBackfill; why != "" || e.Ops("items") != "ru" {
		t.Errorf("the table is marked %q, and its records are %s", why, e.Ops("items"))
	}
}

func TestVanishedKeysAreDeletedInEveryFormat(t *testing.T) {
	t.Parallel()
	inThreeFormats(t, func(t *testing.T, e *harness.Env) {
		e.Exec(`CREATE TABLE emptied (id int PRIMARY KEY); INSERT INTO emptied VALUES (1), (2), (3);
			CREATE TABLE rekeyed (id int PRIMARY KEY, region text NOT NULL DEFAULT 'eu'); INSERT INTO rekeyed VALUES (1), (2);
			CREATE TABLE recreated (id int PRIMARY KEY); INSERT INTO recreated VALUES (1), (2)`)
		e.Drain()
		e.Exec(`TRUNCATE emptied; INSERT INTO emptied VALUES (1);
			ALTER TABLE rekeyed DROP CONSTRAINT rekeyed_pkey, ADD PRIMARY KEY (region, id);
			DROP TABLE recreated; CREATE TABLE recreated (name text PRIMARY KEY); INSERT INTO recreated VALUES ('1')`)
		e.Drain()
		e.Run(0, "verify")
		for table, want := range map[string]int{"emptied": 1, "rekeyed": 2, "recreated": 1} {
			if got := len(e.LiveKeys(e.Topic(table))); got != want {
				t.Errorf("%s has %d keys without a tombstone, want %d", table, got, want)
			}
		}
	})
}

func TestVerifyWantsLargeValuesInTheLatestRecord(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = "topics { partitions = 1 }"
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, note text); INSERT INTO items VALUES (1, 'large')`)
	e.Drain()
	unfilled := forged(`{"id":1}`, `{"id":1,"note":"__debezium_unavailable_value"}`, 1)
	unfilled.Headers = []kgo.RecordHeader{{Key: "pgsource.toast.missing", Value: []byte(`["note"]`)}}
	e.Plant("items", unfilled)
	e.Start()
	e.Differs("public.items different 0 1 0")
}

// Between verify's reads of the topic and of the table, one row is deleted and another
// gets a new large value. Compaction removes both changes before verify reads on.
func TestVerifyOutlastsCompaction(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	e := harness.NewOn(t, harness.Servers{Kafka: testenv.NewKafka(t, testenv.KafkaOptions{Properties: []string{"log.cleaner.backoff.ms=100"}})})
	e.Config.Connector = `topics {
		partitions = 1
		config     = { "segment.ms" = "100", "delete.retention.ms" = "100", "min.cleanable.dirty.ratio" = "0" }
	}`
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, n int, note text); ALTER TABLE items ALTER note SET STORAGE EXTERNAL;
		INSERT INTO items VALUES (1, 0, NULL), (2, 0, repeat('old', 3000)), (3, 0, NULL)`)
	e.Drain()
	e.Plant("items", forged(`{"id":9}`, `{"id":9}`, 1))
	e.Start().AwaitLog("streaming")

	writer := e.Connect()
	_, err := writer.Exec(t.Context(), `BEGIN; LOCK items`)
	e.Must(err)
	verify := e.Spawn("verify")
	verify.AwaitLog("comparison was interrupted")
	verify.Freeze()
	_, err = writer.Exec(t.Context(), `DELETE FROM items WHERE id = 1; UPDATE items SET note = repeat('new', 3000) WHERE id = 2;
		UPDATE items SET note = 'short' WHERE id = 2; COMMIT`)
	e.Must(err)
	e.Await("compaction", func() bool {
		e.Exec(`UPDATE items SET n = n + 1 WHERE id = 3`) // a new segment starts only with a write
		return !slices.ContainsFunc(e.Read(e.Topic("items")), func(r *kgo.Record) bool {
			return string(r.Key) == `{"id":1}` || strings.Contains(string(r.Value), "newnew")
		})
	})
	verify.Thaw()
	if report := strings.Join(strings.Fields(verify.Exits(1).Stdout()), " "); !strings.Contains(report, "public.items different 2 0 0 1 ") {
		t.Errorf("want the one real ghost, and nothing else: %s", report)
	}
}
