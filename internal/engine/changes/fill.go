package changes

import (
	"errors"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/ask"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/output"
	"github.com/pgsource/pgsource/internal/engine/roster"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// fills holds the TOAST values that were read for changes still to be emitted.
type fills struct {
	rows map[place]filledRow
	size int
	// last is the commit of the last of those changes.
	last   wal.LSN
	asking bool
}

// place names a change by its transaction, and the number of changes before it there.
type place struct {
	commit wal.LSN
	before uint64
}

type filledRow struct {
	// columns index the relation's, and values follow them. A row that is gone has none.
	columns []int
	values  row.Tuple
}

// expire forgets the values once the stream is past them all.
func (f *fills) expire(passed wal.LSN) {
	if passed > f.last {
		f.rows, f.size = nil, 0
	}
}

// needsFill reports whether a change must go out as a whole row. A chunk's row may be
// dropped only for a whole one, and no earlier record of a new key has the value.
func (cs *Changes) needsFill(r *relation, m *wal.Message, c *change) bool {
	return c.partial && r.key != nil &&
		(cs.config.Records.Toast == config.ToastFill || m.Kind == wal.Insert || c.moved() || r.encoder.NeedsFill(c.after) ||
			cs.roster.Scanning(r.table) || cs.scheduler.Tracks(r.table))
}

// fill completes the current change, which is of the first message. Where the row
// or the column is gone the placeholder stays: a later record settles that key.
func (cs *Changes) fill(r *relation, input []wal.Message) error {
	filled, ok := cs.fills.rows[place{cs.stream.Commit().LSN, cs.stream.Changes()}]
	if !ok {
		return cs.readAhead(r, input)
	}
	after := cs.current.after
	for i, at := range filled.columns {
		if filled.values == nil || after[at].Kind != row.Unchanged {
			continue
		}
		after[at] = filled.values[i]
		if after[at].Known() {
			after[at].Kind = row.Filled
		}
	}
	return nil
}

// readAhead asks for the missing values of the first message, and of the following
// ones on its table as far as one read goes.
func (cs *Changes) readAhead(r *relation, input []wal.Message) error {
	if cs.fills.asking || cs.polls.Refreshing() {
		return ask.ErrLater
	}
	fill, places, columns := cs.gather(r, input)
	if len(columns.gone) > 0 {
		if err := cs.polls.CatchUp(); err != nil {
			return err
		}
	}
	if len(fill.Columns) == 0 {
		return nil
	}
	q, t := &ask.FillValues{Fill: fill}, r.table
	cs.fills.asking = true
	cs.desk.Ask(q, func(err error) error {
		cs.fills.asking = false
		switch {
		case errors.Is(err, snapshot.ErrStale):
			cs.polls.Refresh(0) // the change is fed again, and then waits for it
		case fault.Refused(err):
			return cs.roster.SetAside(t, fault.New(fault.StreamFailed, "fill TOAST values: %v", err).
				Fix("run the SQL that `pgsource check` prints; or set toast = \"placeholder\" in the records block"))
		case fault.Is(err, fault.RecordTooLarge):
			return cs.roster.SetAside(t, err)
		case err != nil:
			return err
		case q.Filled.Locked:
			cs.keep(snapshot.Filled{Rows: make([]row.Tuple, len(places))}, places, nil)
			cs.refillLater(t, fill.Keys)
		default:
			cs.keep(q.Filled, places, columns.read)
		}
		return nil
	})
	return ask.ErrLater
}

// refillLater has rows read again that are about to go out with a TOAST placeholder, as
// their table is locked. The debt is stored with those records, so a crash loses none.
func (cs *Changes) refillLater(t *roster.Table, keys [][][]byte) {
	if t.Stored().Idle() {
		return
	}
	if !t.Stored().Owes(health.Locked) {
		cs.log.Warn("the table is locked, so its changes go out without their TOAST values; those rows are sent again once the lock is gone", "table", t.Stored().Name)
	}
	found := health.Found{Cause: health.Locked, Level: health.Wrong}
	for _, key := range keys {
		texts := make([]string, len(key))
		for i, text := range key {
			texts[i] = string(text)
		}
		found.Keys = append(found.Keys, texts)
	}
	cs.roster.Apply(t, found)
}

func (cs *Changes) keep(filled snapshot.Filled, places []place, columns []int) {
	f := &cs.fills
	if f.rows == nil || f.size > cs.out.Limit() {
		f.rows, f.size = map[place]filledRow{}, 0
	}
	for i, values := range filled.Rows {
		f.rows[places[i]], f.last = filledRow{columns, values}, max(f.last, places[i].commit)
		f.size += output.RecordMemory
		for _, v := range values {
			f.size += len(v.Text)
		}
	}
	cs.stream.Saw(filled.Seen)
}

// missing sorts the columns that changes lack by whether the table still has them.
type missing struct{ read, gone []int }

// gather makes the fill for the changes of a relation that need one.
func (cs *Changes) gather(r *relation, input []wal.Message) (fill snapshot.Fill, places []place, columns missing) {
	lacking := make([]bool, len(r.Columns))
	xid, next, c := cs.stream.XID(), place{cs.stream.Commit().LSN, cs.stream.Changes()}, &cs.ahead
	for i := 0; i < len(input) && len(places) < snapshot.MaxFill; i++ {
		m, here := &input[i], next
		if m.Kind == wal.Describe && m.Relation.OID == r.OID {
			break
		}
		switch m.Kind {
		case wal.Begin:
			xid, next = m.XID, place{commit: m.LSN}
		case wal.Insert, wal.Update, wal.Delete, wal.Truncate:
			next.before++
		default:
		}
		if m.New == nil || m.Table != r.OID || c.unpack(r, m) != nil || !cs.needsFill(r, m, c) {
			continue
		}
		key := make([][]byte, len(r.key))
		for i, at := range r.key {
			key[i] = c.after[at].Text
		}
		for at, v := range c.after {
			lacking[at] = lacking[at] || v.Kind == row.Unchanged && !r.omitted[at]
		}
		places, fill.Keys, fill.XIDs = append(places, here), append(fill.Keys, key), append(fill.XIDs, xid)
		fill.Commits = append(fill.Commits, here.commit)
	}

	fill.Table, fill.Key = cs.addressable(r)
	for at, lacks := range lacking {
		switch name := r.Columns[at].Name; {
		case !lacks:
		// By now an excluded column may have this name.
		case fill.Table != nil && sameColumn(fill.Table, r.Columns[at]) && !cs.roster.Exclusions().Exposes(fill.Table, r.selection, name):
			columns.read, fill.Columns = append(columns.read, at), append(fill.Columns, name)
		default:
			columns.gone = append(columns.gone, at)
		}
	}
	return fill, places, columns
}

// addressable returns the relation's table as it is now, if its rows can still be
// found by the relation's key.
func (cs *Changes) addressable(r *relation) (*catalog.Table, catalog.Key) {
	stored := r.table.Stored()
	def := cs.polls.Latest().Table(stored.Catalog.OID)
	if def == nil {
		return nil, nil
	}
	key := def.KeyAfter(stored.Key)
	if !slices.Equal(key.Names(), stored.Key) || slices.ContainsFunc(r.key, func(at int) bool { return !sameColumn(def, r.Columns[at]) }) {
		return nil, nil
	}
	return def, key
}

func sameColumn(def *catalog.Table, c wal.Column) bool {
	at := def.Index(c.Name)
	return at >= 0 && catalog.PrintedAs(def.Columns[at].Type.OID) == catalog.PrintedAs(c.Type)
}
