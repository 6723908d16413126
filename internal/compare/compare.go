// Package compare finds where a topic differs from its table, while both are being
// written. It gathers the evidence, and package diff judges it. A connector calls
// Check and Repair; the verify command, which wants more detail, uses a Comparer.
// docs/verify.md says why a change in flight raises no alarm.
package compare

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/compare/spill"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// ErrBehind is in the chain of an error of Options.Passed that says why waiting for
// the connector is no use. The comparison then ends with a Doubt.
var ErrBehind = errors.New("the connector")

// Options are what a comparison needs to know of its connector.
type Options struct {
	Kafka  config.Kafka
	Config *config.Connector
	Log    hclog.Logger
	// Passed returns once every commit below lsn is durable in Kafka.
	Passed func(ctx context.Context, lsn wal.LSN) error
	// Strict compares for a consumer that ignores truncate records and keeps only a
	// key's latest record. A key that only a truncate record has voided is then a ghost,
	// and with toast = "fill" a row whose latest record has the placeholder is stale.
	Strict bool
	// removals is diff.Rules.CountsRemovals.
	removals bool
}

// Outcome counts the table's rows, and those that the topic lacks, has with other
// values, and alone has.
type Outcome struct{ Rows, Missing, Stale, Ghosts int64 }

// Equal reports whether nothing differs.
func (o Outcome) Equal() bool { return o == Outcome{Rows: o.Rows} }

// Check compares a table with its topic, at the backfill's rate limit, and writes to
// neither server. It holds one connection to PostgreSQL, or two for a table without
// a key. After snapshot.ErrStale, a new plan may succeed.
func Check(ctx context.Context, o Options, plan *tables.Plan, partitions int32) (Outcome, error) {
	o.removals = true // an equal result clears a report, so it must hold for any consumer
	result, err := once(ctx, o, plan, partitions, toReport)
	if err != nil {
		return Outcome{}, noRoom(err, "compare", plan)
	}
	defer result.Close()
	return result.Outcome, result.Doubt
}

// Repair runs a connector's Repair job: it compares the table with its topic, and has
// the connector's reader deliver what differs. A key that is in doubt is among that,
// since to send a row again does no harm. So is one that only a truncate record has
// voided, whatever its shape. The reader gives up its connection during the
// comparison, so a repair needs no more connections than a backfill.
func Repair(ctx context.Context, o Options, plan *tables.Plan, job snapshot.Job, reader *snapshot.Reader) (err error) {
	defer func() { err = noRoom(err, "repair", plan) }()
	reader.Close()
	result, err := once(ctx, o, plan, job.Partitions, toRepair)
	if err != nil {
		return err
	}
	defer result.Close()
	o.Log.Info("compared the table with its topic", "table", plan.Def.Name, "rows", result.Rows, "differences", result.found.length)
	job.Only = result.keys.subjects[0].selection(result.found.all())
	return reader.Run(ctx, job)
}

// noRoom makes a halt of a failure to write temporary files, which no retry cures.
func noRoom(err error, action string, plan *tables.Plan) error {
	if !errors.Is(err, spill.ErrDisk) {
		return err
	}
	return fault.New(fault.SnapshotFailed, "%s %s: %v", action, plan.Def.Name, err).
		Fix("point TMPDIR at a directory with room, or run `pgsource backfill --cancel`")
}

// once makes one comparison, and leaves no connection open.
func once(ctx context.Context, o Options, plan *tables.Plan, partitions int32, why purpose) (*Result, error) {
	c, err := Open(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("compare %s with its topic: %w", plan.Def.Name, err)
	}
	defer c.Close()
	if o.Config.Records.Deletes == config.DeletesDrop {
		o.Log.Info("the comparison will not look for ghosts, since deletes are dropped", "table", plan.Def.Name)
	}
	return c.compare(ctx, []*tables.Plan{plan}, partitions, why)
}
