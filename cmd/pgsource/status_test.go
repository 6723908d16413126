package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/run/status"
	"github.com/pgsource/pgsource/internal/run/wait"
)

func TestStatusFitsASmallTerminal(t *testing.T) {
	r := status.Report{Connector: "shop", State: status.Running, Waits: []status.Wait{{Wait: wait.Wait{Detail: "a lock of pid 7"}, Seconds: 12}}}
	if one := []status.Report{r}; fittedText(one, nil, false, 80, 24) != statusText(one, nil, false) {
		t.Error("a report that fits was shortened")
	}
	for i := range 100 {
		table := status.Table{Name: fmt.Sprintf("public.t%02d", i), Backfill: status.BackfillDone, NeedsBackfill: "it was rewritten"}
		if i >= 90 {
			table.Problem = fault.New(fault.ReplicaIdentityMissing, "%s has no key", table.Name).Fix("add a key to %s", table.Name)
		} else if i >= 60 {
			table.NeedsBackfill = fmt.Sprintf("column c%d was dropped", i)
		}
		r.Tables = append(r.Tables, table)
	}
	r.Tables = append(r.Tables, status.Table{Name: "public.zoo", Backfill: status.BackfillCopying})
	r.Left = []status.LeftTopic{{Table: "public.a", Topic: "shop.public.a", Why: "it was dropped"}}

	for _, reports := range [][]status.Report{{r}, {r, r}} {
		text := fittedText(reports, nil, false, 80, 24)
		if lines := len(screenLines(text, 80)); lines > 23 {
			t.Errorf("%d lines:\n%s", lines, text)
		}
		wanted := []string{"12s for a lock of pid 7", "public.t90, public.t91 and 8 more", "shop.public.a", "public.zoo", "1 copying, 100 done", "--all"}
		if len(reports) == 1 {
			wanted = append(wanted, "public.t00, public.t01 and 58 more: it was rewritten", "add a key to public.t90", "other causes")
		}
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("no %q in:\n%s", want, text)
			}
		}
		t.Log("\n" + text)
	}
}
