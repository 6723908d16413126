package tables

import (
	"strings"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
)

// SmallTable is the most rows, by PostgreSQL's estimate, that the connector reads
// unasked when it expects to learn little from them.
const SmallTable = 1_000_000

// Response is what a connector does about a Verdict.
type Response struct {
	// Truncate emits a truncate record first.
	Truncate bool
	// Copy backfills the table, and Repair then sends what still differs.
	Copy, Repair bool
	// DeletesOnly keeps the repair from sending rows.
	DeletesOnly bool
	// Report tells the operator that the table needs a backfill.
	Report bool
	// Check compares the table with its topic, and reports the table only if they differ.
	// With on_schema_change = "repair" it repairs the table instead.
	Check bool
}

// Situation is what the response depends on, beside the verdict and the file.
type Situation struct {
	// Backfilling says that the table has a backfill or repair to finish.
	Backfilling bool
	// Recreated says that its name now stands for another table.
	Recreated bool
	// WasKeyed says that its records so far have had keys.
	WasKeyed bool
	// WasEmpty says that its last backfill found no row.
	WasEmpty bool
}

// Respond decides what to do about a verdict on a table.
func Respond(c *config.Connector, p *Plan, v Verdict, s Situation) Response {
	r := respond(c, p, v, s)
	if !p.Mirror() { // DDL is no event, and nothing is compared
		return Response{Truncate: r.Truncate && p.Sends(config.OperationTruncate) && !p.Outbox, Copy: r.Copy, Report: r.Report && v.Need >= Copy}
	}
	// Only a truncate record can void records that have no key, but it would void all of a shared topic.
	if r.Truncate && (p.Shared() || c.Records.Truncate == config.TruncateDelete && p.Keyed() && s.WasKeyed) {
		r.Truncate, r.Repair, r.DeletesOnly = false, true, !r.Copy
	}
	return r
}

func respond(c *config.Connector, p *Plan, v Verdict, s Situation) Response {
	backfills, small := c.Backfills(p.Def.Name), p.Def.Estimate <= SmallTable
	switch {
	case v.Need == Nothing:
		return Response{}
	case v.Need >= Copy && (backfills || s.Backfilling):
		// Rows under an old key are voided only if a backfill will bring them back.
		return Response{Truncate: v.Need == Void && (backfills || s.Recreated), Copy: true, Repair: v.Need == Prune && p.Keyed()}
	case !backfills: // its topic need not have every row, so a comparison would tell nothing
		return Response{Truncate: v.Need == Void && s.Recreated, Report: v.Need > Unlikely && v.Why != ""}
	case v.Need == Unlikely:
		return Response{Check: small && c.Records.Truncate != config.TruncateSkip}
	case v.Need == Doubtful, c.RepairSchemaChanges, s.WasEmpty && p.Def.Estimate == 0:
		return Response{Check: true}
	}
	return Response{Report: true, Check: small}
}

// SuggestIsolate returns a copy of a halt that on_error = "isolate" would have avoided,
// whose remedy says so. It returns nil for nil.
func SuggestIsolate(h *fault.Halt) *fault.Halt {
	if h == nil || strings.HasSuffix(h.Remedy, IsolateHint) {
		return h
	}
	named := *h
	named.Remedy = strings.TrimSuffix(h.Remedy, ".") + IsolateHint
	return &named
}

// IsolateHint ends the remedy of such a halt.
const IsolateHint = ` (to leave out what cannot be delivered and go on with the rest, set on_error = "isolate" in the connector block)`
