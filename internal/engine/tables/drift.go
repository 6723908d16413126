package tables

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/offsets"
)

const (
	columnChanged = "a column was dropped, renamed or retyped"
	labelChanged  = "an enum label or a field of a composite type was renamed or dropped"
	rewritten     = "the table was rewritten by ALTER TABLE"
	leafLeft      = "a partition was detached or dropped"
	leafChanged   = "a partition was truncated, rewritten or attached again"
)

// drift finds DDL that has changed rows without streaming them. The rule is that all
// which records were made from must still be in the catalog as it was: the last poll's
// fingerprint, and what the stream has published since.
type drift struct {
	def       *catalog.Table
	selection Selection
	old, next offsets.Table
	published history.Published
	worst     Verdict
}

func findDrift(p *Plan, old, next offsets.Table, published history.Published) Verdict {
	d := drift{def: p.Def, selection: p.Columns, old: old, next: next, published: published}
	// A truncate that the poll has not seen has voided the rows that it could judge.
	voided := next.History.Published.Truncate != 0
	if p.Def.Partitioned && !voided {
		d.leavesThatLeft()
	}
	widened := d.columns()
	d.labels()
	if !voided {
		d.files(widened)
	}
	return d.worst
}

// found keeps the first of the gravest findings.
func (d *drift) found(need Need, why string) {
	if need > d.worst.Need {
		d.worst = Verdict{need, why}
	}
}

func (d *drift) leavesThatLeft() {
	written := []map[uint32]uint32{d.published.Leaves}
	if d.published.Truncate == 0 {
		written = append(written, d.old.Catalog.Files)
	}
	for _, leaves := range written {
		for oid := range leaves {
			if _, kept := d.next.Catalog.Files[oid]; !kept {
				d.found(Changed, leafLeft)
			}
		}
	}
}

// columns reports whether an integer column was widened.
func (d *drift) columns() (widened bool) {
	was := d.old.Catalog.Columns
	gone := vanished(was, d.next.Catalog.Columns)
	for _, c := range d.def.Columns {
		known := slices.Contains(was, columnHash(c.Number, c.Name, c.Type.OID))
		for _, narrow := range narrower(c.Type.OID) {
			if at := slices.Index(gone, columnHash(c.Number, c.Name, narrow)); at >= 0 {
				gone, known, widened = slices.Delete(gone, at, at+1), true, true
			}
		}
		if c.Preset && !known && !d.selection.Omits(c.Name) && len(gone) == 0 {
			d.found(Changed, "a column was added with a default")
		}
	}
	switch {
	case len(gone) > 0:
		d.found(Changed, columnChanged)
	case widened: // only a USING clause changes the values, and the catalog does not show one
		d.found(Doubtful, columnChanged)
	}
	for _, layout := range d.published.Layouts {
		if !d.stillHas(layout) {
			d.found(d.afterWidening(widened), columnChanged)
		}
	}
	return widened
}

func narrower(typ uint32) []uint32 {
	integers := []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID}
	return integers[:max(slices.Index(integers, typ), 0)]
}

// afterWidening is the need for a sign of change that a widened column would leave too.
func (d *drift) afterWidening(widened bool) Need {
	if widened {
		return Doubtful
	}
	return Changed
}

// stillHas reports whether the table begins with the columns of a layout. New ones only
// ever come last.
func (d *drift) stillHas(layout history.Layout) bool {
	if layout.Columns > len(d.def.Columns) {
		return false
	}
	now, last := history.Layout{Unordered: layout.Unordered}, int16(0)
	for _, c := range d.def.Columns[:layout.Columns] {
		now.Hash, last = extend(now, c.Name, c.Type.OID), c.Number
	}
	// A column can also be dropped, and added again under its name.
	for i, a := range d.def.Attributes[:last] {
		if a.Dropped && d.isNew(i) && !catalog.Precedes(a.Version, layout.XID) {
			d.found(Doubtful, columnChanged)
		} else if a.Dropped && d.isNew(i) {
			d.found(Unlikely, columnChanged)
		}
	}
	return now.Hash == layout.Hash
}

// isNew reports whether the attribute at an index comes after all columns of the last poll.
func (d *drift) isNew(index int) bool {
	known := len(d.old.Catalog.Columns)
	return known == 0 || known > len(d.def.Columns) || index >= int(d.def.Columns[known-1].Number)
}

func (d *drift) labels() {
	if len(vanished(d.old.Catalog.Labels, d.next.Catalog.Labels))+len(vanished(d.old.History.Types, d.next.History.Types)) > 0 {
		d.found(Changed, labelChanged)
	}
	if len(d.published.Labels) == 0 {
		return
	}
	now := map[uint32]label{}
	for l := range labels(d.def.Layout()) {
		now[l.hash] = l
	}
	for _, written := range d.published.Labels {
		switch l, kept := now[written.Hash]; {
		case !kept:
			d.found(Changed, labelChanged)
		case l.of.Class == sqltype.Enum && !catalog.Precedes(l.version, written.XID): // it may be another label of that name
			d.found(Doubtful, labelChanged)
		}
	}
}

// files finds rewrites, and rows that came or went with a partition.
func (d *drift) files(widened bool) {
	was, truncate := d.old.Catalog, d.published.Truncate
	altered := was.Altered != d.next.Catalog.Altered
	if d.old.History.Moved != 0 && d.old.History.Moved != d.next.History.Moved {
		d.found(Doubtful, "the table was in another schema for a while, and so out of the publication")
	}
	for _, leaf := range d.def.Leaves {
		file, known := was.Files[leaf.OID]
		emptied := truncate != 0 && (!d.def.Partitioned || catalog.Precedes(leaf.Linked, truncate))
		switch {
		case emptied:
			d.emptiedLeaf(leaf, altered)
		case !known || truncate != 0:
			d.newLeaf(leaf)
		case file == leaf.File:
			if d.published.Leaves[leaf.OID] != 0 { // written before the last poll, which could not know
				leaf.Attached = false
				d.newLeaf(leaf)
			}
		case altered:
			d.found(d.afterWidening(widened), rewritten)
		case was.Truncated:
			d.found(Unlikely, leafChanged)
		case d.def.Partitioned:
			d.found(Changed, leafChanged)
		default:
			d.maybeUnlogged()
		}
	}
}

// emptiedLeaf judges a table or partition whose TRUNCATE the stream has brought.
func (d *drift) emptiedLeaf(leaf catalog.Leaf, altered bool) {
	written, truncate := d.published.Leaves[leaf.OID], d.published.Truncate
	switch {
	case altered:
		d.found(Doubtful, rewritten)
	case !d.def.Partitioned:
		if leaf.Version != truncate {
			d.maybeUnlogged()
		}
	case leaf.Version != truncate:
		d.found(Doubtful, leafChanged)
	case written == truncate: // a second TRUNCATE in one transaction leaves no trace
		d.found(Unlikely, leafChanged)
	}
}

// newLeaf judges a partition that has no past that we know of.
func (d *drift) newLeaf(leaf catalog.Leaf) {
	switch written := d.published.Leaves[leaf.OID]; {
	case leaf.Attached:
		d.found(Changed, "a partition was attached")
	case written == 0:
	case leaf.Rewritten:
		d.found(Doubtful, leafChanged)
	case !catalog.Precedes(leaf.Linked, written): // nor does a TRUNCATE in the transaction that created it
		d.found(Unlikely, leafChanged)
	}
}

// maybeUnlogged judges a new file with no other sign. As a rule that is VACUUM FULL or
// CLUSTER. But a table that no publication names can be made unlogged and logged again.
func (d *drift) maybeUnlogged() {
	if d.def.Implicit {
		d.found(Unlikely, "the table was rewritten, and may have been unlogged for a while")
	}
}
