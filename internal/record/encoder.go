package record

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/record/value"
	"github.com/pgsource/pgsource/internal/row"
)

// The headers of the default profile.
const (
	headerFilled  = "pgsource.toast.filled"
	headerMissing = "pgsource.toast.missing"
	headerNewKey  = "pgsource.key.new"
	headerOldKey  = "pgsource.key.old"
)

// maxKeptScratch bounds what a Format holds on to after a very large row.
const maxKeptScratch = 4 << 20

// Encoder writes the records of one table, as long as its columns stay the same.
type Encoder struct {
	format       *Format
	table        Table
	native       value.Native
	columns, key []column
	source       string // the constant start of the source block
}

// column is the plan for one column.
type column struct {
	index  int    // in the tuple
	label  string // ,"name":
	encode value.Func
}

// Encoder compiles the plan for a table.
func (f *Format) Encoder(_ context.Context, t Table) (*Encoder, error) {
	e := &Encoder{format: f, table: t}
	e.native.NumericAsString = f.connector.Records.NumericAsString
	plan := func(i int) column {
		return column{index: i, label: "," + value.Quote(t.Columns[i].Name) + ":", encode: e.native.Compile(t.Columns[i].Type)}
	}
	excluded := f.connector.Overrides[t.Name].ExcludeColumns
	for i, c := range t.Columns {
		if !slices.Contains(excluded, c.Name) {
			e.columns = append(e.columns, plan(i))
		} else if slices.Contains(t.Key, i) {
			return nil, fault.New(fault.TableUnsupported, "column %q of %s is excluded, but is part of the key", c.Name, t.Name).
				Fix("take it out of exclude_columns")
		}
	}
	for _, i := range t.Key {
		e.key = append(e.key, plan(i))
	}
	e.source = `,"source":{"connector":"postgresql","name":` + value.Quote(f.connector.Topics.Prefix) +
		`,"db":` + value.Quote(f.database) + `,"schema":` + value.Quote(t.Name.Schema) +
		`,"table":` + value.Quote(t.Name.Table) + `,"ts_ms":`
	return e, nil
}

// AppendKey appends the key of a row whose key columns are all Known. It is
// always lenient, as a key must be had even for a row that is being removed.
func (e *Encoder) AppendKey(dst []byte, t row.Tuple) ([]byte, error) {
	e.native.Lenient = true
	return e.appendRow(dst, e.key, t)
}

// Append appends the event's record and, after a Delete with a key, its
// tombstone. It keeps nothing of ev, and on an error it appends nothing.
func (e *Encoder) Append(out *Buffer, ev *Event) error {
	f := e.format
	e.native.Lenient = ev.Lenient
	body, err := e.appendEnvelope(f.value[:0], ev)
	if err != nil {
		return err
	}
	if cap(body) <= maxKeptScratch {
		f.value = body
	}
	key := ev.Key
	if ev.Op == Truncate && len(e.key) > 0 {
		key = []byte("{}")
	}
	e.setHeaders(ev)
	out.add(e.table.Topic, ev, key, body, f.headers)
	if ev.Op == Delete && key != nil {
		out.add(e.table.Topic, ev, key, nil, f.headers)
	}
	return nil
}

func (e *Encoder) appendEnvelope(dst []byte, ev *Event) (_ []byte, err error) {
	if dst, err = e.appendRow(append(dst, `{"before":`...), e.columns, ev.Before); err != nil {
		return nil, err
	}
	if dst, err = e.appendRow(append(dst, `,"after":`...), e.columns, ev.After); err != nil {
		return nil, err
	}
	dst = strconv.AppendInt(append(dst, e.source...), ev.Time.UnixMilli(), 10)
	if ev.XID == 0 {
		dst = append(dst, `,"snapshot":"incremental","txId":null,"lsn":null`...)
	} else {
		dst = strconv.AppendUint(append(dst, `,"snapshot":"false","txId":`...), uint64(ev.XID), 10)
		dst = strconv.AppendUint(append(dst, `,"lsn":`...), ev.LSN, 10)
	}
	dst = strconv.AppendUint(append(dst, `,"commit_lsn":`...), ev.CommitLSN, 10)
	dst = strconv.AppendUint(append(dst, `,"seq":`...), ev.Seq, 10)
	dst = append(append(dst, `},"op":"`...), byte(ev.Op))
	dst = strconv.AppendInt(append(dst, `","ts_ms":`...), ev.Now.UnixMilli(), 10)
	return append(dst, '}'), nil
}

// appendRow appends the columns of t as an object, or null for no row.
func (e *Encoder) appendRow(dst []byte, columns []column, t row.Tuple) (_ []byte, err error) {
	if t == nil {
		return append(dst, "null"...), nil
	}
	start := len(dst)
	for i := range columns {
		c := &columns[i]
		switch v := &t[c.index]; v.Kind {
		case row.Text, row.Filled:
			if dst, err = c.encode(append(dst, c.label...), v.Text); err != nil {
				return nil, e.refuse(c, err)
			}
		case row.Null:
			dst = append(append(dst, c.label...), "null"...)
		case row.Unchanged:
			dst = append(append(dst, c.label...), `"`+value.Placeholder+`"`...)
		case row.Absent:
		}
	}
	if len(dst) == start {
		return append(dst, "{}"...), nil
	}
	dst[start] = '{' // in place of the first label's comma
	return append(dst, '}'), nil
}

func (e *Encoder) refuse(c *column, err error) error {
	if errors.Is(err, ErrStaleType) {
		return err
	}
	source := e.table.Columns[c.index]
	return fault.New(fault.ValueUnsupported, "column %q of %s, type %q: %v", source.Name, e.table.Name, source.Type.Name, err).
		Fix("add the column to exclude_columns")
}

// setHeaders leaves the event's headers in the format's scratch.
func (e *Encoder) setHeaders(ev *Event) {
	f := e.format
	f.headers, f.headerText = f.headers[:0], f.headerText[:0]
	if ev.OtherKey != nil {
		name := headerOldKey
		if ev.Op == Delete {
			name = headerNewKey
		}
		f.headers = append(f.headers, kgo.RecordHeader{Key: name, Value: ev.OtherKey})
	}
	if ev.After != nil && ev.Op != Read {
		e.listColumns(headerFilled, ev.After, row.Filled)
		e.listColumns(headerMissing, ev.After, row.Unchanged)
	}
}

// listColumns adds a header that names the columns of a kind, if there are any.
func (e *Encoder) listColumns(header string, t row.Tuple, kind row.Kind) {
	f := e.format
	start := len(f.headerText)
	for i := range e.columns {
		if c := &e.columns[i]; t[c.index].Kind == kind {
			f.headerText = append(f.headerText, c.label[:len(c.label)-1]...)
		}
	}
	if len(f.headerText) > start {
		f.headerText[start] = '['
		f.headerText = append(f.headerText, ']')
		f.headers = append(f.headers, kgo.RecordHeader{Key: header, Value: f.headerText[start:]})
	}
}
