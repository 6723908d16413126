package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/command/report"
	"github.com/pgsource/pgsource/internal/command/verify"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/postgres/where"
	"github.com/pgsource/pgsource/offsets"
)

func backfillCommand(a *app) *cobra.Command {
	var cancel, prune, purge bool
	var texts []string
	cmd := &cobra.Command{
		Use:   "backfill TABLE...",
		Short: "Copy the existing rows of tables again",
		Long: `Copy the existing rows of tables again, while their changes keep streaming.
Write a table as in the configuration: schema.table, with * as a wildcard.
With --prune, keys that are in the topic but not in the table are deleted afterwards.
That also happens without it if status says that the table needs a backfill, for a cause
that removed rows, such as a dropped partition. The command then says so.

With --purge, the topic's older records are removed as well, such as those that show a
column which is now hidden. The connector must be running, and the command waits for it.

With --where, only the rows that meet every condition are copied. A condition is
a column, one of = != < <= > >= and a value. It is not SQL.

The command stores a request in Kafka, and the connector carries it out once. If the
connector is not running, the request waits until it starts.`,
		Example: `  pgsource backfill public.orders
  pgsource backfill 'sales.*' --prune
  pgsource backfill public.users --purge
  pgsource backfill public.orders --where 'day >= 2026-01-11' --where 'day < 2026-01-18'
  pgsource backfill --cancel public.orders
  pgsource backfill --cancel`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: action(func(ctx context.Context, args []string) error {
			if len(args) == 0 && !cancel {
				return usagef("name the tables to backfill, as in public.orders, or '*.*' for all")
			}
			conditions, err := where.Parse(texts)
			if err != nil {
				return usagef("--where: %w", err)
			}
			t, err := a.target(ctx)
			if err != nil {
				return err
			}
			if prune && t.connector.Records.Deletes == config.DeletesDrop {
				return usagef(`with deletes = "drop" no key is ever deleted: leave out --prune, or change that setting`)
			}
			tables, err := t.tables(args)
			if err != nil {
				return err
			}
			if cancel {
				return a.send(ctx, t, offsets.Request{Action: offsets.Cancel, Tables: tables}, "backfill cancelled")
			}
			if tables, err = t.withoutOutboxes(tables); err != nil {
				return err
			}
			if purge {
				return a.purge(ctx, t, tables)
			}
			request := offsets.Request{Action: offsets.Backfill, Tables: tables}
			if prune {
				request.Action = offsets.Prune
			}
			effect := "backfilling "
			if len(conditions) > 0 {
				request.Action, effect = offsets.BackfillWhere, "backfilling the chosen rows of "
				if request.Where, err = t.checkWhere(ctx, tables, conditions); err != nil {
					return err
				}
			}
			effect += report.Count(len(tables), "table")
			err = a.send(ctx, t, request, effect+"; follow it with pgsource status --watch")
			pruned := t.pruned(request)
			if err != nil || pruned == 0 || a.json {
				return err
			}
			_, err = fmt.Fprintf(a.stdout, "%s: this also deletes the keys that are gone from %s\n", t.connector.Name, report.Count(pruned, "table"))
			return err
		}),
	}
	cmd.Flags().BoolVar(&cancel, "cancel", false, "stop the backfill of the named tables, or of all tables; for an outbox, also clear the report of missing events")
	cmd.Flags().BoolVar(&prune, "prune", false, "afterwards, send a delete for each key that is no longer in the table")
	cmd.Flags().BoolVar(&purge, "purge", false, "send every row and delete again, and then remove the topic's older records")
	cmd.Flags().StringArrayVar(&texts, "where", nil, "copy only the rows that meet this `condition`; may be repeated")
	cmd.MarkFlagsMutuallyExclusive("cancel", "prune", "purge", "where")
	return cmd
}

type purgeReport struct {
	Connector string   `json:"connector"`
	Purged    []string `json:"purged"`
}

func (a *app) purge(ctx context.Context, t *target, tables []config.TableName) error {
	v, err := verify.Open(ctx, t.kafka, t.connector, a.log)
	if err != nil {
		return err
	}
	defer v.Close()
	stop := a.showProgress(v.Progress())
	topics, err := v.Purge(ctx, tables)
	stop()
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(purgeReport{t.connector.Name, topics})
	}
	_, err = fmt.Fprintf(a.stdout, "%s: removed the older records of %s\n", t.connector.Name, report.Count(len(topics), "topic"))
	return err
}

// pruned counts the tables whose topics get deletes for a request.
func (t *target) pruned(request offsets.Request) (n int) {
	for _, name := range request.Tables {
		stored := t.state.Tables[name]
		policy := tables.PolicyOf(t.connector, tables.RouteOf(t.connector, name), &stored, offsets.DataTopic{})
		_, effects := stored.On(health.Requested{Prune: request.Action == offsets.Prune, Where: request.Where}, policy)
		if slices.ContainsFunc(effects, func(e health.Effect) bool { return e.Work.Send&job.Deletes != 0 }) {
			n++
		}
	}
	return n
}

// withoutOutboxes fails if that leaves no table.
func (t *target) withoutOutboxes(tables []config.TableName) ([]config.TableName, error) {
	rest := slices.DeleteFunc(slices.Clone(tables), func(name config.TableName) bool { return t.connector.Table(name).Outbox != nil })
	if len(rest) == 0 {
		return nil, usagef("%s is an outbox, and a backfill would repeat its events; to send a row, insert it again", tables[0])
	}
	return rest, nil
}
