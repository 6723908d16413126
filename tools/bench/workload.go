package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/pgsource/pgsource/internal/run/wait"
)

// shape is a table's columns, and the values of its row number n.
type shape struct{ columns, values string }

const (
	commonColumns = `quantity int, ref uuid, customer text, note text, total numeric(12,2), paid bool, details jsonb, created timestamptz`
	commonValues  = `n % 1000, md5(n::text)::uuid, 'customer ' || n % 99991, 'leave it at the door of ' || md5((n + 1)::text),
		n % 100000 / 100.0, n % 2 = 0, jsonb_build_object('size', n % 50, 'colour', 'red'), '2024-01-01'::timestamptz + n * interval '1.001 s'`
)

var (
	narrow = shape{"id bigint PRIMARY KEY, " + commonColumns, "n, " + commonValues}
	// Its rows are not stored in key order: a hundred tenants write in turn.
	composite = shape{
		"tenant text, code text, " + commonColumns + ", PRIMARY KEY (tenant, code)",
		"'tenant-' || n % 100, 'order-' || lpad(n::text, 10, '0'), " + commonValues,
	}
	// wide has 50 more columns and about 1.9 kB, which is just short of being TOASTed.
	wide = shape{narrow.columns + numbered(", extra%d text", 50), narrow.values + numbered(", md5((n * 50 + %d)::text)", 50)}

	ticks = table{"ticks", narrow, 0}
)

func numbered(format string, count int) string {
	var all strings.Builder
	for i := range count {
		fmt.Fprintf(&all, format, i)
	}
	return all.String()
}

type table struct {
	name string
	shape
	rows int
}

func (t table) topic(prefix string) string { return prefix + ".public." + t.name }
func (t table) create() string             { return fmt.Sprintf("CREATE TABLE %s (%s)", t.name, t.columns) }

func (t table) insert(from, to string) string {
	return fmt.Sprintf("INSERT INTO %s SELECT %s FROM generate_series(%s, %s) n", t.name, t.values, from, to)
}

// fill creates the tables that are not there yet.
func (b *bench) fill(ctx context.Context, tables ...table) error {
	for _, t := range tables {
		if b.filled[t.name] {
			continue
		}
		b.filled[t.name] = true
		if err := b.exec(ctx, t.create(), t.insert("1", fmt.Sprint(t.rows)), "VACUUM (FREEZE, ANALYZE) "+t.name); err != nil {
			return err
		}
	}
	return b.settle(ctx)
}

// settle writes out what loading has left in memory, so that it is not done during a run.
func (b *bench) settle(ctx context.Context) error {
	defer syscall.Sync()
	return b.exec(ctx, "CHECKPOINT")
}

// backlog is inserts that wait in a slot. Slot and publication have the table's name.
type backlog struct {
	table
	end string
}

// writeBacklog drops earlier backlogs' slots. The end of the WAL is then that of this one.
func (b *bench) writeBacklog(ctx context.Context, t table, perTransaction int) (backlog, error) {
	behind := backlog{table: t}
	err := b.exec(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots", t.create(),
		fmt.Sprintf("CREATE PUBLICATION %[1]s FOR TABLE %[1]s", t.name),
		fmt.Sprintf("SELECT pg_create_logical_replication_slot('%s', 'pgoutput')", t.name),
		fmt.Sprintf("DO $$ BEGIN FOR i IN 1..%d BY %d LOOP %s; COMMIT; END LOOP; END $$",
			t.rows, perTransaction, t.insert("i", fmt.Sprintf("least(i + %d, %d)", perTransaction-1, t.rows))))
	if err != nil {
		return behind, err
	}
	err = b.conn.QueryRow(ctx, "SELECT pg_current_wal_lsn()::text").Scan(&behind.end)
	return behind, errors.Join(err, b.settle(ctx))
}

// inBacklog is inRun with a copy of the backlog's slot.
func (b *bench) inBacklog(ctx context.Context, behind backlog, work func(name string) (sample, error)) (sample, error) {
	return b.inRun(ctx, []table{behind.table}, func(name string) (sample, error) {
		if err := b.exec(ctx, fmt.Sprintf("SELECT pg_copy_logical_replication_slot('%s', '%s')", behind.name, name)); err != nil {
			return sample{}, err
		}
		return work(name)
	})
}

// write commits sql at a steady rate, with a random number below keys, until stop is
// called. That returns the rate that was kept.
func (b *bench) write(ctx context.Context, perSecond, keys int, sql string) (stop func() (float64, error)) {
	const writers = 4
	running, cancel := context.WithCancel(ctx)
	start, interval := time.Now(), time.Second/time.Duration(perSecond)
	var group errgroup.Group
	var due, done atomic.Int64
	for range writers {
		group.Go(func() error {
			conn, err := pgx.Connect(ctx, b.url(b.direct))
			if err != nil {
				return err
			}
			defer conn.Close(ctx)
			for wait.Sleep(running, time.Until(start.Add(time.Duration(due.Add(1))*interval))) {
				if _, err := conn.Exec(ctx, sql, 1+rand.IntN(keys)); err != nil {
					return err
				}
				done.Add(1)
			}
			return nil
		})
	}
	return func() (float64, error) {
		cancel()
		return float64(done.Load()) / time.Since(start).Seconds(), group.Wait()
	}
}
