package main

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/pgsource/pgsource/connector"
	"github.com/pgsource/pgsource/internal/cluster"
	"github.com/pgsource/pgsource/internal/httpapi"
)

func runCommand(a *app) *cobra.Command {
	var drain bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Backfill and stream the configured tables",
		Long: `Run every connector in the file until SIGTERM or SIGINT. An outage of PostgreSQL or
Kafka is retried for as long as it lasts. A connector that halts leaves the others
running, and tries again on pgsource resume. The process exits 1 when none is left.
With a cluster block, the process is one worker, and runs its share of them.`,
		Example: `  pgsource run
  pgsource run --config shop.hcl --log-format json
  pgsource run --drain`,
		Args: cobra.NoArgs,
		RunE: action(func(ctx context.Context, _ []string) error { return a.run(ctx, drain) }),
	}
	cmd.Flags().BoolVar(&drain, "drain", false, "exit once every backfill is complete and all that was committed by then is in Kafka")
	return cmd
}

func (a *app) run(ctx context.Context, drain bool) error {
	file, err := a.load()
	if err != nil {
		return err
	}
	connectors := make([]*connector.Connector, len(file.Connectors))
	for i, c := range file.Connectors {
		connectors[i] = connector.New(file.Kafka, c, a.log)
	}

	work := runAll
	var ready func() error
	switch {
	case drain && file.Cluster != nil:
		return usagef("--drain runs every connector in this process: stop the workers, and take the cluster block out")
	case drain:
		work = drainAll
	case file.Cluster != nil:
		worker := cluster.NewWorker(file, connectors, a.log)
		work, ready = func(ctx context.Context, _ []*connector.Connector) bool { return worker.Run(ctx) != nil }, worker.Ready
	}
	if file.Listen != "" {
		stop, err := httpapi.Start(ctx, file, connectors, ready, a.log)
		if err != nil {
			return err
		}
		defer stop()
	}
	if halted := work(ctx, connectors); halted && ctx.Err() == nil {
		return exitError{code: exitFailed} // each has logged its halt
	}
	return nil
}

// runAll runs the connectors until ctx ends, or until all are halted at once.
func runAll(ctx context.Context, connectors []*connector.Connector) (halted bool) {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var down atomic.Int64
	var group sync.WaitGroup
	for _, c := range connectors {
		group.Go(func() {
			for c.Run(ctx) != nil {
				if down.Add(1) == int64(len(connectors)) {
					giveUp()
				}
				if c.AwaitResume(ctx); ctx.Err() != nil {
					return
				}
				down.Add(-1)
			}
		})
	}
	group.Wait()
	return down.Load() > 0
}

func drainAll(ctx context.Context, connectors []*connector.Connector) (halted bool) {
	var group errgroup.Group
	for _, c := range connectors {
		group.Go(func() error { return c.Drain(ctx) })
	}
	return group.Wait() != nil
}
