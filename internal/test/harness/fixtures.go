package harness

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// EndReadersSQL ends the sessions of an application that read rows, which they do in a
// transaction that is followed by a watermark.
const EndReadersSQL = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE application_name = $1 AND backend_type = 'client backend' AND query ~ '^(BEGIN|LOCK|COMMIT|SELECT lsn)'`

// These are like ThreeRows, for other kinds of table.
const (
	PartitionedRows = `CREATE TABLE @ (id int PRIMARY KEY, n int, body text) PARTITION BY RANGE (id);
		CREATE TABLE @_low PARTITION OF @ FOR VALUES FROM (MINVALUE) TO (3);
		CREATE TABLE @_high PARTITION OF @ FOR VALUES FROM (3) TO (1000) PARTITION BY HASH (id);
		CREATE TABLE @_leaf PARTITION OF @_high FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO @ SELECT i, i, 'text' FROM generate_series(1, 3) i;`
	KeylessRows = `CREATE TABLE @ (id int, n int, body text); ALTER TABLE @ REPLICA IDENTITY FULL; INSERT INTO @ SELECT i, i, 'text' FROM generate_series(1, 3) i;`
	WithEnum    = `CREATE TYPE @_e AS ENUM ('text'); ` + ThreeRows + `ALTER TABLE @ ALTER body TYPE @_e USING body::@_e;`
)

// OnTable puts a table's name in the place of each @.
func OnTable(table, sql string) string { return strings.ReplaceAll(sql, "@", table) }

// ThreeRows makes the usual table of a case.
const ThreeRows = `CREATE TABLE @ (id int PRIMARY KEY, n int, body text); INSERT INTO @ SELECT i, i, 'text' FROM generate_series(1, 3) i;`

// Paced is a backfill block for that many rows in a chunk and in a second.
func Paced(chunk, perSecond int) string {
	return fmt.Sprintf("backfill {\nchunk_rows = %d\nmax_rows_per_second = %d\n}\n", chunk, perSecond)
}

// ExpectFolds is Compare that lets the test go on to its other cases.
func (e *Env) ExpectFolds(table, query string) {
	e.T.Helper()
	if err := e.Compare(table, query); err != nil {
		e.T.Error(err)
	}
}

// OpenTransaction runs sql in a transaction that stays open.
func (e *Env) OpenTransaction(sql string) *pgx.Conn {
	e.T.Helper()
	conn := e.Connect()
	e.ExecOn(conn, "BEGIN; "+sql)
	return conn
}

// ExecOn runs SQL on a connection that the test holds.
func (e *Env) ExecOn(conn *pgx.Conn, sql string) {
	e.T.Helper()
	_, err := conn.Exec(e.T.Context(), sql)
	e.Must(err)
}

// AwaitCopying waits until the backfill of a table has passed its barrier.
func (e *Env) AwaitCopying(table string) {
	e.T.Helper()
	e.Await("a backfill row of "+table, func() bool { return strings.Contains(e.Ops(table), "r") })
}

const (
	// IsolateErrors is a connector's setting.
	IsolateErrors = `on_error = "isolate"` + "\n"
	// SmallTopics is a connector's topics block, with Kafka's default limit of 1 MB for a record.
	SmallTopics = `topics { config = { "max.message.bytes" = 1048588 } }` + "\n"
	// ToastedRows is ThreeRows whose bodies the stream leaves out of an update.
	ToastedRows = `CREATE TABLE @ (id int PRIMARY KEY, n int, body text); ALTER TABLE @ ALTER body SET STORAGE EXTERNAL;
		INSERT INTO @ SELECT i, i, repeat(i::text, 3000) FROM generate_series(1, 3) i;`
	// MissedChanges is what happens to a table while it is set aside.
	MissedChanges = `DELETE FROM @ WHERE id = 1; UPDATE @ SET n = -2 WHERE id = 2; INSERT INTO @ (id, n) VALUES (-1, 0);`
)

// OnTables is OnTable for each of the tables.
func OnTables(sql string, tables ...string) string {
	var all strings.Builder
	for _, table := range tables {
		all.WriteString(OnTable(table, sql))
	}
	return all.String()
}

// BusyKeylessTable has twin rows, is copied at 2,000 rows a second, and is
// written all the while by sql, whose %d is a random value of n.
func BusyKeylessTable(t *testing.T, rows int, sql string) (*Env, *Load) {
	t.Helper()
	e := New(t)
	e.Exec(fmt.Sprintf(`CREATE TABLE events (n int, touched int DEFAULT 0);
		ALTER TABLE events REPLICA IDENTITY FULL;
		CREATE INDEX ON events (n);
		INSERT INTO events SELECT n / 2 FROM generate_series(1, %d) n`, rows))
	e.Config.Connector = `
		backfill {
			chunk_rows          = 100
			max_rows_per_second = 2000
		}
	`
	load := e.Load(1, 5*time.Millisecond, func(random *rand.Rand) string { return fmt.Sprintf(sql, random.IntN(rows/2)) })
	load.Await(1)
	return e, load
}

// TouchEvents is an update for BusyKeylessTable.
const TouchEvents = `UPDATE events SET touched = touched + 1 WHERE n = %d`

// People makes a table with secrets, and MaskPeople is the settings that hide them.
const (
	People = `CREATE TABLE @ (id int PRIMARY KEY, email text NOT NULL DEFAULT 'canary@example.com', phone bigint NOT NULL DEFAULT 5550100,
			name text DEFAULT 'canary', postcode text DEFAULT 'É1 canary', bio text DEFAULT repeat('canary', 2000), secret text DEFAULT 'canary', n int DEFAULT 0);
		ALTER TABLE @ ALTER bio SET STORAGE EXTERNAL;
		INSERT INTO @ (id) VALUES (1), (2), (3); INSERT INTO @ (id, name, postcode, bio) VALUES (4, NULL, NULL, NULL);`
	MaskPeople = `columns = ["id", "email", "phone", "name", "postcode", "bio", "n"]
		mask = { email = "hash", phone = "null", name = "***", postcode = 2, bio = "hash" }`
)

// MaskedPeople is what MaskPeople leaves of a table, computed by PostgreSQL.
func MaskedPeople(table, key string) string {
	return fmt.Sprintf(`SELECT id, encode(hmac(email, '%[2]s', 'sha256'), 'hex') email, NULL phone, CASE WHEN name IS NOT NULL THEN '***' END AS name,
		left(postcode, 2) postcode, encode(hmac(bio, '%[2]s', 'sha256'), 'hex') bio, n FROM %[1]s`, table, key)
}

// BackfillRowsIn counts a topic's backfill rows.
func (e *Env) BackfillRowsIn(table string) int { return strings.Count(e.Ops(table), "r") }

// RepairSchemaChanges is a connector's setting.
const RepairSchemaChanges = `on_schema_change = "repair"` + "\n"

// LogLines counts the lines of a log that have a message and are about a table.
func LogLines(log, message, table string) (n int) {
	for line := range strings.Lines(log) {
		if strings.Contains(line, message) && slices.Contains(strings.Fields(line), "table=public."+table) {
			n++
		}
	}
	return n
}
