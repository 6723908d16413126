package debezium

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// everydayTables each meet one of the changes that a plain consumer has to follow.
var everydayTables = []string{"emptied", "defaulted", "rewritten", "parted", "swapped", "renamed", "documents"}

// everyday is a database that goes through those changes, and connectors that have no
// setting but their tables and the form of their records.
type everyday struct {
	*harness.Env
	process *harness.Process
}

// startEveryday takes the attributes of each connector's records block, by a name for them.
func startEveryday(e *harness.Env, forms map[string]string) *everyday {
	w := &everyday{Env: e}
	for _, table := range everydayTables {
		create := `CREATE TABLE @ (id int PRIMARY KEY, n int, body text)`
		if table == "parted" {
			create += ` PARTITION BY RANGE (id);
				CREATE TABLE @_new PARTITION OF @ FOR VALUES FROM (0) TO (30); CREATE TABLE @_old PARTITION OF @ DEFAULT`
		}
		e.Exec(harness.OnTable(table, create+`; INSERT INTO @ SELECT i, i, 'row ' || i FROM generate_series(1, 40) i`))
	}
	e.Exec(`ALTER TABLE documents ALTER body SET STORAGE EXTERNAL; UPDATE documents SET body = repeat(md5(body), 100)`)

	brokers := strings.Join(e.Config.Brokers, `", "`)
	e.Config.File = fmt.Sprintf("kafka {\nbrokers = [\"%s\"]\noffsets_topic = %q\n}\n", brokers, e.OffsetsTopic())
	for form, records := range forms {
		e.Config.File += fmt.Sprintf(`connector %q {
			postgres { url = %q }
			tables = ["public.*"]
			records {
				%s
			}
		}
		`, w.connector(form), e.Config.URL, records)
	}
	w.process = e.Start()
	e.Await("every backfill", func() bool { return strings.Count(w.process.Log(), "backfill complete") >= len(forms) })
	return w
}

func (w *everyday) connector(form string) string { return w.Name + "_" + form }

func (w *everyday) topic(form, table string) string { return w.connector(form) + ".public." + table }

func (w *everyday) topics(form string) (topics []string) {
	for _, table := range everydayTables {
		topics = append(topics, w.topic(form, table))
	}
	return topics
}

// migrate makes the changes under writes: some while pgsource runs, some just before it is
// killed, and some while it is down.
func (w *everyday) migrate(topics []string) {
	load := w.Load(1, 20*time.Millisecond, everydayWrite)
	w.Exec(`UPDATE documents SET n = -n`)
	w.Exec(`TRUNCATE emptied; INSERT INTO emptied VALUES (20, 0, 'again'), (50, 0, 'new')`)
	w.Exec(`ALTER TABLE defaulted ADD extra int NOT NULL DEFAULT 7`)
	load.Await(20)
	for _, topic := range topics {
		w.SetPartitions(topic, 5)
	}
	w.Exec(`ALTER TABLE rewritten ALTER n TYPE int USING n * 100`)
	w.Exec(`DROP TABLE parted_old`)
	w.AwaitConfirmed()
	w.process.Kill()

	w.Exec(`CREATE TABLE staging (LIKE swapped INCLUDING ALL);
		INSERT INTO staging SELECT i, 0, 'staged' FROM generate_series(31, 50) i;
		ALTER TABLE swapped RENAME TO retired; ALTER TABLE staging RENAME TO swapped; DROP TABLE retired`)
	w.Exec(`ALTER TABLE renamed RENAME body TO title`)
	w.Exec(`UPDATE documents SET id = id + 100 WHERE id > 35; UPDATE documents SET n = 0 WHERE id > 25`)
	w.process = w.Start()
	w.process.AwaitLog("streaming")
	load.Await(10)
	w.process.Kill()

	w.process = w.Start()
	load.Await(20)
	load.Stop()
	w.Exec(harness.OnTables(`DELETE FROM @ WHERE id BETWEEN 11 AND 14;`, everydayTables...))
}

// everydayWrite keeps to the first rows, so that it cannot do the work of a repair.
func everydayWrite(random *rand.Rand) string {
	table := []string{"emptied", "defaulted", "rewritten", "parted", "renamed", "documents"}[random.IntN(6)]
	return fmt.Sprintf([]string{
		`UPDATE %s SET n = n + 1 WHERE id = %d`,
		`INSERT INTO %s (id, n) VALUES (%d, 0) ON CONFLICT DO NOTHING`,
		`DELETE FROM %s WHERE id = %d`,
	}[random.IntN(3)], table, 1+random.IntN(10))
}
