// Package compare finds where a topic differs from its table, while both are being
// written. It gathers the evidence, and package diff judges it. A connector calls
// Find; the verify command, which compares many topics, keeps a Comparer.
// docs/verify.md says why a change in flight raises no alarm.
package compare

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/compare/spill"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/schedule"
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
	// Pace limits the rate at which rows are read. Nil is no limit.
	Pace *snapshot.Pace
	// Waiting, if set, hears whom the comparison waits for, and "" when it goes on.
	Waiting func(whom string)
}

// Outcome counts the table's rows, and those that differ.
type Outcome struct {
	Rows int64
	health.Differences
}

// Equal reports whether nothing differs.
func (o Outcome) Equal() bool { return o == Outcome{Rows: o.Rows} }

// Find makes one comparison, writes to neither server, and leaves no connection open. It
// holds one connection to PostgreSQL meanwhile, or two for a table without a key. After
// snapshot.ErrStale, new plans may succeed.
func Find(ctx context.Context, o Options, subjects []schedule.Subject, depth schedule.Depth) (*Result, error) {
	c, err := Open(ctx, o)
	if err != nil {
		return nil, fmt.Errorf("compare %s with its topic: %w", subjects[0].Layout.Name, err)
	}
	defer c.Close()
	result, err := c.Compare(ctx, subjects, depth)
	if errors.Is(err, spill.ErrDisk) { // which trying again at once does not cure
		return nil, fault.New(fault.SnapshotFailed, "%v", err).Fix("point TMPDIR at a directory with room")
	}
	return result, err
}
