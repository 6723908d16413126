package sequencer

import (
	"cmp"
	"errors"
	"hash/crc32"
	"reflect"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
)

// round is a series of reviews. One that has to wait does not hold up the next, so
// their questions are asked together.
type round struct{ err error }

// goesOn notes a result, and reports false for a halt.
func (r *round) goesOn(err error) bool {
	if err != nil {
		r.err = err
	}
	return err == nil || errors.Is(err, errLater)
}

// reviewUrgent reviews the tables of a poll that do not wait for the stream to reach it.
func (ts *tableSet) reviewUrgent(poll *Poll) error {
	var r round
	if ts.outboxes.follow(poll); !r.goesOn(ts.topics.provideOwn()) {
		return r.err
	}
	for _, t := range ts.inOrder() {
		switch {
		case t.stored.Idle:
		case !ts.config.Selects(t.stored.Name):
			ts.retire(t, nil, "it no longer matches `tables`")
		case t.route.Outbox:
		case !r.goesOn(ts.refreshTopic(t, poll)):
			return r.err
		}
	}
	for _, def := range poll.Tables {
		if ts.urgent(def) && !r.goesOn(ts.review(def, poll)) {
			break
		}
	}
	return r.err
}

// refreshTopic makes sure that the stream has a topic for a table, even one that is dropped.
func (ts *tableSet) refreshTopic(t *table, poll *Poll) error {
	name := t.stored.Topic
	if ts.topics.deleted[name] && t.stored.TopicID == kafka.NoTopicID {
		t.stored.TopicID = "deleted" // the next one will have no id either
		ts.save(t)
	}
	topic, err := ts.topics.get(name, func() kafka.TopicSpec {
		return tables.TopicSpec(ts.config, t.stored.Name, name, t.route.Compacts(t.stored.Key))
	}, false)
	switch {
	case err != nil:
		return err
	case topic.Refusal != nil:
		return handled(ts.setAside(t, topic.Refusal))
	case topic.ID != t.stored.TopicID && poll.byOID[t.stored.Catalog.OID] == nil:
		t.stored.Partitions = topic.Partitions
	}
	t.maxBytes = topic.MaxBytes
	return nil
}

// urgent is false for most tables with a problem, since the stream can be delivered up to
// the DDL that caused it. But no change may go out by settings that have not been stored:
// if the file were changed back, nothing would repair the topic.
func (ts *tableSet) urgent(def *catalog.Table) bool {
	t := ts.byName[def.Name]
	outbox := t != nil && t.route.Outbox // which needs no grant to be read
	if def.Problem != nil || def.Unreadable != nil && !outbox {
		return t != nil && !outbox && def.OID != 0 && ts.reconfigured(t)
	}
	if t == nil || t.stored.Topic == "" {
		return ts.routes[def.OID] == nil
	}
	stored := &t.stored
	if outbox { // no backfill would make up for the events that it misses while it waits
		return stored.Catalog.OID == 0 || ts.reconfigured(t) || stored.Idle && stored.Problem != nil || !stored.Idle && stored.History.Outbox == nil
	}
	topic, known := ts.topics.known[stored.Topic]
	return stored.Catalog.OID == 0 || ts.reconfigured(t) || !stored.Idle && known && (stored.TopicID != topic.ID || stored.Partitions != topic.Partitions)
}

// reconfigured reports whether a table that is delivered was stored under another file.
func (ts *tableSet) reconfigured(t *table) bool {
	stored := &t.stored
	return !stored.Idle &&
		(stored.Topic != t.route.Topic || stored.Settings != tables.Settings(ts.config, stored.Name) || stored.History.Route.Events == t.mirrors())
}

// reviewAll applies a poll that the stream has reached.
func (ts *tableSet) reviewAll(poll *Poll) error {
	var r round
	ts.retrying = false
	for _, def := range poll.Tables {
		if !r.goesOn(ts.review(def, poll)) {
			break
		}
	}
	if r.err != nil {
		return r.err
	}
	for _, t := range ts.inOrder() {
		if t.poll > poll.Serial {
			continue
		}
		if t.poll < poll.Serial && !t.removalFailed() {
			ts.retire(t, nil, whyLeft(t.stored, poll))
		}
		// A partition that the stream has just shown can be newer than the poll.
		dropped := func(h history.Hidden) bool {
			_, exists := poll.Names[h.OID]
			return !exists && t.stored.History.Published.Leaves[h.OID] == 0
		}
		if hidden := t.stored.History.Hidden; slices.ContainsFunc(hidden, dropped) {
			ts.hide(t, slices.DeleteFunc(slices.Clone(hidden), dropped))
		}
	}
	ts.followJoins(poll)
	ts.vacate(poll)
	ts.forgetSeen(poll)
	return nil
}

// removalFailed reports whether a table's Problem is why its rows are still in a shared topic.
func (t *table) removalFailed() bool {
	h := &t.stored.History
	return t.stored.Idle && len(h.Route.Leftovers) > 0 && h.Retry.Failures > 0
}

func whyLeft(t offsets.Table, poll *Poll) string {
	switch name, exists := poll.Names[t.Catalog.OID]; {
	case !exists:
		return "it was dropped"
	case name != t.Name:
		return "it was renamed to " + name.String()
	}
	return "it is no longer in the publication as a table of its own"
}

// review brings a table in step with its definition in a poll. If it returns errLater,
// it has changed nothing.
func (ts *tableSet) review(def *catalog.Table, poll *Poll) error {
	t := ts.named(def.Name)
	if t.poll > poll.Serial {
		return nil
	}
	plan := tables.NewPlan(ts.config, def, t.stored)
	if ts.resting(t) {
		t.poll, ts.retrying = poll.Serial, true
		ts.hide(t, tables.Hold(plan, t.stored.History.Hidden))
		return nil
	}
	problem := cmp.Or(tables.Problem(ts.config, plan, t.stored, ts.exclusions), ts.outboxes.names.Problem(plan))
	if problem != nil || def.Membership == "" {
		return ts.leaveOut(t, plan, problem, poll)
	}
	if plan.Outbox {
		return ts.failed(t, ts.reviewOutbox(t, plan, poll), poll)
	}
	topic, err := ts.topics.get(plan.Topic, func() kafka.TopicSpec { return tables.TopicSpec(ts.config, def.Name, plan.Topic, plan.Compacted()) }, t.stored.Topic == "")
	switch {
	case err != nil:
		return err
	case topic.Refusal != nil && (!t.stored.Idle || ts.firstRun || ts.config.Isolate):
		return ts.failed(t, topic.Refusal, poll)
	case topic.Refusal != nil:
		return ts.leaveOut(t, plan, topic.Refusal, poll)
	}
	if problem := plan.TopicProblem(topic.Topic); problem != nil {
		return ts.leaveOut(t, plan, problem, poll)
	}
	return ts.failed(t, ts.admit(t, plan, topic, poll), poll)
}

// failed sets a table aside for a halt in its review. Any other result it passes on.
func (ts *tableSet) failed(t *table, result error, poll *Poll) error {
	if result = ts.setAside(t, result); errors.Is(result, errSetAside) {
		t.poll, ts.retrying = poll.Serial, true
	}
	return handled(result)
}

// leaveOut retires a table that is in the catalog. One that is named outright halts, as
// does an outbox that is being delivered, unless the connector isolates errors.
func (ts *tableSet) leaveOut(t *table, plan *tables.Plan, problem *fault.Halt, poll *Poll) error {
	// A table that was delivered may be between its DROP and its CREATE.
	dropped := plan.Def.OID == 0 && t.stored.Topic != ""
	if problem != nil && !dropped && !ts.config.Isolate && (plan.Outbox && !t.stored.Idle || slices.Contains(ts.config.Named(), t.stored.Name)) {
		return tables.SuggestIsolate(problem)
	}
	t.poll = poll.Serial
	ts.hide(t, tables.Hold(plan, t.stored.History.Hidden))
	ts.retire(t, problem, "it is not in the publication")
	return nil
}

// admit has a table delivered by a plan.
func (ts *tableSet) admit(t *table, plan *tables.Plan, topic Provided, poll *Poll) error {
	def, old := plan.Def, t.stored
	facts := tables.Facts{Topic: topic.Topic, Sees: ts.seenBy(poll), Backfilling: ts.backfilling(t)}
	if other := ts.writers[topic.Name]; other != nil && other != t {
		facts.TopicTaken = !plan.Shared() || other.stored.History.Route.Field == ""
	}
	if !ts.pos.reached(poll.At) {
		facts.Ahead = poll.At
	}
	next, verdict, err := tables.Follow(old, plan, facts)
	if err != nil {
		return err
	}
	next.History.Hidden = ts.exclusions.Admit(plan, old.History.Hidden, facts.Ahead != 0)
	_, next.History.Block = ts.config.Overrides[def.Name]

	// A key's schema can change with any of it, or with an enum's labels, and its id with the registry.
	var encoder *record.Encoder
	if records := ts.config.Records; !plan.Outbox && (!reflect.DeepEqual(old, next) || t.plan == nil && (records.Registry != nil || records.KeySchemas)) {
		if encoder, err = ts.encoders.compile(plan.Layout()); err != nil {
			return err
		}
		next.KeyForm = crc32.ChecksumIEEE([]byte(encoder.KeyForm()))
		if next.KeyForm != old.KeyForm && verdict.Need < tables.Copy {
			verdict = tables.Verdict{Need: tables.Prune, Why: "the schema of its key has changed"}
		}
	}

	if old.Catalog.Altered != next.Catalog.Altered || verdict.Need != tables.Nothing {
		ts.altered = ts.now
	}
	if verdict.Need == tables.Void {
		next.History.Unfilled = nil
	}
	ts.takeOver(t, def, poll)
	if t.plan != nil && (t.plan.Def.Shape != def.Shape || verdict.Need >= tables.Copy) {
		t.version++
	}
	t.plan, t.poll, t.maxBytes, ts.writers[topic.Name] = plan, poll.Serial, topic.MaxBytes, t
	ts.update(t, next)
	if ts.noteJoin(t, old, poll); plan.Outbox {
		ts.respondOutbox(t, old)
		return nil
	}

	response := tables.Respond(ts.config, plan, verdict, tables.Situation{
		Backfilling: facts.Backfilling, WasKeyed: len(old.Key) > 0 || old.Topic == "", Recreated: old.Catalog.OID != def.OID, WasEmpty: old.Copied && old.Rows == 0,
	})
	ts.respond(t, response, verdict)
	if !response.Copy && (verdict.Need >= tables.Copy || old.Catalog.Order != next.Catalog.Order) {
		ts.restartChosen(t)
	}
	ts.claimTag(t, old, response.Copy)
	if verdict.Need == tables.Copy && old.Topic == "" && response.Copy && topic.HasRecords && plan.Keyed() && plan.Mirror() {
		ts.log.Info("the topic has records already, so keys that are not in the table will be deleted after the backfill", "table", def.Name)
		ts.wanted = append(ts.wanted, offsets.Entry{TableName: def.Name, Repair: true, Optional: true})
	}
	if !response.Truncate {
		return nil
	}
	return ts.emitTruncate(t, encoder, ts.ownEvent())
}

// backfilling reports whether DDL makes a table's backfill start over. A repair that follows
// DDL by itself need not turn into one, and a backfill of chosen rows never does.
func (ts *tableSet) backfilling(t *table) bool {
	chosen := len(t.chosen)
	return t.copies > chosen || t.entries > chosen && !ts.config.RepairSchemaChanges && ts.config.Records.Truncate != config.TruncateDelete && !ts.config.Isolate && !t.route.Shared()
}

// takeOver ends other tables' claims on the relations of a table that is admitted.
func (ts *tableSet) takeOver(t *table, def *catalog.Table, poll *Poll) {
	if other := ts.routes[def.OID]; other != nil && other != t && other.stored.Catalog.OID == def.OID {
		other.poll = max(other.poll, poll.Serial)
		ts.retire(other, nil, "it was renamed to "+def.Name.String())
	}
	release := func(oid uint32) {
		for _, name := range ts.exclusions.Others(oid, def.Name) {
			other := ts.byName[name]
			ts.hide(other, tables.Without(other.stored.History.Hidden, def))
		}
	}
	release(def.OID)
	for _, leaf := range def.Leaves {
		release(leaf.OID)
	}
}

func (ts *tableSet) respond(t *table, r tables.Response, v tables.Verdict) {
	if r == (tables.Response{}) {
		return
	}
	name, why := t.stored.Name, v.Why
	t.doubts++
	ts.save(t)
	if r.Copy {
		if t.stored.Copied = false; why != "" {
			ts.log.Warn("table will be backfilled again", "table", name, "cause", why)
		}
	}
	if ts.want(t, r.Copy, r.Repair); r.DeletesOnly {
		ts.wanted[len(ts.wanted)-1].DeletesOnly = true
	}
	if r.Copy && r.Repair { // in case the repair is cancelled
		t.stored.NeedsBackfill = why
	}
	if r.Report {
		ts.report(t, why)
	}
	if r.Check {
		ts.log.Info("table will be compared with its topic", "table", name, "cause", why)
		t.stored.History.Unlikely = v.Need == tables.Unlikely && (t.stored.Check == "" || t.stored.History.Unlikely)
		if t.stored.Check == "" {
			t.doubted, ts.doubted = ts.now, append(ts.doubted, t)
		}
		t.stored.Check = why
	}
}
