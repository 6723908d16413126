package tables

import (
	"fmt"
	"hash/crc32"
	"iter"
	"slices"

	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// maxColumns is the highest number that PostgreSQL gives a column.
const maxColumns = 1600

// fingerprint returns what is stored of the table's catalog entries, and of the versions
// of its types. Stored ones are compared with it, so the way that it hashes must never change.
func (p *Plan) fingerprint() (f offsets.Fingerprint, types []uint32) {
	t := p.Def
	f = offsets.Fingerprint{
		OID: t.OID, Membership: t.Membership, Partitioned: t.Partitioned, Partial: t.Partitioned && !t.Full,
		Files: make(map[uint32]uint32, len(t.Leaves)),
	}
	for _, c := range p.Identity {
		f.Key = hash("%d %d", f.Key, catalog.PrintedAs(c.Type))
		f.Order = hash("%d %s %s %t", f.Order, c.Suffix, c.Less, c.Descending)
	}
	for _, c := range t.Columns {
		f.Columns = append(f.Columns, columnHash(c.Number, c.Name, c.Type.OID))
		f.Altered = hash("%d %d", f.Altered, c.Version)
	}
	for l := range labels(t.Layout()) {
		f.Labels = append(f.Labels, l.hash)
		types = append(types, hash("%d %d %d", l.hash, l.version, l.of.Dropped))
	}
	for _, leaf := range t.Leaves {
		f.Files[leaf.OID] = leaf.File
	}
	return f, types
}

func hash(format string, args ...any) uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, format, args...))
}

func columnHash(number int16, name string, typ uint32) uint32 {
	return hash("%d %s %d", number, name, catalog.PrintedAs(typ))
}

func labelHash(typ uint32, name string) uint32 { return hash("%d %s", typ, name) }

// label is a name that records take from a type: an enum's label or a composite's field.
type label struct {
	of            *sqltype.Type
	hash, version uint32
}

// labels yields those of the columns' types, and of all that these are built from.
func labels(columns []sqltype.Column) iter.Seq[label] {
	return func(yield func(label) bool) {
		seen, more := map[uint32]bool{}, true
		var visit func(*sqltype.Type)
		visit = func(t *sqltype.Type) {
			if t == nil || t.Class == sqltype.Base || seen[t.OID] {
				return
			}
			seen[t.OID] = true
			for i, name := range t.Labels {
				more = more && yield(label{t, labelHash(t.OID, name), t.Versions[i]})
			}
			for i, field := range t.Fields {
				more = more && yield(label{t, labelHash(t.OID, field.Name), t.Versions[i]})
				visit(field.Type)
			}
			visit(t.Elem)
		}
		for _, c := range columns {
			visit(c.Type)
		}
	}
}

// numbers returns the number of each column of the fingerprint, if the described
// columns begin with those same columns. If not, it returns nil.
func numbers(f offsets.Fingerprint, described []wal.Column) []int16 {
	if len(described) < len(f.Columns) {
		return nil
	}
	found := make([]int16, len(f.Columns))
	number := int16(1)
	for i, want := range f.Columns {
		for ; columnHash(number, described[i].Name, described[i].Type) != want; number++ {
			if number > maxColumns {
				return nil
			}
		}
		found[i] = number
	}
	return found
}

// vanished returns the hashes of old that now lacks.
func vanished(old, now []uint32) []uint32 {
	if slices.Equal(old, now) {
		return nil
	}
	now = slices.Sorted(slices.Values(now))
	return slices.DeleteFunc(slices.Clone(old), func(h uint32) bool {
		_, kept := slices.BinarySearch(now, h)
		return kept
	})
}
