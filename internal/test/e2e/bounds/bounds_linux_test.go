package bounds

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

const maxResidentMB = 200

func expectBoundedMemory(e *harness.Env, p *harness.Process) {
	e.T.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	e.Must(err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kB int
	_, err = fmt.Sscan(peak, &kB)
	e.Must(err)
	mb := kB * 1024 / 1e6
	e.T.Logf("peak resident memory: %d MB", mb)
	if mb > maxResidentMB {
		e.T.Errorf("that is above %d MB", maxResidentMB)
	}
}

// awaitCount waits for exactly n committed records, however slowly they come.
func awaitCount(e *harness.Env, table string, n int) {
	e.T.Helper()
	for tenth := 1; tenth <= 10; tenth++ {
		e.AwaitWritten(table, int64(n*tenth/10))
	}
	e.Eventually(func() error {
		count := 0
		e.Scan(e.Topic(table), func(*kgo.Record) { count++ })
		if count != n {
			return fmt.Errorf("%d records of %s, want %d", count, table, n)
		}
		return nil
	})
}

// noise returns SQL for text that compression cannot shrink much.
func noise(bytes int) string {
	return fmt.Sprintf(`(SELECT left(string_agg(encode(sha512(n::text::bytea), 'base64'), ''), %d) FROM generate_series(0, %[1]d / 88) n)`, bytes)
}

// The short sizes of the next three tests are still beyond the bound if held in memory.

func TestBoundMemoryOnHugeTransaction(t *testing.T) {
	t.Parallel()
	rows := harness.Sized(600_000, 5_000_000)
	e := harness.NewPrivate(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, name text)`)
	e.Drain()
	p := e.Start()
	e.Exec(`INSERT INTO items SELECT n, md5(n::text) FROM generate_series(1, $1::int) n`, rows)
	awaitCount(e, "items", rows)
	expectBoundedMemory(e, p)
}

func TestBoundMemoryOnWideRows(t *testing.T) {
	harness.OnlyIn(t, "bounds")
	t.Parallel()
	rows := 1000
	e := harness.NewPrivate(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, n int, body text); ALTER TABLE items ALTER body SET STORAGE EXTERNAL`)
	e.Exec(`INSERT INTO items SELECT id, 0, `+noise(600_000)+` FROM generate_series(1, $1::int) id`, rows)
	// At full size the topic fills a segment, and compaction would change the count.
	e.Config.Connector = `topics { config = { "min.compaction.lag.ms" = "86400000" } }`
	p := e.Start()
	awaitCount(e, "items", rows)

	// The first sends the values, and the second leaves them to be filled in.
	e.Exec(`UPDATE items SET body = body || '.'`)
	e.Exec(`UPDATE items SET n = 1`)
	awaitCount(e, "items", 3*rows)
	expectBoundedMemory(e, p)
}

func TestBoundMemoryWithKafkaFrozen(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	rows := harness.Sized(25_000, 100_000)
	e := harness.NewPrivate(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY, body text); ALTER TABLE items ALTER body SET STORAGE PLAIN;
		CREATE TABLE news (LIKE items INCLUDING ALL)`)
	e.Exec(`INSERT INTO items SELECT id, `+noise(8000)+` FROM generate_series(1, $1::int) id`, rows)
	e.Config.Connector = `table "public.news" { backfill = false }`
	kafka := e.ProxyKafka()
	p := e.Start()
	e.AwaitWritten("items", 1)

	// Both the backfill and the stream now have more to send than fits.
	kafka.Stall()
	for first := 1; first <= rows; first += 1000 {
		e.Exec(`INSERT INTO news SELECT * FROM items WHERE id BETWEEN $1 AND $1 + 999`, first)
	}
	time.Sleep(harness.Sized(3*time.Second, time.Minute)) // the length of the outage
	kafka.Resume()
	awaitCount(e, "items", rows)
	awaitCount(e, "news", rows)
	expectBoundedMemory(e, p)
}

func TestBoundNoLeakOverReconnects(t *testing.T) {
	t.Parallel()
	reconnects := harness.Sized(10, 100)
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id serial PRIMARY KEY); INSERT INTO items SELECT generate_series(-100000, -1)`)
	e.Config.Connector = "backfill {\nchunk_rows = 10\nmax_rows_per_second = 100\n}"
	postgres := e.ProxyPostgres()

	// held returns what a process holds, in mid-backfill, after n reconnects.
	held := func(n int) (goroutines, files int) {
		p := e.Start()
		for i := range n + 1 {
			if i > 0 {
				postgres.Cut()
			}
			before := harness.Query[string](e, `INSERT INTO items DEFAULT VALUES RETURNING pg_current_wal_insert_lsn()::text`)
			e.AwaitSQL(`SELECT confirmed_flush_lsn > $1::pg_lsn FROM pg_replication_slots WHERE slot_name = $2`, before, e.Slot())
		}
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID()))
		e.Must(err)
		p.Signal(syscall.SIGQUIT) // Go prints every goroutine
		p.Wait()
		return len(regexp.MustCompile(`(?m)^goroutine \d+ `).FindAllString(p.Log(), -1)), len(open)
	}
	goroutines, files := held(1)
	laterGoroutines, laterFiles := held(reconnects)
	t.Logf("after 1 and %d reconnects: %d and %d goroutines, %d and %d open files", reconnects, goroutines, laterGoroutines, files, laterFiles)
	// A leak of one per reconnect exceeds this.
	const slack = 8
	if goroutines == 0 || laterGoroutines > goroutines+slack || laterFiles > files+slack {
		t.Error("reconnecting leaks")
	}
}

// Cost is counted in SQL statements and in bytes of the offsets topic, which do
// not depend on how busy the machine is. Times are only reported.
func TestBoundCostOfManyTables(t *testing.T) {
	harness.OnlyIn(t, "bounds")
	t.Parallel()
	few := 200
	small, large := measureTables(t, few), measureTables(t, 10*few)
	if large.startStatements > 11*small.startStatements {
		t.Error("startup grows faster than the number of tables")
	}
	if large.chunkStatements > 1.5*small.chunkStatements || large.chunkBytes > 1.5*small.chunkBytes {
		t.Error("the cost of a chunk grows with the number of tables")
	}
}

type tablesCost struct {
	startStatements             int
	chunkStatements, chunkBytes float64
}

// measureTables backfills one table of many chunks among tables of one row.
func measureTables(t *testing.T, tables int) tablesCost {
	const chunks = 100
	on := harness.Servers{Postgres: testenv.NewPostgres(t, "log_statement = all", "max_locks_per_transaction = 256")}
	if *harness.Long {
		on.Kafka = testenv.NewKafka(t, testenv.KafkaOptions{})
	}
	e := harness.NewOn(t, on)
	e.Exec(`DO $$ BEGIN FOR n IN 1..` + strconv.Itoa(tables-1) + ` LOOP
		EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY); INSERT INTO t%1$s VALUES (1)', n);
	END LOOP; END $$`)
	e.Exec(fmt.Sprintf(`CREATE TABLE m (id int PRIMARY KEY); INSERT INTO m SELECT generate_series(1, %d)`, chunks))
	e.Config.Connector = "backfill {\nchunk_rows = 1\nmax_pending_chunks = 1\n}"

	began := time.Now()
	e.Drain()
	firstRun := time.Since(began)

	// The chunks of m lie between the first and the last statement that reads it.
	statements := serverStatements(e)
	var reads []int
	for i, statement := range statements {
		if strings.Contains(statement, `"public"."m"`) && strings.Contains(statement, "ORDER BY") {
			reads = append(reads, i)
		}
	}
	if len(reads) < chunks {
		t.Fatalf("the server logged %d reads of m, want %d", len(reads), chunks)
	}
	records := e.Records("m")
	from, to := records[1].Timestamp, records[chunks-2].Timestamp
	offsetsBytes := 0
	e.Scan(e.OffsetsTopic(), func(r *kgo.Record) {
		if !r.Timestamp.Before(from) && !r.Timestamp.After(to) {
			offsetsBytes += len(r.Key) + len(r.Value)
		}
	})

	began = time.Now()
	e.Drain()
	restart := time.Since(began)
	cost := tablesCost{
		startStatements: len(serverStatements(e)) - len(statements),
		chunkStatements: float64(reads[len(reads)-1]-reads[0]) / chunks,
		chunkBytes:      float64(offsetsBytes) / chunks,
	}
	t.Logf("%d tables: first run %.1fs; restart %.2fs and %d statements; a chunk %.1f ms, %.1f statements and %.0f bytes of offsets",
		tables, firstRun.Seconds(), restart.Seconds(), cost.startStatements, to.Sub(from).Seconds()*1000/chunks, cost.chunkStatements, cost.chunkBytes)
	return cost
}

func serverStatements(e *harness.Env) []string {
	log, err := os.ReadFile(e.Postgres.LogFile)
	e.Must(err)
	return regexp.MustCompile(`LOG:  (?:statement|execute)`).Split(string(log), -1)
}
