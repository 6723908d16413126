package harness

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

// Accounts is a table whose every change a trigger also notes in an unpublished
// audit table. Folding shows only each key's last change; the audit shows that
// none before it was lost, repeated or made up.
type Accounts struct {
	env   *Env
	table string
	rows  int
}

// Every hundredth row has a TOASTed note. Each update adds one to version.
const accountsSchema = `
CREATE TABLE %[1]s (id bigint PRIMARY KEY, version int NOT NULL DEFAULT 0, balance numeric NOT NULL DEFAULT 0, note text);
ALTER TABLE %[1]s ALTER note SET STORAGE EXTERNAL;
INSERT INTO %[1]s (id, note) SELECT n, repeat(md5(n::text), CASE n %% 100 WHEN 0 THEN 280 ELSE 1 END) FROM generate_series(1, %[2]d) n;

CREATE SCHEMA IF NOT EXISTS audit;
CREATE TABLE audit.%[1]s (op text, id bigint, version int);
CREATE FUNCTION audit.%[1]s() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
	IF OLD.id = NEW.id THEN
		INSERT INTO audit.%[1]s VALUES ('u', NEW.id, NEW.version);
	ELSE
		INSERT INTO audit.%[1]s SELECT 'd', OLD.id, 0 WHERE OLD.id IS NOT NULL;
		INSERT INTO audit.%[1]s SELECT 'c', NEW.id, NEW.version WHERE NEW.id IS NOT NULL;
	END IF;
	RETURN NULL;
END $$;
CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON %[1]s FOR EACH ROW EXECUTE FUNCTION audit.%[1]s()`

// NewAccounts creates the table. Write to it only once the connector streams.
func NewAccounts(e *Env, table string, rows int) Accounts {
	e.T.Helper()
	e.Exec(fmt.Sprintf(accountsSchema, table, rows))
	return Accounts{e, table, rows}
}

// Transaction returns a few random changes.
func (a Accounts) Transaction(random *rand.Rand) string {
	sql := "BEGIN;"
	if random.IntN(4) == 0 {
		sql += "SET LOCAL synchronous_commit = off;"
	}
	for range 1 + random.IntN(3) {
		sql += a.change(random) + ";"
	}
	if random.IntN(20) == 0 {
		return sql + "ROLLBACK"
	}
	return sql + "COMMIT"
}

func (a Accounts) change(random *rand.Rand) string {
	id := 1 + random.IntN(a.rows)
	if random.IntN(3) == 0 {
		id -= id % 100
	}
	update := "UPDATE " + a.table + " SET version = version + 1, "
	switch random.IntN(10) {
	case 0, 1:
		return fmt.Sprintf("INSERT INTO %s (id, note) VALUES (%d, repeat('n', %d)) ON CONFLICT DO NOTHING",
			a.table, random.IntN(2*a.rows), 1+random.IntN(4000))
	case 2:
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d", a.table, id)
	case 3: // behind the backfill's first key
		return fmt.Sprintf("%s id = -id WHERE id = %d", update, id)
	case 4: // past its last key
		return fmt.Sprintf("%s id = id + 2 * %d WHERE id = %d", update, a.rows, id)
	case 5:
		return fmt.Sprintf("%s note = repeat(md5(random()::text), 280) WHERE id = %d", update, id)
	case 6: // enough rows to meet the chunk being read
		return fmt.Sprintf("%s balance = balance - 1 WHERE id IN (SELECT generate_series(%d, %d, %d))",
			update, id%(a.rows/10+1), a.rows, a.rows/10+1)
	default:
		return fmt.Sprintf("%s balance = balance + 0.01 WHERE id = %d", update, id)
	}
}

// Check expects the topic to fold to the table, to hold exactly the audited
// changes, and to show each row's versions in order without a gap.
func (a Accounts) Check() {
	e := a.env
	e.T.Helper()
	e.Converged(a.table)

	changes := []string{}
	versions := map[string]int{}
	e.ScanTable(a.table, func(r replay.Record) {
		if r.Op == "" {
			return
		}
		var row struct{ ID, Version int }
		e.Must(json.Unmarshal(r.Key, &row))
		e.Must(json.Unmarshal(r.After, &row))
		last, seen := versions[string(r.Key)]
		if seen && (r.Op == "u" && row.Version != last+1 || r.Op == "r" && row.Version != last) {
			e.T.Fatalf("after version %d came %v", last, r)
		}
		versions[string(r.Key)] = row.Version
		if r.Op != "r" {
			changes = append(changes, fmt.Sprintf(`{"op": %q, "id": %d, "version": %d}`, r.Op, row.ID, row.Version))
		}
	})
	if err := replay.Diff(e.T.Context(), e.DB.URL, changes, "TABLE audit."+a.table); err != nil {
		e.T.Fatalf("the changes of %s differ from its audit table:\n%v", a.table, err)
	}
	e.T.Logf("%s: %d changes, each delivered once and in order", a.table, len(changes))
}

// AwaitWritten waits until about n records of a table have reached Kafka,
// committed or not. It is cheap however long the topic.
func (e *Env) AwaitWritten(table string, n int64) {
	e.T.Helper()
	admin := kadm.NewClient(e.Client(kgo.MetadataMinAge(50 * time.Millisecond)))
	e.Await(fmt.Sprintf("%d records of %s", n, table), func() bool {
		ends, _ := admin.ListEndOffsets(e.T.Context(), e.Topic(table))
		var sum int64
		ends.Each(func(end kadm.ListedOffset) { sum += end.Offset })
		return sum >= n
	})
}

// LongTransaction stays open while many later ones commit, which is when a standby's
// snapshot takes it for ended.
func (a Accounts) LongTransaction(random *rand.Rand) string {
	return fmt.Sprintf("BEGIN; UPDATE %s SET version = version + 1 WHERE id %% 97 = %d; SELECT pg_sleep(%.2f); COMMIT",
		a.table, random.IntN(97), 1.5*random.Float64())
}
