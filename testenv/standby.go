package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// failoverMajor stands in for a chosen version that has no failover slots.
const failoverMajor = "18"

// NewPrimary is NewPostgres on a version with failover slots: the chosen one if it
// is 17 or later, and else 18.
func NewPrimary(tb testing.TB, settings ...string) *Postgres {
	tb.Helper()
	if SharedPostgres(tb).Major >= 17 {
		return NewPostgres(tb, settings...)
	}
	in, err := newInstallation(failoverMajor)
	must(tb, err)
	p, err := in.start(in.initdb, settings)
	must(tb, err)
	tb.Cleanup(p.Close)
	return p
}

// NewStandby starts a copy of p that follows it through a new physical slot, and
// ends with the test.
func (p *Postgres) NewStandby(tb testing.TB, slot string, settings ...string) *Postgres {
	tb.Helper()
	standby, err := p.install.start(func(dataDir string) error {
		return run(p.Command("pg_basebackup", "--pgdata", dataDir, "--dbname=dbname=postgres", "--checkpoint=fast", "--no-sync",
			"--write-recovery-conf", "--create-slot", "--slot", slot))
	}, settings)
	must(tb, err)
	tb.Cleanup(standby.Close)
	return standby
}

// Promote makes a standby the primary, and waits until it is.
func (p *Postgres) Promote() error {
	return p.exec(context.Background(), "DO $$ BEGIN ASSERT pg_promote(true, 180); END $$")
}

// Follow starts p, a primary that was stopped cleanly, as a standby of its successor.
func (p *Postgres) Follow(primary *Postgres, slot string) error {
	path := filepath.Join(p.DataDir, "postgresql.auto.conf")
	settings, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	settings = fmt.Appendf(settings, "primary_conninfo = '%s'\nprimary_slot_name = '%s'\n", primary.URL("postgres"), slot)
	if err := primary.exec(context.Background(), fmt.Sprintf("SELECT pg_create_physical_replication_slot('%s', true)", slot)); err != nil {
		return err
	}
	if err := errors.Join(p.WriteFile(filepath.Base(path), settings), p.WriteFile("standby.signal", nil)); err != nil {
		return err
	}
	return p.Start()
}
