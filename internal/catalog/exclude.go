package catalog

import (
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
)

// ExclusionProblem returns the halt for a name in exclude_columns that the table
// lacks, since a misspelled or renamed column would be published. carried is the
// table as it is being delivered under these same settings, or nil: a column that
// has merely been dropped from that is no problem.
func (t *Table) ExclusionProblem(c *config.Connector, carried *offsets.Fingerprint) *fault.Halt {
	for _, name := range c.Overrides[t.Name].ExcludeColumns {
		if t.Index(name) >= 0 {
			continue
		}
		if carried == nil || carried.OID != t.OID {
			return fault.New(fault.TableUnsupported, "exclude_columns names %q, but %s has no such published column", name, t.Name).
				Fix("spell it as the catalog does, or take it out of exclude_columns")
		}
		for _, column := range t.Columns {
			before := column
			if before.Name = name; slices.Contains(carried.Columns, before.hash()) {
				return fault.New(fault.TableUnsupported, "excluded column %q of %s has been renamed to %q", name, t.Name, column.Name).
					Fix("put the new name in exclude_columns")
			}
		}
	}
	return nil
}
