package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pgsource/pgsource/offsets"
)

func pauseCommand(a *app) *cobra.Command {
	return a.control(offsets.Pause, offsets.PauseBackfill, "paused", &cobra.Command{
		Use:   "pause",
		Short: "Pause a connector, or only its backfill",
		Long: `Pause a connector until pgsource resume, also across restarts. While it is paused
its slot retains WAL on the server. With --backfill, changes keep streaming and no
WAL is retained.`,
		Example: `  pgsource pause --backfill
  pgsource pause --connector shop`,
	})
}

func resumeCommand(a *app) *cobra.Command {
	return a.control(offsets.Resume, offsets.ResumeBackfill, "resumed", &cobra.Command{
		Use:   "resume",
		Short: "Resume a paused connector or backfill",
		Long: `Undo pgsource pause, or with --backfill, pgsource pause --backfill.
A connector that has halted, in a process that still runs others, tries again.`,
		Example: `  pgsource resume --backfill
  pgsource resume --connector shop`,
	})
}

// control makes cmd send one action, or with --backfill the other.
func (a *app) control(whole, backfillOnly offsets.Action, effect string, cmd *cobra.Command) *cobra.Command {
	backfill := cmd.Flags().Bool("backfill", false, "act on the backfill only")
	cmd.Args = cobra.NoArgs
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		t, err := a.target(ctx)
		if err != nil {
			return err
		}
		if *backfill {
			return a.send(ctx, t, offsets.Request{Action: backfillOnly}, "backfill "+effect)
		}
		return a.send(ctx, t, offsets.Request{Action: whole}, effect)
	})
	return cmd
}
