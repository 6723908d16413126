package status

import (
	"fmt"

	"github.com/pgsource/pgsource/internal/command/report"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
)

// The labels of flagged tables.
const (
	notDelivered  = "not delivered"
	setAside      = "set aside"
	rowsLeftOut   = "rows left out"
	eventsMissing = "events missing"
	needsBackfill = "needs backfill"
	whereFailed   = "--where failed"
	auditFailed   = "audit failed"
	auditOverdue  = "audit overdue"
	checking      = "checking"
	awaitsRepair  = "awaits repair"
	toReread      = "to read again"
	topicLeft     = "unused topic"
)

// labels are in the order of a short report, the gravest first.
var labels = []string{notDelivered, setAside, rowsLeftOut, eventsMissing, needsBackfill, whereFailed, auditFailed, auditOverdue, checking, awaitsRepair, toReread, topicLeft}

// flag is one thing that a table or topic needs attention for.
type flag struct {
	label, name string
	// line is what a full report says. A short one groups the flags by why, and gives the
	// detail of the first.
	line, why, detail string
	fix, nextTry      string
}

func (r Report) flags() (all []flag) {
	for _, t := range r.Tables {
		all = append(all, t.flags(r.Connector)...)
	}
	if n := r.MessagesLeftOut; n > 0 {
		f := flag{label: rowsLeftOut, name: report.Count(int(n), "logical message"), why: string(fault.RecordTooLarge)}
		f.line, f.fix = f.name+": "+f.why, "the errors topic lists them; raise max.message.bytes on the topic for messages, then emit them again"
		all = append(all, f)
	}
	for _, l := range r.Left {
		all = append(all, flag{label: topicLeft, name: l.Topic, why: l.Why, line: fmt.Sprintf("%s, of %s: %s", l.Topic, l.Table, l.Why)})
	}
	return all
}

func (t Table) flags(connector string) (all []flag) {
	plain := func(label, why string) flag {
		return flag{label: label, name: t.Name, why: why, line: t.Name + ": " + why}
	}
	counted := func(label string, rows int64, why string) flag {
		f := plain(label, why)
		f.detail = report.Count(int(rows), "row") + " of " + t.Name
		f.line = f.detail + ": " + why
		return f
	}
	switch {
	case t.Problem != nil:
		all = append(all, t.problemFlag())
	case t.AwaitsRepair:
		all = append(all, plain(awaitsRepair, t.Checking))
	case t.Checking != "":
		all = append(all, plain(checking, t.Checking))
	case t.Stale() && t.Outbox != nil:
		f := plain(eventsMissing, t.NeedsBackfill)
		f.fix = tables.OutboxRemedy(connector, t.Name)
		all = append(all, f)
	case t.Stale():
		all = append(all, plain(needsBackfill, t.NeedsBackfill))
	}
	if l := t.LeftOut; l != nil && l.Open > 0 {
		f := counted(rowsLeftOut, l.Open, string(l.Reason))
		f.fix = fmt.Sprintf("topic %s names each row and column; fix the cause, then run `pgsource verify --connector %s --repair` on the table", l.Notices, connector)
		if t.Outbox != nil {
			f.fix = fmt.Sprintf("topic %s names each row and column; %s", l.Notices, tables.OutboxRemedy(connector, t.Name))
		}
		all = append(all, f)
	}
	if t.WhereFailed != "" {
		f := plain(whereFailed, t.WhereFailed)
		f.fix = fmt.Sprintf("run the backfill again; or clear this with `pgsource backfill --connector %s --cancel` on the table", connector)
		all = append(all, f)
	}
	if t.RowsToReread > 0 {
		all = append(all, counted(toReread, int64(t.RowsToReread), "large values could not be read while the table was locked"))
	}
	if a := t.Audit; a != nil && a.Failure != "" {
		all = append(all, plain(auditFailed, a.Failure))
	}
	if a := t.Audit; a != nil && a.Overdue {
		f := plain(auditOverdue, "audits are stopped, paused, or too slow for their interval")
		f.detail = fmt.Sprintf("%s has not been audited for %s", t.Name, duration(a.AgeSeconds))
		f.line = f.detail
		all = append(all, f)
	}
	return all
}

func (t Table) problemFlag() flag {
	p := t.Problem
	f := flag{label: notDelivered, name: t.Name, line: p.Error(), why: string(p.Reason), detail: p.Detail, fix: p.Remedy}
	if t.Retry == nil {
		return f
	}
	when := "due now"
	if t.Retry.Seconds > 0 {
		when = "in " + duration(t.Retry.Seconds)
	}
	// A refusal of Kafka or the registry names a topic or subject, and not the table.
	f.label, f.line, f.nextTry = setAside, t.Name+": "+f.line, when+", after "+report.Count(t.Retry.Failures, "failure")
	return f
}
