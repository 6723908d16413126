package main

import (
	"context"
	"errors"
	"sync"

	"github.com/spf13/cobra"

	"github.com/pgsource/pgsource/connector"
)

func runCommand(a *app) *cobra.Command {
	var drain bool
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Backfill and stream the configured tables",
		Long: `Run every connector in the file until SIGTERM or SIGINT. An outage of PostgreSQL or
Kafka is retried for as long as it lasts. A connector that halts leaves the others
running, and the process exits 1 when none is left.`,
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

	halts := make([]error, len(connectors))
	var group sync.WaitGroup
	for i, c := range connectors {
		work := c.Run
		if drain {
			work = c.Drain
		}
		group.Go(func() { halts[i] = work(ctx) })
	}
	group.Wait()
	if ctx.Err() == nil && errors.Join(halts...) != nil {
		return exitError{code: exitFailed} // each has logged its halt
	}
	return nil
}
