package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/internal/run/wait"
	"github.com/pgsource/pgsource/testenv"
)

const (
	// oneUpdate changes the first of the one-row tables.
	oneUpdate = "UPDATE chosen.t1 SET n = $1"
	// longWindow spans several polls of a large catalog.
	longWindow = 30 * time.Second
)

// crowd is a bench on a database of its own, which has many one-row tables.
type crowd struct {
	*bench
	chosen int
}

// withTables makes tables in the schema chosen, and others that no job selects.
func (b *bench) withTables(ctx context.Context, chosen, others int) (c crowd, err error) {
	c = crowd{new(*b), chosen}
	c.database = testenv.UniqueName()
	if err := b.exec(ctx, "CREATE DATABASE "+c.database); err != nil {
		return c, err
	}
	if c.conn, err = pgx.Connect(ctx, c.url(b.direct)); err != nil {
		return c, err
	}
	const create = `DO $$ BEGIN FOR i IN 1..%d LOOP
		EXECUTE format('CREATE TABLE %[2]s.t%%1$s (id int PRIMARY KEY, n int); INSERT INTO %[2]s.t%%1$s VALUES (1, 0)', i); COMMIT; END LOOP; END $$`
	err = c.exec(ctx, "CREATE SCHEMA chosen", fmt.Sprintf(create, chosen, "chosen"), fmt.Sprintf(create, others, "public"),
		"VACUUM ANALYZE pg_class, pg_attribute, pg_index, pg_type, pg_constraint, pg_depend")
	return c, errors.Join(err, c.settle(ctx))
}

func (b *bench) atTwoSizes(ctx context.Context, tables int, measure func(crowd, context.Context) (sample, error)) ([]trial, error) {
	few, fewErr := b.withTables(ctx, tables, 0)
	many, manyErr := b.withTables(ctx, 10*tables, 0)
	return []trial{
		{ours, func(ctx context.Context) (sample, error) { return measure(few, ctx) }},
		{oursManyTables, func(ctx context.Context) (sample, error) { return measure(many, ctx) }},
	}, errors.Join(fewErr, manyErr)
}

// inJob gives work a job for the chosen tables, and expects a record in each of their topics.
func (c crowd) inJob(ctx context.Context, work func(job) (sample, error)) (sample, error) {
	name := testenv.UniqueName()
	s, err := work(job{name: name, via: c.direct, pattern: "chosen.*"})
	if err != nil {
		return s, err
	}
	topics := make([]string, c.chosen)
	for i := range topics {
		topics[i] = fmt.Sprint(name, ".chosen.t", i+1)
	}
	ends, err := c.admin.ListEndOffsets(ctx, topics...)
	for _, topic := range topics {
		if end, _ := ends.Lookup(topic, 0); err == nil && end.Offset <= 0 {
			err = fmt.Errorf("topic %s has no record", topic)
		}
	}
	return s, errors.Join(err, c.remove(ctx, name, topics))
}

func (c crowd) firstRun(ctx context.Context) (sample, error) {
	return c.inJob(ctx, func(j job) (sample, error) { return c.drain(ctx, j) })
}

// commits measures the connector's CPU while one table is written 50 times a second.
// That is slow enough for each write to be a Kafka transaction.
func (c crowd) commits(ctx context.Context) (sample, error) {
	return c.underWrites(ctx, 50, 15*time.Second, func(running *child) (float64, error) { return cpuOf(running.PID()) })
}

// watch measures the CPU of the server processes that serve the connector, its walsender included.
func (c crowd) watch(ctx context.Context) (sample, error) {
	return c.underWrites(ctx, 10, 3*time.Second, func(*child) (total float64, err error) {
		rows, _ := c.conn.Query(ctx, "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'pgsource%'")
		pids, err := pgx.CollectRows(rows, pgx.RowTo[int])
		if err == nil && len(pids) == 0 {
			err = errors.New("the connector has no session")
		}
		for _, pid := range pids {
			seconds, cpuErr := cpuOf(pid)
			total, err = total+seconds, errors.Join(err, cpuErr)
		}
		return total, err
	})
}

// underWrites reads a CPU clock at both ends of longWindow, which begins a while after the backfill.
func (c crowd) underWrites(ctx context.Context, perSecond int, warmUp time.Duration, clock func(*child) (float64, error)) (sample, error) {
	return c.inJob(ctx, func(j job) (sample, error) {
		running, err := c.start(j)
		if err != nil {
			return sample{}, err
		}
		defer running.End(syscall.SIGTERM)
		if err := running.awaitLog(ctx, "backfill complete"); err != nil {
			return sample{}, err
		}
		stop := c.write(ctx, perSecond, 1000, oneUpdate)
		wait.Sleep(ctx, warmUp)
		before, beforeErr := clock(running)
		wait.Sleep(ctx, longWindow)
		after, afterErr := clock(running)
		writes, err := stop()
		return sample{Records: writes * longWindow.Seconds(), Seconds: longWindow.Seconds(), CPU: after - before, Writes: writes},
			errors.Join(err, beforeErr, afterErr, ctx.Err())
	})
}
