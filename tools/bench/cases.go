package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// How a subject is measured, in the cases that have several ways.
const (
	plain          = ""
	copyOut        = "COPY TO STDOUT"
	recvlogical    = "pg_recvlogical"
	blocking       = "blocking snapshot"
	incremental    = "incremental snapshot"
	atLeastOnce    = "at least once"
	exactlyOnce    = "exactly once"
	underUpdates   = "under 1,000 updates/s"
	besideBackfill = "beside a backfill"
	besideAudit    = "beside an audit"
	verifying      = "verify"
	fewTenants     = "20 tenants"
	manyTenants    = "200 tenants"
	fourReaders    = "4 readers"
)

type benchCase struct {
	// name is one that -cases knows, which a slash and the name of a part may follow.
	name, title string
	trials      func(*bench) []trial
}

func (c benchCase) family() string {
	family, _, _ := strings.Cut(c.name, "/")
	return family
}

func caseNames() (names []string) {
	for _, c := range cases {
		names = append(names, c.family())
	}
	return names
}

// cases end with those that leave thousands of topics on the broker.
var cases = append([]benchCase{
	{"backfill", "Backfill", func(b *bench) []trial {
		t := b.mainTable()
		return slices.Concat(b.backfills(t, near, b.release),
			warmed(b.debeziumSnapshot(t, blocking)), warmed(b.debeziumSnapshot(t, incremental)))
	}},
	{"composite", "Backfill, composite text key", func(b *bench) []trial {
		return b.backfills(table{name: "composite", shape: composite, rows: b.rows}, near)
	}},
	{"wide", "Backfill, wide rows", func(b *bench) []trial {
		return b.backfills(table{name: "wide", shape: wide, rows: b.rows / 5}, near)
	}},
	{"busy", "Backfill of a busy table", func(b *bench) []trial {
		t, all := table{name: "busy", shape: narrow, rows: b.rows}, b.runners(b.release)
		return slices.Concat(
			all.each(plain, func(ctx context.Context, r runner) (sample, error) { return r.copying(ctx, job{table: t}) }),
			all.each(underUpdates, func(ctx context.Context, r runner) (sample, error) { return r.underUpdates(ctx, t) }))
	}},
	{"catchup100", "Catching up, 100 rows per transaction", func(b *bench) []trial {
		return b.catchUps(inserts(table{name: "hundreds", shape: narrow, rows: b.rows / 2}, 100))
	}},
	{"catchup1", "Catching up, 1 row per transaction", func(b *bench) []trial {
		return b.catchUps(inserts(table{name: "singles", shape: narrow, rows: b.rows / 5}, 1))
	}},
	{"latency", "Commit to consumer", func(b *bench) []trial {
		return slices.Concat(warmed(b.runners(b.release).each(plain, latency)...),
			warmed(b.debeziumLatency(atLeastOnce)), warmed(b.debeziumLatency(exactlyOnce)))
	}},
	{"beside", "Commit to consumer, beside 80,000 rows/s", func(b *bench) []trial {
		all := b.runners()
		return slices.Concat(warmed(all.each(plain, latency)...),
			all.each(besideBackfill, latencyBesideBackfill), all.each(besideAudit, latencyBesideAudit))
	}},
	{"pages", "A uuid key, in a table ten times the cache", func(b *bench) []trial {
		return once(b.runners().eachSeveral(readsOfPages))
	}},
	{"verify", "Backfill and verify", func(b *bench) []trial {
		return b.verifies(b.mainTable())
	}},
	{"verify-large", "Backfill and verify, 20 times the rows", func(b *bench) []trial {
		return once(b.verifies(table{name: "large", shape: narrow, rows: b.rows * 20}))
	}},
	{"tenants", "Repair of truncated tenants in one topic", func(b *bench) []trial {
		of := func(how string, tenants int) []trial {
			t := table{name: "tenant", shape: narrow, rows: b.rows / 2000 * tenants, parts: tenants}
			return b.runners().each(how, func(ctx context.Context, r runner) (sample, error) { return r.repair(ctx, t) })
		}
		return slices.Concat(of(fewTenants, 20), of(manyTenants, 200))
	}},
	{"far", "Backfill, 5 ms away", func(b *bench) []trial {
		return b.backfills(b.mainTable(), far)
	}},
	{"readers", "Backfill in chunks of 1,000 rows, PostgreSQL 25 ms away", func(b *bench) []trial {
		with := func(how string, readers int) []trial {
			j := job{table: table{name: "remote", shape: narrow, rows: b.rows / 5}, distance: remote}
			j.backfill = fmt.Sprint("chunk_rows = 1000\nreaders = ", readers)
			return b.runners().each(how, func(ctx context.Context, r runner) (sample, error) { return r.copying(ctx, j) })
		}
		return once(slices.Concat(with(plain, 1), with(fourReaders, 4)))
	}},
	{"idle", "Idle", func(b *bench) []trial {
		return once(b.runners().each(plain, idle))
	}},
	{"watch", "100 tables among 10,000, at 10 writes/s", func(b *bench) []trial {
		return once(b.runners().each(plain, watchCatalog))
	}},
}, featureCases()...)

func (b *bench) mainTable() table { return table{name: "orders", shape: narrow, rows: b.rows} }

func (b *bench) backfills(t table, d distance, more ...program) []trial {
	return slices.Insert(warmed(b.runners(more...).each(plain, func(ctx context.Context, r runner) (sample, error) {
		return r.backfill(ctx, job{table: t, distance: d})
	})...), 0, newTrial(server, copyOut, func(ctx context.Context) (sample, error) { return b.copyOut(ctx, t, d) }))
}

func (b *bench) catchUps(behind backlog) []trial {
	return slices.Concat(
		[]trial{newTrial(server, recvlogical, func(ctx context.Context) (sample, error) { return b.recvlogical(ctx, behind) })},
		warmed(b.runners(b.release).each(plain, func(ctx context.Context, r runner) (sample, error) {
			return r.catchUp(ctx, behind, job{})
		})...),
		warmed(b.debeziumCatchUp(behind)))
}

func (b *bench) verifies(t table) []trial {
	return b.runners().eachSeveral(func(ctx context.Context, r runner) (samples, error) {
		return r.backfillAndVerify(ctx, t, r.command)
	})
}
