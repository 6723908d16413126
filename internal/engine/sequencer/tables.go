package sequencer

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/engine/meter"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// table is a table that is delivered, or once was.
type table struct {
	stored offsets.Table
	route  tables.Route
	// plan is from the last poll that was applied to the table, and poll is its serial.
	// Until there is one, the stream is served from what is stored.
	plan     *tables.Plan
	poll     uint64
	maxBytes int
	// metered is nil until the table has a record.
	metered *meter.Table
	// version grows when a read by the last plan is of no more use.
	version uint64
	// doubts counts the DDL that may have changed its rows.
	doubts uint64
	// doubted is when its Check was set.
	doubted time.Time
	// entries counts its entries that remain in the token.
	entries int
	// wholes counts those among them that make every row right, and copies those that walk its key.
	wholes, copies int
	// chosen has the conditions of those copies that have some.
	chosen []string
	// unacked counts its chunks that are emitted but not yet durable.
	unacked int
	// failedHere says that it was set aside in this epoch.
	failedHere bool
	// turns counts how often it has let other backfills go first.
	turns         int
	leftOutLogged time.Time
	unsaved       bool
	join          join
}

func (t *table) keyed() bool { return len(t.stored.Key) > 0 }

// mirrors is false for a table whose topic is an event topic.
func (t *table) mirrors() bool { return t.route.Mirrors(t.stored.Key) }

// reportedForDDL leaves out the reports that the operator has chosen to get.
func (t *table) reportedForDDL() bool {
	why := t.stored.NeedsBackfill
	return !t.stored.Idle && why != "" && why != cancelled && why != auditCause(t.stored.History.Audit)
}

// tableSet owns the state of the tables.
type tableSet struct {
	*shared
	// noted is noteCommit's, by transaction.
	noted    map[uint32]wal.LSN
	topics   *topics
	encoders *encoders

	byName map[config.TableName]*table
	// routes finds a table that is not idle by its OID or a partition's.
	routes map[uint32]*table
	// writers has the last table to write to each topic.
	writers    map[string]*table
	exclusions tables.Exclusions
	outboxes   outboxes
	// revision grows when what was compiled from a table may be out of date.
	revision uint64
	changed  bool

	// unsaved go into the output at the next mark.
	unsaved []*table
	// wanted are the entries that the next token will add.
	wanted []offsets.Entry
	// doubted are the tables that may have a Check, and joiners those that may be Joining.
	doubted, joiners []*table
	// vacated are those that may have Leftovers. claims counts how often a table has taken
	// over a tag whose rows were to be deleted.
	vacated []*table
	claims  uint64
	// firstRun is set during the first reviews of a connector that has stored no table.
	firstRun   bool
	streamFrom wal.LSN
	// reconnected is Options.Reconnected.
	reconnected bool
	// retrying says that the last poll found a table that waits to be tried again.
	retrying bool
	// altered is when a poll last found DDL on a table.
	altered time.Time
}

func newTableSet(s *shared, topics *topics, encoders *encoders, state *offsets.State, first *Poll, streamFrom wal.LSN) tableSet {
	ts := tableSet{
		shared: s, topics: topics, encoders: encoders, streamFrom: streamFrom, firstRun: len(state.Tables) == 0,
		byName: map[config.TableName]*table{}, writers: map[string]*table{}, exclusions: tables.Exclusions{},
	}
	for name, stored := range state.Tables {
		ts.byName[name] = &table{stored: tables.Upgrade(s.config, stored, first.Catalog), route: tables.RouteOf(s.config, name)}
	}
	queued := map[config.TableName]bool{}
	for _, entry := range state.Token.Remaining() {
		queued[entry.TableName] = true
	}
	for _, t := range ts.inOrder() {
		if last := ts.writers[t.stored.Topic]; last == nil || last.stored.Idle {
			ts.writers[t.stored.Topic] = t
		}
		ts.exclusions.Replace(t.stored.Name, nil, t.stored.History.Hidden)
		if !state.Tables[t.stored.Name].History.Kept {
			ts.save(t)
		}
		if s.config.RepairSchemaChanges && s.config.Backfills(t.stored.Name) && !t.route.Outbox && t.reportedForDDL() && !queued[t.stored.Name] {
			t.stored.Check = t.stored.NeedsBackfill // before the setting was made
		}
		if t.stored.Check != "" {
			t.doubted, ts.doubted = s.now, append(ts.doubted, t)
		}
		if ts.noteLeftovers(t); t.stored.History.Joining {
			ts.joiners = append(ts.joiners, t)
		}
	}
	ts.restoreOutboxes(state)
	ts.reroute()
	return ts
}

// named returns the table with a name. One that is new to us is idle.
func (ts *tableSet) named(name config.TableName) *table {
	if ts.byName[name] == nil {
		ts.byName[name] = &table{stored: offsets.Table{Name: name, Idle: true, History: history.Table{Kept: true}}, route: tables.RouteOf(ts.config, name)}
	}
	return ts.byName[name]
}

// inOrder returns the tables by name, so that the output does not depend on a map's order.
func (ts *tableSet) inOrder() []*table {
	return slices.SortedFunc(maps.Values(ts.byName), func(a, b *table) int {
		return cmp.Or(cmp.Compare(a.stored.Name.Schema, b.stored.Name.Schema), cmp.Compare(a.stored.Name.Table, b.stored.Name.Table))
	})
}

func (ts *tableSet) reroute() {
	ts.routes, ts.revision, ts.changed = map[uint32]*table{}, ts.revision+1, false
	for _, t := range ts.byName {
		for oid := range t.stored.Catalog.Files {
			if !t.stored.Idle && ts.routes[oid] == nil {
				ts.routes[oid] = t
			}
		}
		if !t.stored.Idle {
			ts.routes[t.stored.Catalog.OID] = t
		}
	}
}

// save has a table's state go out with the records that led to it.
func (ts *tableSet) save(t *table) {
	ts.noteCommit()
	if !t.unsaved {
		t.unsaved, ts.unsaved = true, append(ts.unsaved, t)
	}
}

// mark lets a batch end here.
func (ts *tableSet) mark() {
	for _, t := range ts.unsaved {
		t.unsaved = false
		ts.out.put(ts.store.Table(t.stored))
	}
	ts.unsaved = ts.unsaved[:0]
	ts.outboxes.streamed.save(ts.store, &ts.out)
	ts.out.mark(ts.pos.at)
}

// update stores a new state of a table, if it is one.
func (ts *tableSet) update(t *table, next offsets.Table) {
	if !reflect.DeepEqual(t.stored, next) {
		ts.exclusions.Replace(next.Name, t.stored.History.Hidden, next.History.Hidden)
		t.stored, ts.changed = next, true
		ts.save(t)
	}
}

func (ts *tableSet) hide(t *table, hidden []history.Hidden) {
	if !slices.Equal(t.stored.History.Hidden, hidden) {
		next := t.stored
		next.History.Hidden = hidden
		ts.update(t, next)
	}
}

// hideLeaf extends a table's exclusions to a partition that no poll has seen in it. The
// partition may have been detached since, and taken for a new table.
func (ts *tableSet) hideLeaf(t *table, leaf uint32) {
	if _, known := t.stored.Catalog.Files[leaf]; known || len(ts.exclusions[leaf]) > 0 {
		return
	}
	hidden := tables.Select(ts.config, t.stored.Name).InLeaf(leaf)
	if hidden == nil {
		return
	}
	ts.hide(t, slices.Concat(t.stored.History.Hidden, hidden))
	if other := ts.routes[leaf]; other != nil && other != t {
		ts.retire(other, nil, "it was a partition of "+t.stored.Name.String())
	}
}

// retire stops delivering a table's changes, for a problem or because it has left.
func (ts *tableSet) retire(t *table, problem *fault.Halt, left string) {
	next := t.stored
	switch {
	case problem != nil:
		if next.Left = ""; next.Problem == nil || *next.Problem != *problem {
			ts.log.Error("table is not delivered", "table", next.Name, "reason", problem.Reason, "detail", problem.Detail, "remedy", problem.Remedy)
		}
	case !next.Idle || next.Problem != nil && next.Topic != "":
		ts.log.Warn("table is no longer replicated, so its topic gets no more records", "table", next.Name, "cause", left)
		next.Left = left
	}
	next.Idle, next.Problem, next.Check = true, problem, ""
	next.History.Published, next.History.Unfilled, next.History.Parked = history.Published{}, nil, history.Parked{} // it is pruned if it comes back
	t.version++
	ts.update(t, next)
}

// want asks the next token for a backfill of a table, a repair, or the one after the other.
// An event topic is never repaired, and an outbox is backfilled only by wantOldRows.
func (ts *tableSet) want(t *table, backfill, repair bool) {
	if t.route.Outbox {
		return
	}
	if backfill {
		ts.unpark(t)
		ts.wanted = append(ts.wanted, offsets.Entry{TableName: t.stored.Name})
	}
	if repair && t.mirrors() {
		ts.wanted = append(ts.wanted, offsets.Entry{TableName: t.stored.Name, Repair: true})
	}
	// Either does the work of a check. A table without a key starts with a truncate record.
	if t.stored.Check != "" && (repair || !t.keyed()) {
		t.stored.Check = ""
		ts.save(t)
	}
}

// repair asks the next token for a repair that the operator has not asked for. A table
// without a key can only be backfilled.
func (ts *tableSet) repair(t *table) {
	if ts.want(t, !t.keyed(), t.keyed()); t.keyed() && t.mirrors() {
		ts.wanted[len(ts.wanted)-1].Optional = true
	}
}

// report tells the operator that a table needs a backfill.
func (ts *tableSet) report(t *table, why string) {
	if t.stored.NeedsBackfill != why {
		ts.log.Warn("table needs a backfill", "table", t.stored.Name, "cause", why)
		t.stored.NeedsBackfill = why
		ts.save(t)
	}
}
