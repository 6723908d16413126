package tables

import (
	"maps"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
)

// shapeProblem returns the halt for a table that does not suit its rename, the added
// fields or the form of keys, or nil. None of them applies to an outbox. fresh is as in
// misspelled.
func (p *Plan) shapeProblem(c *config.Connector, stored offsets.Table, fresh bool) *fault.Halt {
	r, renames := c.Records, c.Table(p.Def.Name).Rename
	if p.Outbox || len(renames) == 0 && r.Added == nil && r.Deletes == "" && !r.StringKeys && !r.BareKey {
		return nil
	}
	if fresh {
		for _, name := range expectedRenames(c, p.Def.Name) {
			if p.Def.Index(name) < 0 {
				return fault.New(fault.TableUnsupported, "rename names %q, but %s has no such published column", name, p.Def.Name).
					Fix("in rename, write the column's name in this table on the left, or remove it")
			}
		}
	} else if now, _ := p.fingerprint(); !stored.Idle() && now.Key == stored.Catalog.Key &&
		slices.Equal(now.Columns, stored.Catalog.Columns) && slices.Equal(p.Identity.Names(), stored.Key) {
		return nil // it is being delivered as it is, and every poll comes here
	}
	_, err := record.NewFormat(c, "").Compile(p.Layout(), func(record.Schema) (string, error) { return "", nil })
	return fault.As(err)
}

// expectedRenames is expected for the columns that are renamed.
func expectedRenames(c *config.Connector, name config.TableName) (columns []string) {
	for _, t := range strictBlocks(c, name) {
		columns = append(columns, slices.Sorted(maps.Keys(t.Rename))...)
	}
	return columns
}
