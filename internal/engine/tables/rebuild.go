package tables

import (
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
)

// builtInTypes is above the OID of every type that PostgreSQL defines by hand.
const builtInTypes = 10000

// WithHistory rebuilds the history of a table that is stored without one. It finds the hidden
// columns by the fingerprint, which has a hash of each column's number, name and type.
func WithHistory(c *config.Connector, t offsets.Table, found *catalog.Catalog) offsets.Table {
	if t.History.Kept {
		return t
	}
	_, block := c.Overrides[t.Name]
	t.History = history.Table{Kept: true, Block: block && t.Topic != ""}
	if t.Catalog.OID == 0 {
		return t
	}
	excluded, known := formerlyExcluded(c, t)
	if known && len(excluded) == 0 {
		return t
	}
	defs := map[uint32]*catalog.Table{}
	for _, def := range found.Tables {
		defs[def.OID] = def
	}
	// Its backlog could show an excluded column. The backfill that is due replaces it.
	if !known && !t.Idle() && !intact(t, defs[t.Catalog.OID]) {
		t.Flow = health.Flow{Stage: health.Gone, Departure: health.Departure{Why: health.ExclusionUnclear}}
		t.History.HeldUntil = found.At
	}
	for _, name := range excluded {
		number := formerNumber(t.Catalog, defs[t.Catalog.OID], name, found)
		if number == 0 && !known { // the name may be new to the file
			continue
		}
		t.History.Hidden = append(t.History.Hidden, history.Hidden{OID: t.Catalog.OID, Number: number, Name: name})
		for leaf := range t.Catalog.Files {
			if leaf != t.Catalog.OID {
				t.History.Hidden = append(t.History.Hidden, inFormerLeaf(defs[t.Catalog.OID], defs[leaf], leaf, name)...)
			}
		}
	}
	return t
}

// intact reports whether a table still has its name and all its columns.
func intact(t offsets.Table, def *catalog.Table) bool {
	if def == nil || def.Name != t.Name {
		return false
	}
	now, _ := (&Plan{Def: def}).fingerprint()
	return len(vanished(t.Catalog.Columns, now.Columns)) == 0
}

// formerlyExcluded finds the list that the table's stored settings are a hash of. It may
// have moved to another block with a rename. If it is not found, it returns the present one.
func formerlyExcluded(c *config.Connector, t offsets.Table) (names []string, known bool) {
	lists := [][]string{Select(c, t.Name).Excluded, nil}
	for name := range c.Overrides {
		lists = append(lists, Select(c, name).Excluded)
	}
	for _, list := range lists {
		if t.Settings == record.Settings(c.Records, list) || t.Settings == record.Settings(config.Records{}, list) {
			return list, true
		}
	}
	return lists[0], false
}

// inFormerLeaf finds an excluded column in a partition. If that has been detached and lacks
// the name, any column that its root does not have may be the one.
func inFormerLeaf(root, detached *catalog.Table, oid uint32, name string) (hidden []history.Hidden) {
	if root != nil && detached != nil && detached.Index(name) < 0 {
		for _, c := range detached.Columns {
			if root.Index(c.Name) < 0 {
				hidden = append(hidden, history.Hidden{OID: oid, Number: c.Number, Name: name})
			}
		}
	}
	if hidden == nil {
		return []history.Hidden{{OID: oid, Name: name}}
	}
	return hidden
}

// formerNumber returns the number of the column that had a name in the fingerprint, or 0.
func formerNumber(f offsets.Fingerprint, def *catalog.Table, name string, found *catalog.Catalog) int16 {
	if def == nil {
		return 0
	}
	had := func(number int16, typ uint32) bool { return slices.Contains(f.Columns, columnHash(number, name, typ)) }
	unchanged := map[int16]bool{}
	for _, c := range def.Columns {
		if had(c.Number, c.Type.OID) {
			return c.Number
		}
		unchanged[c.Number] = slices.Contains(f.Columns, columnHash(c.Number, c.Name, c.Type.OID))
	}
	// It was retyped or dropped as well.
	for i := range def.Attributes {
		number := int16(i + 1)
		if unchanged[number] {
			continue
		}
		for typ := range uint32(builtInTypes) {
			if had(number, typ) {
				return number
			}
		}
		for typ := range found.Types {
			if had(number, typ) {
				return number
			}
		}
	}
	return 0
}
