package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/sqlname"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/wal"
)

// table makes the Table of a described relation.
func (p *policy) table(r *relation, types map[uint32]*sqltype.Type) *Table {
	t := &Table{OID: r.oid, Name: r.label(), Partitioned: r.kind == "p", Membership: p.membership(r), Shape: r.shape}
	if r.label() != r.name {
		t.renamedTo = r.name
		t.Warnings = append(t.Warnings, renamed(r))
	}
	t.outbox = p.config.Table(t.Name).Outbox != nil
	listed := r.member != 0 || r.inserts != ""
	if p.managed && !listed {
		t.Membership = "" // an ancestor that is published is about to leave
	}
	t.misfiltered = p.managed && p.misfiltered(r)
	if t.misfiltered {
		t.filteredAs, t.Membership, t.columnList = t.Membership, "", r.columnList()
	}
	if r.hasFilter && r.schemaMember == 0 && !p.publication.AllTables {
		t.Filter = r.filter
		if r.filter == "" {
			t.Shape = unreadShape
		}
	}
	t.SilentTruncate = p.publication.OID != 0 && !p.publication.Truncates
	t.Implicit = t.Membership != "" && !listed
	if t.Implicit {
		t.Moved, t.AsCreated = r.moved, r.asCreated
	}
	t.WasPartition = r.attached && r.parent == nil
	t.MaybeDetached = t.WasPartition && !p.publication.ViaRoot
	t.OfExtension, t.Listed = r.ofExtension(), !p.managed && r.member != 0
	for _, oid := range r.heirs {
		if name, found := p.names[oid]; found {
			t.Children = append(t.Children, name)
		}
	}
	leaves := r.leaves()
	for _, a := range r.attributes {
		t.Attributes = append(t.Attributes,
			Attribute{a.Name, p.past(a.Version), a.dropped, p.publishes(r, a), a.generated != "", a.inputs})
		if p.publishes(r, a) {
			a.Type = types[a.typeOID]
			a.Preset = slices.ContainsFunc(leaves, func(leaf *relation) bool {
				return slices.Contains(leaf.preset, a.Name)
			})
			t.Columns = append(t.Columns, a.Column)
		}
	}
	t.Full = len(leaves) > 0 || r.identity == "f"
	for _, leaf := range leaves {
		t.Leaves = append(t.Leaves, p.leaf(leaf, r))
		t.Estimate += leaf.estimate
		t.Full = t.Full && leaf.identity == "f"
	}
	var chosen []Key
	block := p.config.Table(r.label())
	for _, candidate := range r.indexes {
		// Debezium keys by the primary key, which works while the identity covers it.
		preferred := candidate.primary && p.config.Records.Debezium
		switch key := t.usable(candidate, leaves, preferred || candidate.within(block.Key)); {
		case key == nil:
		case candidate.within(block.Key):
			chosen = append(chosen, key)
		case preferred:
			t.Keys = slices.Insert(t.Keys, 0, key)
		default:
			t.Keys = append(t.Keys, key)
		}
	}
	t.Keys = append(chosen, t.Keys...)
	unfit := p.leafProblem(r, leaves)
	t.Problem = cmp.Or(unfit, p.keyProblem(t, r, leaves), p.filterProblem(r, leaves), p.membershipProblem(t, r))
	t.Unreadable, t.ColumnGrants, t.Harm = p.unreadable(r), !r.selectable, p.harm(r, leaves)
	t.FailingWrites = p.failingWrites(t, leaves)
	for _, warning := range []*fault.Halt{t.Harm, t.FailingWrites} {
		if warning != nil {
			t.Warnings = append(t.Warnings, warning)
		}
	}
	t.Needs = p.needs(t, r, leaves)
	t.stays = unfit == nil && t.Harm == nil &&
		(block.Key != nil || block.Where != "" || block.Operations != nil || block.Outbox != nil || block.SkipUnchanged)
	t.Withhold(p.excludedPartition(r, leaves))
	return t
}

// Relabel is the remedy for a table of events whose block has another label. It takes the table and the label.
const Relabel = "write %s in the place of %s in the file, and restart pgsource. To stop sending its events, " +
	"add it to exclude_tables"

// renamed says that a table's block has its former name.
func renamed(r *relation) *fault.Halt {
	return fault.New(fault.TableMissing, "%s has been renamed to %s, and the file has a block only for its old name",
		r.formerName, r.name).Fix(Relabel, r.name, r.formerName)
}

// insertOnly reports whether only r's inserts are published and sent. It then needs no replica identity.
func (p *policy) insertOnly(r *relation) bool {
	return p.publication.InsertOnly && p.config.InsertOnly(r.label())
}

func (p *policy) publishes(r *relation, a attribute) bool {
	switch {
	case a.dropped:
		return false
	case r.listed != nil:
		return slices.Contains(r.listed, a.Number)
	}
	return a.generated == "" || a.generated == "s" && p.publication.Generated
}

// identityIndex returns the index whose columns the old rows of r hold, or nil
// if they hold all columns or none.
func (r *relation) identityIndex() *index {
	for _, i := range r.indexes {
		if r.identity == "i" && i.identity || r.identity == "d" && i.primary {
			return i
		}
	}
	return nil
}

// usable returns the index as a key, if it can be walked in order and every old
// and new row holds its columns. Unless preferred, it gives way to the identity.
func (t *Table) usable(candidate *index, leaves []*relation, preferred bool) Key {
	if !candidate.ordered {
		return nil
	}
	key := slices.Clone(candidate.key)
	for _, leaf := range leaves {
		identity := leaf.identityIndex()
		if identity == nil {
			continue
		}
		if leaf.oid == t.OID && identity != candidate && !preferred || !candidate.within(identity.key.Names()) {
			return nil
		}
	}
	for i := range key {
		at := t.Index(key[i].Name)
		if at < 0 {
			return nil
		}
		base, _ := t.Columns[at].Underlying()
		key[i].Type = base.OID
		if base != t.Columns[at].Type { // operators on anyenum and the like do not take a domain
			key[i].Suffix = "::" + pgx.Identifier{base.Schema, base.Name}.Sanitize() + key[i].Suffix
		}
	}
	return key
}

// leafProblem finds what would keep changes from the stream, or would make the
// application's writes fail once the table is published.
func (p *policy) leafProblem(r *relation, leaves []*relation) *fault.Halt {
	virtual := slices.ContainsFunc(r.attributes, func(a attribute) bool {
		return !a.dropped && a.generated != "" && !p.publishes(r, a)
	}) && p.major >= 18
	for _, leaf := range leaves {
		switch {
		case leaf.kind == "f":
			return fault.New(fault.TableUnsupported, "partition %s of %s is a foreign table, which does not stream",
				leaf.name, r.name).
				Fix("name the other partitions in `tables` instead")
		case leaf.unlogged:
			return fault.New(fault.TableUnsupported, "%s is unlogged, so it does not stream", leaf.name).
				Fix("ALTER TABLE %s SET LOGGED; or add it to exclude_tables", sqlname.Table(leaf.name))
		case leaf.oid != r.oid && !p.publication.ViaRoot && (leaf.hasFilter || leaf.listed != nil):
			return fault.New(fault.PublicationInvalid, "partition %s of %s has a row filter or column list of its own",
				leaf.name, r.name).
				Fix("set publish_via_partition_root on the publication, or name the partitions in `tables`")
		case p.insertOnly(r):
			// No write can fail for it.
		case !p.managed:
			// Its owner has published it, and whatever can be written does stream.
		case leaf.lacksIdentity():
			return fault.New(fault.ReplicaIdentityMissing,
				"%s has no replica identity, so publishing it would make its UPDATE and DELETE fail", leaf.name).
				Fix("ALTER TABLE %s REPLICA IDENTITY FULL; or give it a primary key that is not deferrable",
					sqlname.Table(leaf.name))
		case leaf.identity == "f" && virtual:
			return fault.New(fault.TableUnsupported,
				"%s has REPLICA IDENTITY FULL and a generated column that is not published, "+
					"so publishing it would make its UPDATE and DELETE fail", leaf.name).
				Fix("use a key as its replica identity; for a stored column, " +
					"set publish_generated_columns = stored on the publication")
		}
	}
	return nil
}

func (p *policy) keyProblem(t *Table, r *relation, leaves []*relation) *fault.Halt {
	i := slices.IndexFunc(leaves, func(leaf *relation) bool { return leaf.identityIndex() != nil })
	if i >= 0 && len(t.Keys) == 0 {
		return noKey(r, leaves, leaves[i])
	}
	for _, name := range slices.Concat(t.BestKey().Names(), p.config.Table(t.Name).Key) {
		switch s := p.selection(t.Name); {
		case !s.Hides(name):
		case !s.Omits(name):
			return fault.New(fault.TableUnsupported, "column %q of %s is masked, but is part of the key", name, t.Name).
				Fix("take it out of mask")
		case slices.Contains(s.Named(), name):
			return fault.New(fault.TableUnsupported, "column %q of %s is excluded, but is part of the key",
				name, t.Name).Fix("take it out of exclude_columns")
		default:
			return fault.New(fault.TableUnsupported, "column %q of %s is not in columns, but is part of the key",
				name, t.Name).Fix("add it to columns")
		}
	}
	return cmp.Or(p.skipProblem(r, leaves), p.messageKeyProblem(t, r, leaves))
}

// noKey says why the replica identity of a leaf cannot be the key of its table.
func noKey(r *relation, leaves []*relation, leaf *relation) *fault.Halt {
	var statements []string
	for _, each := range leaves {
		if each.identityIndex() != nil {
			statements = append(statements, fullIdentity(each))
		}
	}
	full := r.beforeFull() + strings.Join(statements, " ")
	switch {
	case !leaf.identityIndex().ordered:
		return fault.New(fault.TableUnsupported,
			"the key of %s has no b-tree index, as when it is WITHOUT OVERLAPS, "+
				"so pgsource cannot read the table in the key's order", leaf.name).
			Fix("%s it is then sent without a key, unless it has a plain unique index on NOT NULL columns, "+
				"such as those of the key", full)
	case r.kind == "p" && len(r.indexes) == 0:
		return fault.New(fault.TableUnsupported,
			"%s has no key: only partitions such as %s have one, so two of them can hold the same key", r.name, leaf.name).
			Fix("add a primary key to %s; or exclude it, and name its partitions in `tables`; or, "+
				"to send it without a key: %s", r.name, full)
	}
	return fault.New(fault.TableUnsupported,
		"the replica identity of %s cannot be the key of %s: a key needs a b-tree index on the whole table, "+
			"with published columns only", leaf.name, r.name).
		Fix("%s%s", r.beforeFull(), fullIdentity(leaf))
}

func (p *policy) membershipProblem(t *Table, r *relation) *fault.Halt {
	switch {
	case t.Membership != "":
		return nil
	case p.publication.AllTables:
		return fault.New(fault.PublicationInvalid, "publication %q includes all tables except %s",
			p.config.Postgres.Publication, t.Name).
			Fix("take the table out of the publication's EXCEPT list, or out of `tables`")
	case !p.managed:
		publication, where := p.config.Postgres.Publication, p.config.Table(r.label()).Where
		if p.forInserts {
			publication = wal.InsertsName(p.config)
		}
		add := refilter(publication, r.name, nil, where, false)
		sql := add[0] + ";"
		if where != "" {
			sql = filterRemedy(add)
		}
		if !p.insertOnly(r) {
			sql = beforePublishing(r) + sql
		}
		return fault.New(fault.PublicationInvalid, "%s is not in publication %q, which pgsource does not alter",
			t.Name, publication).Fix("%s", sql)
	case !r.owned:
		return fault.New(fault.PublicationInvalid, "only the owner of %s can publish it", t.Name).
			Fix("have an administrator publish it, with the script that `pgsource check --sql` prints. "+
				"Or give the role all of the owner's rights: GRANT %s TO %s;",
				sqlname.Quote(r.owner), sqlname.Quote(r.role))
	}
	return nil
}

// harm finds a row filter or column list with which PostgreSQL refuses to update or
// delete a row.
func (p *policy) harm(r *relation, leaves []*relation) *fault.Halt {
	if r.schemaMember != 0 || !p.publication.Complete {
		return nil
	}
	publication := p.config.Postgres.Publication
	for _, leaf := range leaves {
		if leaf.identity == "f" && r.listed != nil {
			return fault.New(fault.PublicationInvalid,
				"publication %q lists columns of %s, and %s has REPLICA IDENTITY FULL, so its UPDATE and DELETE fail",
				publication, r.name, leaf.name).
				Fix("use a key as its replica identity; or take the column list out of the publication, " +
					"and use exclude_columns")
		}
		for _, number := range r.filtered {
			if number < 1 || int(number) > len(r.attributes) {
				continue
			}
			if name := r.attributes[number-1].Name; !leaf.covers(name) {
				return fault.New(fault.PublicationInvalid,
					"publication %q filters %s by column %q, which is not in the replica identity of %s, "+
						"so its UPDATE and DELETE fail",
					publication, r.name, name, leaf.name).
					Fix("%s%s or filter by the key's columns only", r.beforeFull(), fullIdentity(leaf))
			}
		}
	}
	return nil
}

func (p *policy) unreadable(r *relation) *fault.Halt {
	if grants := p.grants(r); grants != nil {
		return fault.New(fault.SnapshotFailed, "the role may not read %s", r.name).Fix("%s", strings.Join(grants, " "))
	}
	return hiddenRows(r)
}

// grants returns the statements that let the role read what it needs of r, and no more.
func (p *policy) grants(r *relation) (grants []string) {
	var needed []string
	lacking, selection := false, p.selection(r.label())
	for _, a := range r.attributes {
		if p.publishes(r, a) && !selection.Omits(a.Name) || slices.Contains(r.filtered, a.Number) {
			needed, lacking = append(needed, sqlname.Quote(a.Name)), lacking || !a.selectable
		}
	}
	if !r.reachable {
		grants = append(grants, fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s;",
			sqlname.Quote(r.name.Schema), sqlname.Quote(r.role)))
	}
	if !r.selectable && (lacking || needed == nil) {
		columns := ""
		if !selection.All() && needed != nil {
			columns = " (" + strings.Join(needed, ", ") + ")"
		}
		grants = append(grants, fmt.Sprintf("GRANT SELECT%s ON %s TO %s;",
			columns, sqlname.Table(r.name), sqlname.Quote(r.role)))
	}
	return grants
}
