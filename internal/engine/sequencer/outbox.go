package sequencer

import (
	"cmp"
	"errors"
	"slices"

	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// outboxes is the part of the tables' state that only outboxes have.
type outboxes struct {
	names tables.Names
	// poll is the latest, and ofTables has the topics of its tables once a row has needed them.
	poll     *Poll
	ofTables tables.TopicSet
	// backfilling are the outboxes that have old rows to send.
	backfilling []*table
	streamed    streamedRows
}

func (ts *tableSet) restoreOutboxes(state *offsets.State) {
	o := &ts.outboxes
	o.names, o.streamed = tables.NewNames(ts.config, ts.store.Topic()), restoreStreamed(state.Streamed)
	for _, t := range ts.inOrder() {
		h := t.stored.History.Outbox
		if h != nil && t.stored.Topic == t.route.Topic {
			o.names.Restore(t.stored.Topic, h.Topics)
		}
		if h != nil && !t.route.Outbox && !t.stored.Idle {
			ts.retire(t, nil, "it is no longer an outbox")
		}
		if t.sendsOldRows() {
			o.backfilling = append(o.backfilling, t)
		}
	}
}

// follow takes the latest poll.
func (o *outboxes) follow(poll *Poll) { o.poll, o.ofTables = poll, nil }

// topicsOfTables includes those of tables that have left, and of those that have yet to be admitted.
func (ts *tableSet) topicsOfTables() tables.TopicSet {
	o := &ts.outboxes
	if o.ofTables == nil {
		o.ofTables = tables.TopicSet{}
		for _, def := range o.poll.Tables {
			o.ofTables.Add(record.Topic(ts.config, def.Name))
		}
		for _, t := range ts.byName {
			if t.stored.History.Outbox == nil {
				o.ofTables.Add(t.stored.Topic)
			}
		}
	}
	return o.ofTables
}

// reviewOutbox admits an outbox. Each event finds its own topic, so the table's stored state
// has only a stand-in for that.
func (ts *tableSet) reviewOutbox(t *table, plan *tables.Plan, poll *Poll) error {
	if !record.IsTemplate(plan.Topic) { // consumers can have it before the first event
		topic, err := ts.outboxTopic(t, plan.Topic, plan.Compacted())
		if err != nil {
			return err
		}
		if problem := cmp.Or(topic.Refusal, plan.TopicProblem(topic.Topic)); problem != nil && !ts.config.Isolate {
			return problem
		}
	}
	return ts.admit(t, plan, Provided{Topic: kafka.Topic{Name: plan.Topic, ID: "outbox", Partitions: 1}}, poll)
}

func (ts *tableSet) outboxTopic(t *table, name string, compacted bool) (Provided, error) {
	return ts.topics.get(name, func() kafka.TopicSpec { return tables.TopicSpec(ts.config, t.stored.Name, name, compacted) }, false)
}

// changeOutbox stores a change to what only an outbox has.
func (ts *tableSet) changeOutbox(t *table, change func(*history.Outbox)) {
	var next history.Outbox
	if old := t.stored.History.Outbox; old != nil {
		next = *old
	}
	change(&next)
	t.stored.History.Outbox = &next
	ts.save(t)
}

// respondOutbox does what an outbox needs after it has been admitted.
func (ts *tableSet) respondOutbox(t *table, old offsets.Table) {
	switch r := tables.RespondOutbox(old, t.stored); {
	case r.New:
		t.stored.NeedsBackfill, t.stored.Copied = "", false
		if ts.config.Backfills(t.stored.Name) && !ts.wasOutbox(t) {
			ts.wantOldRows(t)
		} else if old.Problem != nil {
			ts.report(t, tables.OutboxMissedEvents)
		}
	case r.Missed:
		ts.stopOldRows(t)
		t.stored.History.Retry.Failures = 0
		ts.report(t, tables.OutboxMissedEvents)
	case r.Rekeyed:
		ts.stopOldRows(t)
	}
}

// wasOutbox reports whether the table has sent events under another name.
func (ts *tableSet) wasOutbox(t *table) bool {
	return slices.ContainsFunc(ts.inOrder(), func(other *table) bool {
		return other != t && other.stored.History.Outbox != nil && other.stored.Catalog.OID == t.stored.Catalog.OID
	})
}

// event emits an insert into an outbox.
func (cs *changes) event(r *relation, m *wal.Message) error {
	if m.New.Len() != len(r.Columns) {
		return errProtocol("a row whose columns do not match its table")
	}
	t, c, ev := r.table, &cs.current, cs.pos.changeEvent(m)
	c.tuples[1] = m.New.Unpack(c.tuples[1])
	c.after, ev.Op, ev.After = c.tuples[1], record.Create, c.tuples[1]
	if err := cs.tables.emitEvent(t, r.outbox, &ev); err != nil {
		return err
	}
	if t.sendsOldRows() {
		cs.tables.noteStreamed(t, r.key, ev.After)
	}
	cs.notePublished(r, c)
	return cs.backfill.follow()
}

// emitEvent appends the event of an outbox's row, or else the notice that it is left out.
func (ts *tableSet) emitEvent(t *table, encoder *record.OutboxEncoder, ev *record.Event) error {
	topic, err := ts.eventTopic(t, encoder, ev.After)
	before := ts.out.extent()
	if ev.Now = ts.now; err == nil {
		err = encoder.Append(&ts.out.Buffer, ev, &topic)
	}
	if size, fits := ts.out.weigh(before, topic.MaxBytes); !fits {
		halt := fault.New(fault.RecordTooLarge, "an event of %s at %s has %d bytes, but topic %q takes %d", t.stored.Name, wal.LSN(ev.CommitLSN), size, topic.Name, topic.MaxBytes)
		err = &record.ValueError{Halt: halt.WithRecord(topic.Name, size).Fix("raise the topic's max.message.bytes"), Column: encoder.Largest(ev.After), Size: size}
	}
	if err != nil {
		return ts.leaveOutRow(t, encoder.Rows, ev, err)
	}
	ts.noteRecords(t, ev, before)
	ts.noteEvent(t.stored.Name, ev)
	return nil
}

// eventTopic returns the topic for a row, which is created if need be.
func (ts *tableSet) eventTopic(t *table, encoder *record.OutboxEncoder, r row.Tuple) (kafka.Topic, error) {
	if !record.IsTemplate(t.route.Topic) {
		return ts.usableTopic(t, t.route.Topic, func() error { return &record.ValueError{Halt: tables.CompactedEvents(t.stored.Name, t.route.Topic)} })
	}
	name, err := ts.nameTopic(t, encoder, r)
	if err != nil {
		return kafka.Topic{}, err
	}
	topic, err := ts.usableTopic(t, name.Topic, func() error { // any connector's offsets and most of its tables are in such topics
		return encoder.BadTopic(r, "names a topic that is compacted, so it is either in use for something else or would lose events",
			`give the outbox's topic a prefix that no other topic has; if you want compaction, set "cleanup.policy" in its topics block`)
	})
	switch {
	case name.Stored || errors.Is(err, errLater):
	case err != nil:
		ts.outboxes.names.Release(name)
	default: // the topic exists now, so it counts even if the event is left out
		name.Stored = true
		ts.changeOutbox(t, func(h *history.Outbox) { h.Topics = append(slices.Clip(h.Topics), name.Topic) })
	}
	return topic, err
}

// usableTopic fails for a topic that Kafka refuses, and with compacted for one that should not be.
func (ts *tableSet) usableTopic(t *table, name string, compacted func() error) (kafka.Topic, error) {
	compacts := t.route.Compacts(t.stored.Key)
	topic, err := ts.outboxTopic(t, name, compacts)
	switch {
	case topic.Refusal != nil:
		err = &record.ValueError{Halt: topic.Refusal}
	case topic.Compacted && !compacts:
		err = compacted()
	}
	return topic.Topic, err
}

func (ts *tableSet) nameTopic(t *table, encoder *record.OutboxEncoder, r row.Tuple) (*tables.Name, error) {
	text, err := encoder.Topic(r)
	if err != nil {
		return nil, err
	}
	if name := ts.outboxes.names.Find(t.route.Topic, text); name != nil {
		return name, nil
	}
	name, refusal := ts.outboxes.names.Take(ts.config.Table(t.stored.Name).Outbox, string(text), ts.topicsOfTables())
	if refusal != nil {
		return nil, encoder.BadTopic(r, refusal.What, refusal.Remedy)
	}
	return name, nil
}
