package sequencer

import (
	"errors"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/snapshot"
)

// ListLeftovers asks for keys under which a shared topic has rows with a tag. First begins
// a new list, and each later question takes more of it. Only one is open at a time.
type ListLeftovers struct {
	then
	Table config.TableName
	Topic string
	Tag   record.Tag
	First bool

	// Keys is empty at the end of the list.
	Keys []snapshot.Ghost
}

// vacate notes the rows of tables that a poll no longer has, to be deleted from their
// shared topics. A table that the file has let go keeps its rows.
func (ts *tableSet) vacate(poll *Poll) {
	var exists map[config.TableName]bool
	for _, t := range ts.inOrder() {
		stored := &t.stored
		if !stored.Idle || stored.History.Route.Value == "" || t.poll > poll.Serial || !ts.config.Selects(stored.Name) || stored.Topic != t.route.Topic {
			continue
		}
		if exists == nil {
			exists = make(map[config.TableName]bool, len(poll.Names))
			for _, name := range poll.Names {
				exists[name] = true
			}
		}
		if exists[stored.Name] {
			continue
		}
		route := &stored.History.Route
		// Its last changes went out under the file's tag, even if no poll was left to store that.
		if tag := t.route.Tag; tag.Field == route.Field && tag.Value != route.Value && !ts.tagged(stored.Topic, tag.Value) {
			*route = tables.Vacate(*route)
			route.Value = tag.Value
		}
		*route = tables.Vacate(*route)
		ts.save(t)
		ts.noteLeftovers(t)
	}
}

// tagged reports whether a table owns the rows of a topic that have a value in their tag.
func (ts *tableSet) tagged(topic, value string) bool {
	for _, t := range ts.byName {
		if t.stored.Topic == topic && (t.stored.History.Route.Value == value || !t.stored.Idle && t.route.Tag.Value == value) {
			return true
		}
	}
	return false
}

func (ts *tableSet) noteLeftovers(t *table) {
	if len(t.stored.History.Route.Leftovers) > 0 && !slices.Contains(ts.vacated, t) {
		ts.vacated = append(ts.vacated, t)
	}
}

// claimTag makes the rows with a table's tag its own, once it is admitted. If they were
// another table's, a repair removes those that it lacks.
func (ts *tableSet) claimTag(t *table, old offsets.Table, copied bool) {
	ts.noteLeftovers(t)
	value := t.stored.History.Route.Value
	if t.route.Shared() && !t.mirrors() {
		value = t.route.Tag.Value
	}
	if value == "" || !old.Idle && old.Topic == t.stored.Topic && old.Settings == t.stored.Settings {
		return
	}
	inherits := false
	for _, other := range ts.byName {
		route := &other.stored.History.Route
		if other != t && other.stored.Topic == t.stored.Topic && (route.Value == value || slices.Contains(route.Leftovers, value)) {
			*route, inherits = tables.Claim(*route, value), true
			ts.save(other)
		}
	}
	if inherits || slices.Contains(old.History.Route.Leftovers, value) {
		ts.claims++
	}
	if inherits && t.mirrors() {
		ts.wanted = append(ts.wanted, offsets.Entry{TableName: t.stored.Name, Repair: true, DeletesOnly: !copied})
	}
}

// removals deletes the rows that tables have left in shared topics, one tag at a time.
// It needs no window: no change has the tag, and a table that takes it over ends the removal.
type removals struct {
	*shared
	tables   *tableSet
	backfill *backfill
	current  *removal
	asking   bool
}

type removal struct {
	table *table
	topic string
	tag   record.Tag
	// claims is that of the tables when it began.
	claims uint64
	// batch is the one that must be durable before the topic is read.
	batch         uint64
	listing, done bool
	keys          []snapshot.Ghost
	deleted       int
}

func (rs *removals) busy() bool {
	return !rs.paused() && slices.ContainsFunc(rs.tables.vacated, rs.due)
}

// due is false while a table rests after a failure.
func (rs *removals) due(t *table) bool {
	return len(t.stored.History.Route.Leftovers) > 0 && !rs.now.Before(t.stored.History.Retry.At)
}

// steer goes on as far as it can, between transactions.
func (rs *removals) steer() error {
	if len(rs.tables.vacated) == 0 || rs.paused() {
		return nil
	}
	// The deletes that are out already must be in the topic when it is read again.
	if r := rs.current; r == nil || r.claims != rs.tables.claims || r.topic != r.table.stored.Topic {
		rs.start()
	}
	r := rs.current
	if r == nil || rs.asking || rs.out.acked < r.batch || rs.out.size >= rs.out.limit/2 {
		return nil
	}
	switch err := rs.emitKeys(r); {
	case errors.Is(err, errLater):
	case err != nil:
		return rs.fail(r, err)
	case r.done:
		rs.finish(r)
		return rs.steer()
	default:
		rs.list(r)
	}
	return nil
}

func (rs *removals) start() {
	ts := rs.tables
	rs.current, ts.vacated = nil, slices.DeleteFunc(ts.vacated, func(t *table) bool { return len(t.stored.History.Route.Leftovers) == 0 })
	at := slices.IndexFunc(ts.vacated, rs.due)
	if at < 0 {
		return
	}
	t := ts.vacated[at]
	route := t.stored.History.Route
	ts.mark()
	rs.current = &removal{table: t, topic: t.stored.Topic, tag: record.Tag{Field: route.Field, Value: route.Leftovers[0]}, claims: ts.claims, batch: rs.out.taken + 1}
	rs.log.Info("deleting the table's former rows from the shared topic", "table", t.stored.Name, "topic", t.stored.Topic)
}

func (rs *removals) list(r *removal) {
	q := &ListLeftovers{Table: r.table.stored.Name, Topic: r.topic, Tag: r.tag, First: !r.listing}
	q.then = func(err error) error {
		switch rs.asking = false; {
		case r != rs.current:
		case err != nil:
			return rs.fail(r, err)
		default:
			r.keys, r.done = q.Keys, len(q.Keys) == 0
		}
		return nil
	}
	r.listing, rs.asking = true, true
	rs.ask(q)
}

func (rs *removals) emitKeys(r *removal) error {
	if len(r.keys) == 0 {
		return nil
	}
	encoder, err := rs.tables.encoders.compile(rs.layout(r))
	if err != nil {
		return err
	}
	ev := rs.ownEvent()
	ev.Op = record.Delete
	for _, ghost := range r.keys {
		ev.Key, ev.Partition = ghost.Key, ghost.Partition
		if err := rs.tables.leaveOutRow(r.table, encoder, &ev, rs.emit(r.table, encoder, &ev)); err != nil {
			return err
		}
	}
	r.keys, r.deleted = nil, r.deleted+len(r.keys)
	rs.tables.mark()
	return nil
}

// layout is for deletes, which show no row but may have a schema. A table that was dropped
// before this epoch has no plan, and borrows the columns of another in its topic.
func (rs *removals) layout(r *removal) record.Table {
	layout := record.Table{Topic: r.topic}
	for _, t := range []*table{rs.tables.writers[r.topic], r.table} {
		if t != nil && t.plan != nil && t.plan.Topic == r.topic {
			layout = t.plan.Layout()
		}
	}
	layout.Name, layout.Tag = r.table.stored.Name, r.tag
	return layout
}

func (rs *removals) finish(r *removal) {
	stored := &r.table.stored
	if stored.History.Route = tables.Claim(stored.History.Route, r.tag.Value); stored.Idle {
		stored.History.Retry = history.Retry{}
	}
	rs.log.Info("deleted the table's former rows from the shared topic", "table", stored.Name, "rows", r.deleted)
	rs.current = nil
	rs.tables.save(r.table)
	rs.tables.mark()
}

// fail is nil if the table was set aside. The removal then begins again after its rest.
func (rs *removals) fail(r *removal, failure error) error {
	rs.current = nil
	return rs.backfill.setAside(r.table, failure)
}
