package sequencer

import (
	"fmt"

	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/postgres/where"
	"github.com/pgsource/pgsource/offsets"
)

// wantChosen asks the next token for the rows of a table that meet a request's conditions.
func (b *backfill) wantChosen(t *table, r offsets.Request, stored int) {
	if _, err := where.Decode(r.Where); err != nil {
		b.decline(t, err.Error())
		return
	}
	if stored+len(r.Where)*len(r.Tables) > where.MaxStoredBytes {
		b.decline(t, fmt.Sprintf("the conditions of all unfinished backfills would take more than %d kB", where.MaxStoredBytes>>10))
		return
	}
	if t.stored.History.Parked.Where == r.Where {
		b.tables.unpark(t)
	}
	b.tables.wanted = append(b.tables.wanted, offsets.Entry{TableName: t.stored.Name, Where: r.Where})
}

// restartChosen begins a table's backfills of chosen rows again, when their bounds or the
// rows that they have sent are of no more use.
func (ts *tableSet) restartChosen(t *table) {
	for _, conditions := range t.chosen {
		ts.unpark(t)
		ts.wanted = append(ts.wanted, offsets.Entry{TableName: t.stored.Name, Where: conditions})
	}
}

// storedConditions is the size of those in the token.
func (b *backfill) storedConditions() (bytes int) {
	for _, e := range b.token.Remaining() {
		bytes += len(e.Where)
	}
	return bytes
}

// chosenRows matches an entry's conditions, if it has any, to the table as it is now.
func chosenRows(e offsets.Entry, plan *tables.Plan) ([]where.Term, error) {
	if e.Where == "" {
		return nil, nil
	}
	conditions, err := where.Decode(e.Where)
	if err != nil {
		return nil, err
	}
	return where.Bind(conditions, plan.Def, plan.Identity, plan.Columns.Hides)
}

// decline tells the operator why chosen rows are not sent. The topic is as right as it
// was, so nothing stops.
func (b *backfill) decline(t *table, why string) {
	b.log.Error("gave up a backfill with --where; everything else continues", "table", t.stored.Name, "cause", why)
	t.stored.History.Declined = why
	b.tables.save(t)
}
