package record

import (
	"cmp"
	"errors"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/record/schema"
	"github.com/pgsource/pgsource/internal/record/value"
)

// column is the plan for one column.
type column struct {
	index int // in the tuple
	// label stands before a value. The others are all that is written for a
	// value of that kind.
	label, null, unchanged, absent string
	value.Codec

	name   string // in the table
	sent   string // the name after rename
	quoted string // that as JSON
	field  string // the name in the record, which Avro may have changed
}

// columns is the plan for a row or a key.
type columns struct {
	list   []column
	schema schema.Type
	wire   value.Wire
}

// planColumns compiles the columns at indexes into the struct of that name. In
// an Avro row every field is optional: so that any column can come or go
// compatibly, and as an old row has only some.
func (e *Encoder) planColumns(name string, indexes []int, isKey bool) (columns, error) {
	w, mapping, renames := e.format.wire, e.mapping, e.format.connector.Table(e.table.Name).Rename
	if isKey { // it keeps its names, so that a rename moves no row to another partition
		renames = nil
	}
	if isKey && e.format.StringKeys {
		w, mapping = value.Connect, value.Debezium{Wire: value.Connect, Modes: e.format.Modes}
	}
	plan := columns{wire: w, schema: schema.Type{Kind: schema.Struct, Name: e.namespace() + "." + name}}
	for _, i := range indexes {
		source := e.table.Columns[i]
		required := isKey && !e.keyMayBeNull(i)
		source.NotNull = source.NotNull && !isKey || required
		sent := cmp.Or(renames[source.Name], source.Name)
		if len(renames) > 0 && slices.ContainsFunc(plan.list, func(c column) bool { return c.sent == sent }) {
			return columns{}, fault.New(fault.TableUnsupported, "rename gives two columns of %s the name %q", e.table.Name, sent).
				Fix("choose another name in rename, or rename the other column too")
		}
		c := column{index: i, Codec: mapping.Codec(source), name: source.Name, sent: sent, quoted: value.Quote(sent), field: sent}
		c.Schema.Optional = !required && (c.Schema.Optional || !source.NotNull)
		lead := w.Label(sent, false)
		c.label, c.null, c.unchanged = lead, lead+w.Null(), lead+w.Null()
		if !required {
			c.label += w.Present()
		} else if w == value.Avro { // a row that is older than the constraint can have a NULL
			c.null = c.Filler()
		}
		if c.Unavailable != "" {
			c.unchanged = c.label + c.Unavailable
		}
		if w != value.JSON {
			c.absent = c.null
		}
		if e.format.Debezium && source.NotNull {
			c.absent = c.label + c.Filler()
		}
		if err := e.mask(&c, lead); err != nil {
			return columns{}, err
		}
		plan.list = append(plan.list, c)
		plan.schema.Fields = append(plan.schema.Fields, schema.Field{Name: sent, Type: c.Schema})
	}
	if w != value.Avro {
		return plan, nil
	}
	if !isKey {
		plan.schema = plan.schema.Relaxed()
	}
	fields := plan.schema.AvroNames()
	for i, field := range fields {
		if plan.list[i].field = field; slices.Index(fields, field) < i {
			return columns{}, fault.New(fault.TableUnsupported, "two columns of %s have the Avro name %s", e.table.Name, field).
				Fix("rename one, or add it to exclude_columns")
		}
	}
	return plan, nil
}

// appendRow appends the columns of t as a struct.
func (e *Encoder) appendRow(dst []byte, plan *columns, t row.Tuple) (_ []byte, err error) {
	start := len(dst)
	for i := range plan.list {
		c := &plan.list[i]
		switch v := &t[c.index]; v.Kind {
		case row.Text, row.Filled:
			if dst, err = c.Encode(append(dst, c.label...), v.Text); err != nil {
				return nil, e.refuse(c, len(v.Text), err)
			}
		case row.Null:
			dst = append(dst, c.null...)
		case row.Unchanged:
			dst = append(dst, c.unchanged...)
		case row.Absent:
			dst = append(dst, c.absent...)
		case row.TooLarge:
			return nil, &ValueError{Column: c.name, Size: int(v.Size), Halt: fault.New(fault.RecordTooLarge,
				"column %q of %s has %d bytes, above pgsource's limit of %d for a row or change", c.name, e.table.Name, v.Size, row.MaxBytes).
				Fix("add the column to exclude_columns")}
		}
	}
	if plan.wire == value.Avro {
		return dst, nil
	}
	if len(dst) == start {
		return append(dst, "{}"...), nil
	}
	dst[start] = '{' // in place of the first label's comma
	return append(dst, '}'), nil
}

// ValueError is the halt for a value that no record can hold.
type ValueError struct {
	*fault.Halt
	Column string
	// Size is that of the value as PostgreSQL prints it.
	Size int
}

func (e *ValueError) Unwrap() error { return e.Halt }

// Largest returns the name of the column with the longest value in any of the rows, or "".
func (e *Encoder) Largest(rows ...row.Tuple) (name string) {
	most := 0
	for _, t := range rows {
		for i := 0; t != nil && i < len(e.row.list); i++ {
			if c := &e.row.list[i]; len(t[c.index].Text) > most && e.showsLength(c) {
				name, most = c.name, len(t[c.index].Text)
			}
		}
	}
	return name
}

// showsLength is false for a column whose mask has one size for all values.
func (e *Encoder) showsLength(c *column) bool {
	kind := e.table.Masks[c.name].Kind
	return kind == "" || kind == config.MaskLength
}

func (e *Encoder) refuse(c *column, size int, err error) error {
	if errors.Is(err, ErrStaleType) {
		return err
	}
	remedy := "add the column to exclude_columns"
	if u, ok := errors.AsType[*value.UnrepresentableError](err); ok {
		remedy = u.Remedy
	}
	halt := fault.New(fault.ValueUnsupported, "column %q of %s, type %q: %v", c.name, e.table.Name, e.table.Columns[c.index].Type.Name, err)
	return &ValueError{halt.Fix("%s", remedy), c.name, size}
}

// lacksRequired reports whether t gives null for a NOT NULL column, as it does
// if it was written before the constraint was.
func (plan *columns) lacksRequired(t row.Tuple) bool {
	for i := 0; t != nil && i < len(plan.list); i++ {
		c := &plan.list[i]
		if kind := t[c.index].Kind; !c.Schema.Optional && (kind == row.Null || kind == row.Unchanged && c.Unavailable == "") {
			return true
		}
	}
	return false
}

// NeedsFill reports whether t has an Unchanged value of a type for which the
// format has no placeholder. Unless it is filled, it will look like a NULL.
func (e *Encoder) NeedsFill(t row.Tuple) bool {
	for i := range e.row.list {
		if c := &e.row.list[i]; t[c.index].Kind == row.Unchanged && c.Unavailable == "" {
			return true
		}
	}
	return false
}
