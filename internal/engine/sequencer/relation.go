package sequencer

import (
	"errors"
	"maps"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/wal"
)

// relation is the stream's description of a table, and what is compiled from it.
type relation struct {
	*wal.Relation
	// leaves are the partitions that the stream has described with it, until they are noted.
	leaves []uint32
	// examined says that the catalog has been asked about it.
	examined bool
	// types, if set, were loaded for it, as the latest poll lacked some.
	types   map[uint32]*sqltype.Type
	loading bool
	// retyped is the last transaction for which the types were looked up again.
	retyped wal.LSN

	// revision is that of the tables when binding was set.
	revision uint64
	binding
}

// binding is a relation as a part of a table.
type binding struct {
	// table is nil if the relation's changes are not ours to deliver.
	table *table
	// An outbox has the second of these encoders, and any other table the first.
	encoder *record.Encoder
	outbox  *record.OutboxEncoder
	columns []sqltype.Column
	keys
	omitted   []bool
	selection tables.Selection
	enums     *tables.Enums
	// noted says that the table's history has all this.
	noted bool
}

// keys index a relation's columns: key has the identity's, and messageKey those of the
// records' key. Either is nil if there is none.
type keys struct{ key, messageKey []int }

func (r *relation) name() config.TableName { return config.TableName{Schema: r.Schema, Table: r.Name} }

// locate returns where the keys' columns are. It reports false if rows lack one that they need.
func (r *relation) locate(t *table) (found keys, ok bool) {
	if t.route.Outbox { // only notices and the backfill need its key
		if key := r.indexes(t.stored.Key, true); !slices.Contains(key, -1) {
			found = keys{key, key}
		}
		return found, true
	}
	// A partition's identity need not be its root's, which is all that the stream shows.
	anyColumn := t.stored.Catalog.Partitioned || !slices.ContainsFunc(r.Columns, func(c wal.Column) bool { return c.Identity })
	found.key = r.indexes(t.stored.Key, anyColumn)
	if found.messageKey = found.key; t.route.Key != nil {
		found.messageKey = r.indexes(t.route.Key, anyColumn || t.route.NewRowsOnly())
	}
	return found, !slices.Contains(found.key, -1) && !slices.Contains(found.messageKey, -1) && (t.keyed() || r.Full || anyColumn)
}

// indexes has -1 for a column that is missing or, unless anyColumn, that old rows lack.
func (r *relation) indexes(names []string, anyColumn bool) (indexes []int) {
	for _, name := range names {
		indexes = append(indexes, slices.IndexFunc(r.Columns, func(c wal.Column) bool { return c.Name == name && (c.Identity || anyColumn) }))
	}
	return indexes
}

// retype reports whether a change that failed is worth another try with other types.
func (r *relation) retype(failure error, commit wal.LSN) (again bool) {
	switch {
	case errors.Is(failure, record.ErrStaleType) && r.retyped != commit:
		// The stream does not announce ALTER TYPE. The value may be older than the
		// catalog's type, too, so the second try takes it as it is.
		r.retyped, r.types, again = commit, nil, true
	case fault.Is(failure, fault.ValueUnsupported):
		for _, t := range r.types {
			if t.Name == "" && t.Class == sqltype.Array { // a dropped type that only had the name of an array
				t.Class, again = sqltype.Base, true
			}
		}
	}
	if again {
		r.revision = 0
	}
	return again
}

// bind returns the relation with an OID, compiled for the table that it belongs to.
func (cs *changes) bind(oid uint32) (*relation, error) {
	r := cs.relations[oid]
	switch {
	case r == nil:
		return nil, errProtocol("a change of a table that it had not described")
	case r.revision == cs.tables.revision:
		return r, nil
	case !r.examined:
		if err := cs.examine(r); err != nil {
			return nil, err
		}
		r.examined = true
	}
	r.binding = binding{}
	if t := cs.tables.routes[oid]; t != nil {
		obstacle, err := cs.compile(r, t)
		if obstacle != "" {
			// The table comes back with a backfill when the stream has caught up with the catalog.
			cs.tables.retire(t, nil, obstacle)
			err = cs.backfill.follow()
		} else {
			err = cs.backfill.setAside(t, err)
		}
		if err != nil {
			return nil, err
		}
	}
	r.revision = cs.tables.revision
	return r, nil
}

// examine brings a table up to date at once if the stream shows, ahead of any poll, that
// it is new, renamed or keyed anew, or that a record of it could show an excluded column.
func (cs *changes) examine(r *relation) error {
	t := cs.tables.routes[r.OID]
	arrived := t == nil && (cs.config.Selects(r.name()) || cs.polls.latest.leavesStream)
	var renamed, rekeyed, guarded bool
	if t != nil {
		_, fits := r.locate(t)
		renamed, rekeyed = t.stored.Catalog.OID == r.OID && t.stored.Name != r.name(), !fits
		guarded = len(cs.tables.exclusions[t.stored.Catalog.OID]) > 0 || cs.foreign(r, t)
	}
	if !arrived && !renamed && !rekeyed && !guarded {
		return nil
	}
	if err := cs.polls.catchUp(); err != nil {
		return err
	}
	poll := cs.polls.latest
	def := poll.byOID[r.OID]
	switch {
	case def == nil || cs.pos.commit.LSN < cs.tables.named(def.Name).stored.History.HeldUntil:
		return nil
	case arrived, rekeyed, renamed && def.Name == r.name():
	case !guarded || !cs.exposes(r, t, def):
		return nil
	}
	if err := cs.tables.review(def, poll); err != nil {
		return err
	}
	return cs.backfill.follow()
}

// foreign reports whether the relation brings rows with another table's excluded column.
func (cs *changes) foreign(r *relation, t *table) bool {
	others := func(oid uint32) bool { return len(cs.tables.exclusions.Others(oid, t.stored.Name)) > 0 }
	return others(r.OID) || slices.ContainsFunc(r.leaves, others)
}

// exposes reports whether the stream has come to DDL for which a table has to stop.
func (cs *changes) exposes(r *relation, t *table, def *catalog.Table) bool {
	if def.Name != t.stored.Name {
		return false
	}
	plan := tables.NewPlan(cs.config, def, t.stored)
	return cs.foreign(r, t) ||
		!(tables.Described{Relation: r.Relation, Stored: &t.stored}).AsStored() && cs.tables.exclusions.Problem(cs.config, plan, t.stored) != nil
}

// compile binds the relation to a table, or says why its changes cannot be delivered.
func (cs *changes) compile(r *relation, t *table) (obstacle string, err error) {
	found, fits := r.locate(t)
	if !fits {
		return "its key was changed, and has been changed again since", nil
	}
	if t.strandedInSharedTopic() {
		return "it has left the catalog, and the file has changed which tables share its topic", nil
	}
	types, err := cs.typesOf(r)
	if err != nil {
		return "", err
	}
	stored := &t.stored
	def := cs.polls.latest.byOID[stored.Catalog.OID]
	if def != nil && def.OID != stored.Catalog.OID { // it has become a partition
		def = nil
	}
	selection := tables.Select(cs.config, stored.Name)
	omit, known := cs.tables.exclusions.Screen(tables.Described{
		Relation: r.Relation, XID: cs.pos.xid, Stored: stored, Selection: selection, Def: def,
	})
	if !known || cs.foreign(r, t) || slices.ContainsFunc(slices.Concat(found.key, found.messageKey), func(at int) bool { return slices.Contains(omit, r.Columns[at].Name) }) {
		return "DDL has made it unclear which of its columns are the excluded ones", nil
	}

	b := binding{table: t, keys: found, selection: selection, columns: make([]sqltype.Column, len(r.Columns)), omitted: make([]bool, len(r.Columns))}
	for i, c := range r.Columns {
		b.columns[i], b.omitted[i] = sqltype.Column{Name: c.Name, Type: types[c.Type], Modifier: c.Modifier}, slices.Contains(omit, c.Name)
		if def != nil {
			if at := def.Index(c.Name); at >= 0 {
				b.columns[i].NotNull, b.columns[i].Default = def.Columns[at].NotNull, def.Columns[at].Default
			}
		}
	}
	layout := record.Table{
		Name: stored.Name, Topic: stored.Topic, Columns: b.columns, Excluded: omit, Masks: selection.Masks,
		Key: found.messageKey, ChosenKey: t.route.Key != nil, Identity: found.key, Tag: t.route.Tag,
	}
	if t.route.Outbox {
		b.outbox, err = cs.tables.encoders.format.CompileOutbox(layout)
	} else {
		b.encoder, err = cs.tables.encoders.compile(layout)
	}
	if err == nil {
		b.enums = tables.NewEnums(b.columns, omit)
		r.binding = b
	}
	return "", err
}

// strandedInSharedTopic reports whether a table's records would go to its stored topic with
// keys that do not belong there. That is so if the file has changed, and no poll has the
// table under its name. Its truncate record could then void the other tables' rows.
func (t *table) strandedInSharedTopic() bool {
	field := t.stored.History.Route.Field
	return !t.route.Outbox && (field != t.route.Tag.Field || field != "" && t.stored.Topic != t.route.Topic)
}

// typesOf returns the types of the relation's columns.
func (cs *changes) typesOf(r *relation) (map[uint32]*sqltype.Type, error) {
	unknown := func(c wal.Column) bool { return cs.polls.latest.Types[c.Type] == nil }
	if r.retyped == cs.pos.commit.LSN || slices.ContainsFunc(r.Columns, unknown) && r.types == nil {
		if err := cs.polls.catchUp(); err != nil { // a type may be as new as the transaction
			return nil, err
		}
	}
	switch {
	case !slices.ContainsFunc(r.Columns, unknown):
		return cs.polls.latest.Types, nil
	case r.types != nil:
		return r.types, nil
	case !r.loading:
		q := &LoadTypes{Names: maps.Clone(cs.typeNames)}
		for _, c := range r.Columns {
			q.OIDs = append(q.OIDs, c.Type)
		}
		r.loading, q.then = true, onSuccess(func() { r.loading, r.types = false, q.Types })
		cs.ask(q)
	}
	return nil, errLater
}
