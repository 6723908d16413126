package repair

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

// changeAndLock commits sql, and locks the tables before the connector has seen that.
func changeAndLock(e *harness.Env, p *harness.Process, sql string, tables ...string) *pgx.Conn {
	e.T.Helper()
	conn := e.Connect()
	for { // it may be frozen in the middle of a read, which keeps the lock from being taken
		p.Freeze()
		if !harness.Query[bool](e, `SELECT count(*) > 0 FROM pg_locks JOIN pg_class ON oid = relation WHERE relname = ANY($1)`, tables) {
			break
		}
		p.Thaw()
	}
	defer p.Thaw()
	e.Exec(sql)
	e.ExecOn(conn, "BEGIN; LOCK "+strings.Join(tables, ", "))
	return conn
}

// countUnfilled counts the records that have the placeholder, each of which must have the header.
func countUnfilled(e *harness.Env, table string) (n int) {
	e.T.Helper()
	e.Scan(e.Topic(table), func(r *kgo.Record) {
		marked := slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool {
			return h.Key == "pgsource.toast.missing" && strings.Contains(string(h.Value), "body")
		})
		if marked != strings.Contains(string(r.Value), `"body":"__debezium_unavailable_value"`) {
			e.T.Fatalf("the headers %v do not fit %.200s", r.Headers, r.Value)
		}
		if marked {
			n++
		}
	})
	return n
}

func TestLockedTableGoesOutUnfilledAndIsReadAgain(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Config.Connector, e.Rebackfills = harness.IsolateErrors, 2
	const many = 400 // their keys have 100 kB
	e.Exec(harness.OnTable("steady", harness.ThreeRows) + harness.OnTables(harness.ToastedRows, "few", "moved", "changed") + fmt.Sprintf(`
		CREATE TABLE many (id text PRIMARY KEY, n int, body text); ALTER TABLE many ALTER id SET STORAGE PLAIN, ALTER body SET STORAGE EXTERNAL;
		INSERT INTO many SELECT lpad(i::text, 250, '0'), i, repeat(md5(i::text), 80) FROM generate_series(0, %d) i`, many))
	p := e.Start()
	p.AwaitLog("backfill complete")

	for i, kill := range []bool{false, true} {
		round := i + 1
		lock := changeAndLock(e, p, `UPDATE few SET n = n + 1 WHERE id = 2; UPDATE many SET n = n + 1 WHERE n > 0;
			UPDATE moved SET id = id + 10 WHERE n = 2; UPDATE changed SET n = n + 1 WHERE id = 3; UPDATE changed SET n = 0 WHERE id = (SELECT min(id) FROM changed)`,
			"few", "many", "moved", "changed")
		awaitSteadyChange(e)
		for table, rows := range map[string]int{"few": 1, "many": many, "moved": 1, "changed": 2} {
			if got := countUnfilled(e, table); got != round*rows {
				t.Fatalf("round %d: %d records of %s have the placeholder, want %d", round, got, table, round*rows)
			}
		}
		if kill {
			p.Kill()
			p = e.Start()
			awaitSteadyChange(e) // the lock does not hold up a start either
		}
		e.ExecOn(lock, `DELETE FROM changed WHERE n = 0; UPDATE changed SET body = body || 'x' WHERE id = 3; COMMIT`)
		e.AwaitConverged("few", "many", "moved", "changed", "steady")
		awaitNothingFlagged(e)

		for table, want := range map[string]int{"few": 3 + round, "many": many + 1 + round*many} {
			if got := e.BackfillRowsIn(table); got != want {
				t.Errorf("round %d: %s has %d backfill rows, want %d: only the rows with a placeholder are sent again", round, table, got, want)
			}
		}
	}
	p.Stop()
}

// Even with toast = "placeholder" a new key needs its value, which no earlier record of that key has.
func TestLockedTableWithPlaceholdersGetsItsNewKeysFilled(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Config.Connector, e.Rebackfills = harness.IsolateErrors+`records { toast = "placeholder" }`, 1
	e.Exec(harness.OnTable("steady", harness.ThreeRows) + harness.OnTable("moved", harness.ToastedRows))
	p := e.Start()
	p.AwaitLog("backfill complete")
	lock := changeAndLock(e, p, `UPDATE moved SET id = 20 WHERE id = 2`, "moved")
	awaitSteadyChange(e)
	if n := countUnfilled(e, "moved"); n != 1 {
		t.Errorf("%d records have the placeholder, want 1", n)
	}
	e.ExecOn(lock, `COMMIT`)
	e.AwaitConverged("moved")
}

func TestLockedTableLetsOtherBackfillsGoFirst(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name        string
		rebackfills int
		// lock locks a_locked while it has a backfill to do, before that of b_waiting.
		lock func(*harness.Env, *harness.Process) *pgx.Conn
	}{
		{"a requested backfill", 1, func(e *harness.Env, _ *harness.Process) *pgx.Conn {
			e.Exec(harness.OnTables(harness.ThreeRows, "a_locked", "b_waiting"))
			e.AwaitBackfill("a_locked", "done")
			e.AwaitBackfill("b_waiting", "done")
			lock := e.OpenTransaction(`LOCK a_locked`)
			e.Run(0, "backfill", "public.a_locked", "public.b_waiting")
			e.AwaitRecords("b_waiting", 6)
			return lock
		}},
		{"a new table", 0, func(e *harness.Env, p *harness.Process) *pgx.Conn {
			return changeAndLock(e, p, harness.OnTables(harness.ThreeRows, "a_locked", "b_waiting"), "a_locked")
		}},
		{"a backfill that has begun", 0, func(e *harness.Env, _ *harness.Process) *pgx.Conn {
			e.Exec(harness.OnTables(harness.ThreeRows, "a_locked", "b_waiting") + `INSERT INTO a_locked SELECT generate_series(4, 3000)`)
			e.AwaitCopying("a_locked")
			return e.OpenTransaction(`LOCK a_locked`)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			e := harness.NewPrivate(t)
			e.Config.Connector, e.Rebackfills = harness.IsolateErrors+harness.Paced(10, 100), c.rebackfills
			e.Exec(harness.OnTable("steady", harness.ThreeRows))
			p := e.Start()
			p.AwaitLog("backfill complete")
			lock := c.lock(e, p)
			e.AwaitConverged("b_waiting")
			awaitSteadyChange(e)
			e.ExecOn(lock, `DELETE FROM a_locked WHERE id <> 2; COMMIT`)
			awaitNothingFlagged(e)
			e.AwaitConverged("a_locked", "steady")
		})
	}
}

// watchDelays consumes the topic of the table beats. Its result stops that once n rows have
// arrived, and returns how long after its INSERT each did, in ascending order.
func watchDelays(e *harness.Env) (collect func(n int64) []time.Duration) {
	client := e.Client(kgo.ConsumeTopics(e.Topic("beats")), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	ctx, cancel := context.WithCancel(e.T.Context())
	type arrival struct {
		record *kgo.Record
		at     time.Time
	}
	arrivals := make(chan arrival, 1<<16)
	go func() {
		for ctx.Err() == nil {
			client.PollFetches(ctx).EachRecord(func(r *kgo.Record) { arrivals <- arrival{r, time.Now()} })
		}
	}()
	return func(n int64) (delays []time.Duration) {
		defer cancel()
		e.Await("every row of beats", func() bool { return int64(len(arrivals)) >= n })
		for range n {
			a := <-arrivals
			record, err := replay.Decode(a.record)
			e.Must(err)
			var row struct{ At time.Time }
			e.Must(json.Unmarshal(record.After, &row))
			delays = append(delays, a.at.Sub(row.At))
		}
		slices.Sort(delays)
		return delays
	}
}

// As a rule this asserts the order alone. With -long the lock lasts a minute, and the delay is bounded.
func TestThirdTableFlowsBesideAPoisonedAndALockedOne(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Config.Connector, e.Rebackfills = harness.IsolateErrors+harness.SmallTopics, 1
	e.Exec(harness.OnTables(harness.ThreeRows, "steady", "poisoned") + harness.OnTable("locked", harness.ToastedRows) +
		`CREATE TABLE beats (id serial PRIMARY KEY, at timestamptz DEFAULT clock_timestamp())`)
	p := e.Start()
	p.AwaitLog("backfill complete")
	sameStream, delays := watchStream(e), watchDelays(e)
	const poison = `UPDATE poisoned SET n = n + 1, body = repeat('x', 2000000) WHERE id = 1;`
	beats := e.Load(1, 20*time.Millisecond, func(*rand.Rand) string { return `INSERT INTO beats DEFAULT VALUES` })
	beats.Await(5)

	lock := changeAndLock(e, p, poison+`UPDATE locked SET n = 0`, "locked")
	poisoning := e.Load(1, time.Second, func(*rand.Rand) string { return poison })
	awaitSteadyChange(e)
	poisoning.Await(harness.Sized[int64](1, 60))
	awaitSteadyChange(e)
	poisoning.Stop()
	if n := countUnfilled(e, "locked"); n != 3 {
		t.Errorf("%d records of the locked table have the placeholder, want 3", n)
	}
	e.ExecOn(lock, `COMMIT`)
	e.AwaitConverged("locked")
	beats.Stop()
	e.AwaitConverged("beats", "steady")
	sameStream()
	if got, want := len(e.Read(e.Name+".errors")), int(poisoning.Commits())+1; got != want {
		t.Errorf("%d notices, want %d", got, want)
	}

	all := delays(beats.Commits())
	greatest := all[len(all)-1]
	t.Logf("%d changes: median delay %v, greatest %v", len(all), all[len(all)/2].Round(time.Millisecond), greatest.Round(time.Millisecond))
	if *harness.Long && greatest > 5*time.Second {
		t.Errorf("a change was %v late, want at most 5s", greatest)
	}
}
