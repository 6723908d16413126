package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/pgsource/pgsource/internal/run/wait"
)

// rampUp passes before latency counts, unless a backfill sets the time.
const rampUp = time.Second

// latency measures from a commit to its arrival at a read_committed consumer.
func (b *bench) latency(ctx context.Context, s subject) (sample, error) {
	tables := []table{ticks}
	if s == oursBackfilling {
		tables = append(tables, b.mainTable())
	}
	if err := b.exec(ctx, "TRUNCATE "+ticks.name); err != nil {
		return sample{}, err
	}
	steady := func() (from, to time.Time, err error) {
		from = time.Now().Add(rampUp)
		wait.Sleep(ctx, rampUp+b.window)
		return from, time.Now(), ctx.Err()
	}
	return b.inRun(ctx, tables, func(name string) (sample, error) {
		if s.isDebezium() {
			return b.withDebezium(ctx, name, ticks, s, map[string]string{"snapshot.mode": "no_data"}, func() (sample, error) {
				if err := b.awaitStreaming(ctx, name); err != nil {
					return sample{}, err
				}
				return b.timeTicks(ctx, name, steady)
			})
		}
		c, err := b.start(job{name: name, via: b.direct, tables: tables})
		if err != nil {
			return sample{}, err
		}
		defer c.End(syscall.SIGTERM)
		if err := c.awaitLog(ctx, "backfill started"); err != nil {
			return sample{}, err
		}
		if s == ours {
			return b.timeTicks(ctx, name, steady)
		}
		started := time.Now()
		var copying time.Duration
		result, err := b.timeTicks(ctx, name, func() (from, to time.Time, err error) {
			from, err = time.Now(), c.awaitLog(ctx, "backfill complete")
			copying = time.Since(started)
			return from, time.Now(), err
		})
		result.Records, result.Seconds = float64(b.rows), copying.Seconds()
		return result, err
	})
}

type arrival struct{ committed, arrived time.Time }

// timeTicks inserts 2,000 rows a second, each by itself, and times those that commit in a span.
func (b *bench) timeTicks(ctx context.Context, name string, span func() (from, to time.Time, err error)) (s sample, err error) {
	client, err := b.consumer(ticks.topic(name))
	if err != nil {
		return s, err
	}
	defer client.Close()
	var arrivals []arrival
	var count atomic.Int64
	var consumer errgroup.Group
	consumer.Go(func() (err error) {
		for fetches := client.PollFetches(ctx); fetches.Err() == nil; fetches = client.PollFetches(ctx) {
			now := time.Now()
			fetches.EachRecord(func(r *kgo.Record) {
				committed, parseErr := commitTime(r.Value)
				arrivals, err = append(arrivals, arrival{committed, now}), errors.Join(err, parseErr)
			})
			count.Store(int64(len(arrivals)))
		}
		return err
	})

	stop := b.write(ctx, 2000, 1<<30, ticks.insert("$1::int", "$1::int")+" ON CONFLICT DO NOTHING")
	from, to, err := span()
	writes, writeErr := stop()
	var written int64
	if err := errors.Join(err, writeErr, b.conn.QueryRow(ctx, "SELECT count(*) FROM "+ticks.name).Scan(&written)); err != nil {
		return s, err
	}
	err = await(ctx, "every tick", func() (bool, error) { return count.Load() >= written, nil })
	client.Close()
	if err := errors.Join(err, consumer.Wait()); err != nil {
		return s, err
	}

	var delays []float64
	for _, a := range arrivals {
		if a.committed.After(from) && a.committed.Before(to) {
			delays = append(delays, a.arrived.Sub(a.committed).Seconds()*1000)
		}
	}
	if len(delays) == 0 {
		return s, errors.New("nothing was committed meanwhile: give more rows")
	}
	slices.Sort(delays)
	return sample{Records: float64(len(delays)), Seconds: to.Sub(from).Seconds(), Writes: writes, P50: delays[len(delays)/2], P99: delays[len(delays)*99/100]}, nil
}

// commitTime finds source.ts_ms. Decoding the JSON would take CPU from what is measured.
func commitTime(value []byte) (time.Time, error) {
	_, source, _ := bytes.Cut(value, []byte(`"source":{`))
	_, rest, _ := bytes.Cut(source, []byte(`"ts_ms":`))
	ms, err := strconv.ParseInt(string(rest[:max(bytes.IndexAny(rest, ",}"), 0)]), 10, 64)
	if err != nil {
		return time.Time{}, fmt.Errorf("read a record's source.ts_ms: %w", err)
	}
	return time.UnixMilli(ms), nil
}
