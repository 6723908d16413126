package tables

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/wal"
)

// FollowEvents is a catalog.Follower. A table of events that is renamed goes on by the block for
// its former name, until the file speaks of its new name or another table takes the old one.
func (p *Past) FollowEvents(names map[uint32]config.TableName) map[uint32]config.TableName {
	followed := map[uint32]config.TableName{}
	for oid, was := range p.events {
		now, exists := names[oid]
		if now == was || exists && p.file.Selects(now) && p.file.Table(now).MayHaveEvents() {
			continue
		}
		replaced := slices.Contains(slices.Collect(maps.Values(names)), was)
		if !exists || replaced || p.file.Excludes(now) || named(p.file, now) {
			delete(p.events, oid)
			continue
		}
		followed[oid] = was
	}
	return followed
}

// Mislabelled returns the halt for a table of events that has lost its block, if the file has a
// block of events that matches no table. That may be the same block under a wrong label, and
// to go on would drop the table's events.
func (p *Past) Mislabelled(names map[uint32]config.TableName) *fault.Halt {
	for _, oid := range slices.Sorted(maps.Keys(p.unlabelled)) {
		name := cmp.Or(names[oid], p.unlabelled[oid])
		if p.file.Excludes(name) || p.file.Selects(name) && p.file.Table(name).MayHaveEvents() {
			continue
		}
		if label, found := p.strayEventBlock(names); found {
			return fault.New(fault.TableMissing, "%s has no block for its events any more, and the block for %s matches no table",
				name, label).Fix(catalog.Relabel, name, label)
		}
	}
	clear(p.unlabelled) // they have left on purpose
	return nil
}

// strayEventBlock finds the label of a block of events that matches no table, nor one that is followed.
func (p *Past) strayEventBlock(names map[uint32]config.TableName) (label config.Pattern, found bool) {
	exists := map[config.TableName]bool{}
	for _, name := range names {
		exists[name] = true
	}
	for _, name := range p.events {
		exists[name] = true
	}
	for _, name := range slices.SortedFunc(maps.Keys(p.file.Overrides), config.TableName.Compare) {
		if p.file.Overrides[name].MayHaveEvents() && !exists[name] {
			return config.Pattern{Name: name}, true
		}
	}
	for _, w := range p.file.Wildcards {
		if w.MayHaveEvents() && !matchesAny(w.Pattern, exists) {
			return w.Pattern, true
		}
	}
	return label, false
}

// UnclearEvent is the halt for an event whose table has changed too much since.
func UnclearEvent(name config.TableName, why health.Exit) *fault.Halt {
	return fault.New(fault.TableUnsupported, "an event of %s cannot be delivered: %s", name, health.Departure{Why: why}).
		Fix("to give up the events that are not yet delivered, run `pgsource recover`").WithGap()
}

// Needed returns the columns that a route's records cannot be made without.
func Needed(c *config.Connector, name config.TableName) []string {
	block := c.Table(name)
	if block.Outbox != nil {
		return block.Outbox.Columns()
	}
	return block.Key
}

// Renamed returns the relation with the present names of some columns that have been renamed
// since the change. A column stays as it is if that cannot be told for sure.
func (d Described) Renamed(names []string) *wal.Relation {
	if d.Def == nil || d.Def.OID != d.OID {
		return d.Relation
	}
	present := *d.Relation
	present.Columns = slices.Clone(d.Columns)
	for _, name := range d.Later(names) {
		at := d.placeOf(d.Def.Columns[d.Def.Index(name)].Number)
		if at >= 0 && !slices.Contains(names, d.Columns[at].Name) && !d.Selection.Hides(d.Columns[at].Name) {
			present.Columns[at].Name = name
		}
	}
	return &present
}

// Later returns those of the names that the table has now, but did not have for the change.
func (d Described) Later(names []string) (later []string) {
	for _, name := range names {
		described := slices.ContainsFunc(d.Columns, func(c wal.Column) bool { return c.Name == name })
		if !described && d.Def != nil && d.Def.Index(name) >= 0 {
			later = append(later, name)
		}
	}
	return later
}

// Doubtful returns the described columns that may not be the ones which now have their names.
func (d Described) Doubtful() (names []string) {
	for _, c := range d.Columns {
		if d.Def == nil || !d.hadName(c.Name) {
			names = append(names, c.Name)
		}
	}
	return names
}
