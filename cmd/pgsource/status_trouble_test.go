package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/run/status"
)

func TestAHundredTroubledTablesFitASmallTerminal(t *testing.T) {
	kinds := []struct {
		// label is always shown, and detail if all tables are of this kind.
		label, detail string
		table         status.Table
	}{
		{"set aside", "in 40s, after 4 failures", status.Table{Problem: fault.New(fault.SchemaRejected, "subject s").Fix("relax it"), Retry: &status.Retry{Failures: 4, Seconds: 40}}},
		{"not delivered", "add a key", status.Table{Problem: fault.New(fault.ReplicaIdentityMissing, "no key").Fix("add a key")}},
		{"rows left out", "topic shop.errors", status.Table{LeftOut: &status.LeftOut{Open: 3, Reason: fault.RecordTooLarge, Notices: "shop.errors"}}},
		{"needs backfill", "100 different", status.Table{NeedsBackfill: "an audit found 1 ghost", Audit: &status.Audit{Result: "different"}}},
		{"audit failed", "no Read", status.Table{Audit: &status.Audit{Result: "failed", Failure: "no Read"}}},
		{"audit overdue", "not been audited for 50h", status.Table{Audit: &status.Audit{Result: "equal", AgeSeconds: 180_000, Overdue: true}}},
		{"awaits repair", "rewritten", status.Table{Checking: "rewritten", AwaitsRepair: true}},
		{"to read again", "4 rows of", status.Table{RowsToReread: 4}},
	}
	shows := func(kindOf func(table int) int, wanted ...string) {
		t.Helper()
		r := status.Report{Connector: "shop", State: status.Running, LagBytes: new(int64(0)), RetainedBytes: new(int64(1))}
		for i := range 100 {
			table := kinds[kindOf(i)].table
			table.Name, table.Backfill = fmt.Sprintf("public.catalogue_productattributevalue_%02d", i), status.BackfillDone
			r.Tables = append(r.Tables, table)
		}
		text := fittedText([]status.Report{r}, nil, false, 80, 24)
		if lines := len(screenLines(text, 80)); lines > 23 {
			t.Errorf("%d lines:\n%s", lines, text)
		}
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("no %q in:\n%s", want, text)
			}
		}
	}
	var labels []string
	for k, kind := range kinds {
		shows(func(int) int { return k }, kind.label, kind.detail, "and 98 more")
		labels = append(labels, kind.label)
	}
	shows(func(table int) int { return table % len(kinds) }, labels...)
}
