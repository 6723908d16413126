package sequencer

import (
	"context"
	"errors"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/catalog"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/row"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// fills holds the TOAST values that were read ahead for messages still to be fed.
type fills struct {
	rows map[*wal.Message]filledRow
	size int
}

type filledRow struct {
	// columns index the relation's, and values follow them. A row that is gone has none.
	columns []int
	values  row.Tuple
}

func (f *fills) clear() { f.rows, f.size = nil, 0 }

// needsFill reports whether a change must go out as a whole row. A chunk's row may be
// dropped only for a whole one, and no earlier record of a new key has the value.
func (s *Sequencer) needsFill(r *relation, m *wal.Message, c *change) bool {
	return c.partial && r.key != nil &&
		(s.Config.Records.Toast == config.ToastFill || m.Kind == wal.Insert || c.moved() || r.table.entries > 0 || r.encoder.NeedsFill(c.after))
}

// fill completes the current change, which is of the first message. Where the row
// or the column is gone the placeholder stays: a later record settles that key.
func (s *Sequencer) fill(ctx context.Context, r *relation, input []wal.Message) error {
	m, c, fills := &input[0], &s.stream.current, &s.stream.fills
	if _, ok := fills.rows[m]; !ok {
		if err := s.readAhead(ctx, r, input); err != nil {
			return err
		}
	}
	filled := fills.rows[m]
	delete(fills.rows, m)
	for i, at := range filled.columns {
		if filled.values == nil || c.after[at].Kind != row.Unchanged {
			continue
		}
		if c.after[at] = filled.values[i]; c.after[at].Known() {
			c.after[at].Kind = row.Filled
		}
	}
	return nil
}

// readAhead reads the missing values of the first message, and of the following
// ones on its table as far as one read goes.
func (s *Sequencer) readAhead(ctx context.Context, r *relation, input []wal.Message) error {
	fill, messages, columns := s.gather(r, input)
	if len(columns.gone) > 0 && !s.tables.latest.Horizon.Sees(s.stream.xid) {
		return errLaterUnless(s.catchUp(ctx))
	}
	if len(fill.Columns) == 0 {
		return nil
	}
	filled, err := s.Source.Fill(ctx, fill)
	switch {
	case errors.Is(err, snapshot.ErrStale):
		return errLaterUnless(s.lookNow(ctx, 0))
	case fault.Refused(err):
		return fault.New(fault.StreamFailed, "fill TOAST values: %v", err).
			Fix(`the role needs SELECT on the table and no row-level security; or set records.toast = "placeholder"`)
	case err != nil || len(filled.Rows) == 0:
		return errLaterUnless(err)
	}

	fills := &s.stream.fills
	if fills.rows == nil || fills.size > s.Limits.Batch {
		fills.rows, fills.size = map[*wal.Message]filledRow{}, 0
	}
	for i, values := range filled.Rows {
		fills.rows[messages[i]] = filledRow{columns.read, values}
		for _, v := range values {
			fills.size += len(v.Text)
		}
	}
	s.at.Seen = max(s.at.Seen, filled.Seen)
	return nil
}

func errLaterUnless(err error) error {
	if err != nil {
		return err
	}
	return errLater
}

// missing sorts the columns that changes lack by whether the table still has them.
type missing struct{ read, gone []int }

// gather makes the fill for the changes of a relation that need one.
func (s *Sequencer) gather(r *relation, input []wal.Message) (fill snapshot.Fill, messages []*wal.Message, columns missing) {
	lacking := make([]bool, len(r.Columns))
	xid, c := s.stream.xid, &s.stream.ahead
	for i := 0; i < len(input) && len(messages) < snapshot.MaxFill; i++ {
		m := &input[i]
		if m.Kind == wal.Begin {
			xid = m.XID
		}
		if m.Kind == wal.Describe && m.Relation.OID == r.OID {
			break
		}
		if m.New == nil || m.Table != r.OID || c.unpack(r, m) != nil || !s.needsFill(r, m, c) {
			continue
		}
		key := make([][]byte, len(r.key))
		for i, at := range r.key {
			key[i] = c.after[at].Text
		}
		for at, v := range c.after {
			lacking[at] = lacking[at] || v.Kind == row.Unchanged && !r.excluded[at]
		}
		messages, fill.Keys, fill.XIDs = append(messages, m), append(fill.Keys, key), append(fill.XIDs, xid)
	}

	fill.Table, fill.Key = s.addressable(r)
	for at, lacks := range lacking {
		switch {
		case !lacks:
		case fill.Table != nil && sameColumn(fill.Table, r.Columns[at]):
			columns.read, fill.Columns = append(columns.read, at), append(fill.Columns, r.Columns[at].Name)
		default:
			columns.gone = append(columns.gone, at)
		}
	}
	return fill, messages, columns
}

// addressable returns the relation's table as it is now, if its rows can still be
// found by the relation's key.
func (s *Sequencer) addressable(r *relation) (*catalog.Table, catalog.Key) {
	stored := &r.table.stored
	def := s.tables.latest.byOID[stored.Catalog.OID]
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
