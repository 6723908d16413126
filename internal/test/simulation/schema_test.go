package simulation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/wal"
)

const (
	int4, text = 23, 25
	// excluded is the name in exclude_columns, and secret begins what that column holds. The table's OID follows.
	excluded, secret = "password", "hunter2"
	// altOffset tells the values of the other possible key from those of id.
	altOffset = 100
	// maxRecordBytes is what a topic takes in a schedule with poisoned rows.
	maxRecordBytes = 900
)

var (
	names  = map[uint32]config.TableName{keyed: {Schema: "public", Table: "keyed"}, keyless: {Schema: "public", Table: "keyless"}}
	topics = map[uint32]string{keyed: "sim.public.keyed", keyless: "sim.public.keyless"}
	types  = map[uint32]*sqltype.Type{int4: {OID: int4, Schema: "pg_catalog", Name: "int4"}, text: {OID: text, Schema: "pg_catalog", Name: "text"}}
	// spareNames are few, so that a column often takes a name that another one has had.
	spareNames = []string{"big", "note", "memo", excluded}
)

func tableOf(name config.TableName) uint32 {
	if name == names[keyed] {
		return keyed
	}
	return keyless
}

// content is what a column holds. Its values follow from that and from the row's tuple.
type content byte

const (
	holdsID content = iota
	holdsAlt
	holdsVersion
	holdsBig
	holdsSecret
	holdsAdded
)

type column struct {
	name    string
	holds   content
	dropped bool
	// table is the OID of a secret's table.
	table uint32
	// altered is the last transaction to alter it.
	altered uint32
	// added is the database's version when it was added. Older rows have its default, if
	// it has one, and preset says that only the catalog holds that.
	added              int
	hasDefault, preset bool
	// poisons says that some of its values are too large for the topic.
	poisons bool
	// suffix is what rewrites have appended to every value.
	suffix string
}

func (c column) typ() uint32 {
	if c.holds <= holdsVersion {
		return int4
	}
	return text
}

// value is nil for NULL.
func (c column) value(t tuple) []byte {
	var v string
	switch {
	case c.holds == holdsID:
		v = strconv.Itoa(t.ID)
	case c.holds == holdsAlt:
		v = strconv.Itoa(t.ID + altOffset)
	case c.poisons && t.Big%5 == 0:
		v = strings.Repeat("x", maxRecordBytes)
	case c.holds == holdsBig:
		v = strconv.Itoa(t.Big)
	case c.holds == holdsSecret:
		v = secret + strconv.Itoa(int(c.table))
	case c.holds == holdsVersion || t.Version > c.added:
		v = strconv.Itoa(t.Version)
	case c.hasDefault:
		v = "default " + strconv.Itoa(c.added)
	default:
		return nil
	}
	return []byte(v + c.suffix)
}

// schema is a table's catalog entries. DDL makes a new one.
type schema struct {
	table, oid, file uint32
	// altered is the last transaction to alter or truncate the table.
	altered uint32
	// columns has the dropped ones too, so an index is a column's number less one.
	columns []column
	// key is a column's name, or "" for REPLICA IDENTITY FULL.
	key string
	// implicit says that the publication is of all tables.
	implicit bool
}

// plainSchema is that of a schedule without DDL, and of the stored formats.
func plainSchema(table uint32) *schema {
	s := &schema{table: table, oid: table, file: table, columns: []column{{name: "id"}, {name: "version", holds: holdsVersion}, {name: "big", holds: holdsBig}}}
	if table == keyed {
		s.key = "id"
	}
	return s
}

// wideSchema adds an excluded column and a second possible key.
func wideSchema(table, oid, xid uint32, hasKey bool) *schema {
	s := plainSchema(table)
	if hasKey {
		s.key = "id"
	}
	s.oid, s.file, s.altered, s.implicit = oid, oid, xid, true
	s.columns = append(s.columns, column{name: excluded, holds: holdsSecret, table: oid}, column{name: "alt", holds: holdsAlt})
	for i := range s.columns {
		s.columns[i].altered = xid
	}
	return s
}

func relation(table uint32) *wal.Relation { return plainSchema(table).relation() }

func (s *schema) live() []column {
	return slices.DeleteFunc(slices.Clone(s.columns), func(c column) bool { return c.dropped })
}

func (s *schema) index(name string) int {
	return slices.IndexFunc(s.columns, func(c column) bool { return c.name == name && !c.dropped })
}

func (s *schema) relation() *wal.Relation {
	r := &wal.Relation{OID: s.oid, Schema: "public", Name: names[s.table].Table, Full: s.key == ""}
	for _, c := range s.live() {
		r.Columns = append(r.Columns, wal.Column{Name: c.name, Type: c.typ(), Identity: c.name == s.key || r.Full})
	}
	return r
}

// shape is catalog.Table.Shape.
func (s *schema) shape() string {
	shape := strconv.Itoa(int(s.oid))
	for i, c := range s.columns {
		if !c.dropped {
			shape += "," + strconv.Itoa(i) + c.name
		}
	}
	return shape
}

func (s *schema) definition() *catalog.Table {
	def := &catalog.Table{
		OID: s.oid, Name: names[s.table], Full: s.key == "", Membership: "1", Implicit: s.implicit, Shape: s.shape(),
		Leaves: []catalog.Leaf{{OID: s.oid, File: s.file, Rewritten: s.file != s.oid, Version: s.altered}},
	}
	for i, c := range s.columns {
		def.Attributes = append(def.Attributes, catalog.Attribute{Name: c.name, Version: c.altered, Dropped: c.dropped, Published: !c.dropped})
		if !c.dropped {
			def.Columns = append(def.Columns, catalog.Column{
				Number: int16(i + 1), Version: c.altered, Preset: c.preset, Column: sqltype.Column{Name: c.name, Type: types[c.typ()], Modifier: -1},
			})
		}
	}
	if s.key != "" {
		def.Keys = []catalog.Key{{{Name: s.key, Type: int4}}}
	}
	return def
}

// pack returns a row. Where leaveOut holds, it has a value of that kind with no text.
func (s *schema) pack(t tuple, kind row.Kind, leaveOut func(column) bool) row.Packed {
	var values row.Tuple
	for _, c := range s.live() {
		switch v := c.value(t); {
		case leaveOut(c):
			values = append(values, row.Value{Kind: kind})
		case v == nil:
			values = append(values, row.Value{Kind: row.Null})
		default:
			values = append(values, row.Value{Kind: row.Text, Text: v})
		}
	}
	return values.Pack()
}

// keyOf returns the text of a row's key, and idOf is the reverse.
func (s *schema) keyOf(t tuple) string { return string(s.columns[s.index(s.key)].value(t)) }

func idOf(key string) int {
	n, _ := strconv.Atoi(key)
	return n % altOffset
}

// ddl is a kind of statement.
type ddl string

const (
	addColumn      ddl = "add a column"
	addDefault     ddl = "add a column with a default"
	renameColumn   ddl = "rename a column"
	renameExcluded ddl = "rename the excluded column"
	dropColumn     ddl = "drop a column"
	rewriteColumn  ddl = "rewrite a column"
	vacuumFull     ddl = "VACUUM FULL"
	changeKey      ddl = "change the key"
	// swapTable puts a new table in the old one's place, with the rows whose id is even.
	swapTable ddl = "swap the table"
)

var everyDDL = []ddl{addColumn, addDefault, renameColumn, renameExcluded, dropColumn, rewriteColumn, vacuumFull, changeKey, swapTable}

// alter returns the schema after a statement of a transaction, or nil if that would fail.
func (s *server) alter(old *schema, statement ddl, xid uint32) *schema {
	next := *old
	next.columns = slices.Clone(old.columns)
	name, target := spareNames[s.rand.IntN(len(spareNames))], old.index(spareNames[s.rand.IntN(len(spareNames))])
	if statement == renameExcluded {
		target = slices.IndexFunc(old.columns, func(c column) bool { return c.holds == holdsSecret && !c.dropped })
		if target >= 0 && old.index(excluded) < 0 {
			name = excluded
		}
	}
	if last := len(old.columns) - 1; s.fleeting {
		if added := old.columns[last].holds == holdsAdded; old.columns[last].dropped || added != (statement == dropColumn) {
			return nil
		}
		target = last
	}
	switch statement {
	case addColumn, addDefault:
		if old.index(name) >= 0 {
			return nil
		}
		preset := statement == addDefault
		next.columns = append(next.columns, column{name: name, holds: holdsAdded, altered: xid, added: s.version, hasDefault: preset, preset: preset})
		next.altered = xid
	case renameColumn, renameExcluded:
		if target < 0 || old.index(name) >= 0 {
			return nil
		}
		next.columns[target].name, next.columns[target].altered = name, xid
	case dropColumn:
		if target < 0 {
			return nil
		}
		next.columns[target] = column{name: fmt.Sprintf("........pg.dropped.%d........", target+1), dropped: true, altered: xid}
	case rewriteColumn:
		if target < 0 {
			return nil
		}
		next.columns[target].suffix += "+"
		next.columns[target].altered = xid
		fallthrough
	case vacuumFull:
		for i, c := range next.columns {
			if c.preset {
				next.columns[i].preset, next.columns[i].altered = false, xid
			}
		}
		return s.withNewFile(&next, xid)
	case changeKey:
		if old.key == "" {
			return nil
		}
		next.key = map[string]string{"id": "alt", "alt": "id"}[old.key]
	case swapTable:
		return wideSchema(old.table, s.newOID(), xid, old.key != "")
	}
	return &next
}

func (s *server) newOID() uint32 { return 30000 + uint32(s.version) }

func (s *server) withNewFile(old *schema, xid uint32) *schema {
	next := *old
	next.file, next.altered = s.newOID(), xid
	return &next
}
