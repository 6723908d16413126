package record

import (
	"context"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/record/schema"
	"github.com/pgsource/pgsource/internal/record/value"
)

// maxKeptScratch bounds what a Format holds on to after a very large row.
const maxKeptScratch = 4 << 20

// Encoder writes the records of one table, as long as its columns stay the same.
type Encoder struct {
	format  *Format
	table   Table
	native  value.Native
	mapping value.Mapping

	row, key             columns
	streamed, backfilled template
	flat                 flat
	keyFrame, valueFrame frame
	// relaxedFrame has a Connect schema in which every column is optional.
	relaxedFrame frame
	// truncateKey is no row's key, and is nil for a table without one.
	truncateKey []byte
	// repeats says that several rows can have one key.
	repeats bool
	// byField finds a column by its name in JSON, and has nil for an added field. The
	// first Read fills it.
	byField map[string]*column
}

// frame is what stands around a key or value to give its schema.
type frame struct{ prefix, suffix string }

func connectFrame(t schema.Type) frame {
	return frame{`{"schema":` + string(value.EscapeSupplementary(t.Connect(), 0)) + `,"payload":`, "}"}
}

// Schema is the Avro schema of a topic's keys or values.
type Schema struct {
	Topic string
	OfKey bool
	Text  string
}

// Register registers a schema, and returns the bytes that start each key or value
// that has it. An error that is no halt is worth retrying.
func (f *Format) Register(ctx context.Context, s Schema) (string, error) {
	if s.OfKey {
		return f.registry.RegisterKey(ctx, s.Topic, s.Text)
	}
	return f.registry.RegisterValue(ctx, s.Topic, s.Text)
}

// Encoder is Compile that registers the table's schemas by itself.
func (f *Format) Encoder(ctx context.Context, t Table) (*Encoder, error) {
	return f.Compile(t, func(s Schema) (string, error) { return f.Register(ctx, s) })
}

// Compile makes the encoder of a table, with no I/O. For Avro, registered gives the
// result of Register for each schema.
func (f *Format) Compile(t Table, registered func(Schema) (string, error)) (_ *Encoder, err error) {
	t.Columns = t.masked()
	e := &Encoder{format: f, table: t, repeats: t.keyRepeats()}
	e.native.NumericAsString = f.connector.Records.NumericAsString
	switch {
	case f.Debezium:
		e.mapping = value.Debezium{Wire: f.wire, Modes: f.Modes, Schemaless: f.wire != value.Avro && !f.ValueSchemas}
	case f.wire == value.Avro:
		e.mapping = value.Typed{Native: &e.native}
	default:
		e.mapping = &e.native
	}

	var included []int
	for i, c := range t.Columns {
		inKey := slices.Contains(t.Key, i) || slices.Contains(t.Identity, i)
		if _, masked := t.Masks[c.Name]; masked && inKey {
			return nil, fault.New(fault.TableUnsupported, "column %q of %s is masked, but is part of the key", c.Name, t.Name).Fix("take it out of mask")
		}
		if !slices.Contains(t.Excluded, c.Name) {
			included = append(included, i)
		} else if inKey {
			return nil, fault.New(fault.TableUnsupported, "column %q of %s is excluded, but is part of the key", c.Name, t.Name).
				Fix("take it out of exclude_columns")
		}
	}
	if e.row, err = e.planColumns("Value", included, false); err != nil {
		return nil, err
	}
	if err := e.planKey(registered); err != nil {
		return nil, err
	}
	if err := e.planFlat(); err != nil {
		return nil, err
	}
	if err := e.planValue(registered); err != nil {
		return nil, err
	}
	return e, nil
}

// namespace is that of the table's schemas, even if it is routed to another topic. The
// tables of a shared topic all have the topic's, so that equal columns give one schema.
func (e *Encoder) namespace() string {
	if e.table.Tag.Field != "" {
		return e.table.Topic
	}
	return derivedTopic(e.format.connector, e.table.Name)
}

func (e *Encoder) planKey(registered func(Schema) (string, error)) (err error) {
	if len(e.table.Key) == 0 {
		return nil
	}
	if e.key, err = e.planColumns("Key", e.table.Key, true); err != nil {
		return err
	}
	if err := e.planTag(); err != nil {
		return err
	}
	switch f := e.format; {
	case f.respellsKeys():
		err = e.planRespelledKey()
	case f.wire == value.Avro:
		e.keyFrame.prefix, err = registered(Schema{e.table.Topic, true, e.key.schema.Avro(f.Debezium)})
		// It reads as a key of zeros, and the last byte keeps it apart from that row's.
		e.truncateKey = []byte(e.keyFrame.prefix)
		for _, c := range e.key.list {
			e.truncateKey = append(e.truncateKey, c.label+c.Filler()...)
		}
		e.truncateKey = append(e.truncateKey, 0)
	case f.KeySchemas:
		e.keyFrame = connectFrame(e.key.schema)
		relaxed := connectFrame(e.key.schema.Relaxed())
		e.truncateKey = []byte(relaxed.prefix + e.emptyKey() + relaxed.suffix)
	default:
		e.truncateKey = []byte(e.emptyKey())
	}
	return err
}

func (e *Encoder) planValue(registered func(Schema) (string, error)) (err error) {
	f := e.format
	whole := func(rows schema.Type) schema.Type {
		if f.Flat {
			return e.flatSchema(rows)
		}
		return e.envelope(rows, streamed).typ
	}
	e.streamed.compile(f.wire, e.envelope(e.row.schema, streamed))
	e.backfilled.compile(f.wire, e.envelope(e.row.schema, backfilled))
	switch {
	case f.wire == value.Avro:
		e.valueFrame.prefix, err = registered(Schema{e.table.Topic, false, whole(e.row.schema).Avro(f.Debezium)})
	case f.ValueSchemas:
		e.valueFrame, e.relaxedFrame = connectFrame(whole(e.row.schema)), connectFrame(whole(e.row.schema.Relaxed()))
	}
	return err
}

// KeyForm is all that shapes the bytes of a key beside its values, or "" for
// JSON without schemas. When it changes, every row has a new key.
func (e *Encoder) KeyForm() string { return e.keyFrame.prefix }

// AppendKey appends the key of a row whose key columns are all Known. It is
// always lenient, as a key must be had even for a row that is being removed.
func (e *Encoder) AppendKey(dst []byte, t row.Tuple) ([]byte, error) {
	e.native.Lenient = true
	start := len(dst) + len(e.keyFrame.prefix)
	dst, err := e.appendRow(append(dst, e.keyFrame.prefix...), &e.key, t)
	if err == nil && e.format.respellsKeys() {
		dst, err = e.respellKey(dst, start)
	}
	if err != nil {
		return nil, err
	}
	return append(dst, e.keyFrame.suffix...), nil
}

// Append appends the event's record and, after a Delete or Truncate with a key, its
// tombstone. It keeps nothing of ev, and on an error it appends nothing.
func (e *Encoder) Append(out *Buffer, ev *Event) error {
	f := e.format
	if ev.Op == Delete && f.Deletes == config.DeletesDrop {
		return nil
	}
	e.native.Lenient = ev.Lenient
	body, err := e.appendValue(f.value[:0], ev)
	if err != nil {
		return err
	}
	if body != nil && cap(body) <= maxKeptScratch {
		f.value = body
	}
	if err := e.setHeaders(ev); err != nil {
		return err
	}
	key := ev.Key
	if ev.Op == Truncate {
		key = e.truncateKey
	} else if key == nil && e.truncateKey != nil { // the empty string as a bare key, which copying can turn into nil
		key = []byte{}
	}
	out.add(e.table.Topic, ev, key, body, f.headers)
	removes := ev.Op == Delete || ev.Op == Truncate
	if removes && key != nil && body != nil && !f.NoTombstones && f.Deletes != config.DeletesRewrite {
		out.add(e.table.Topic, ev, key, nil, f.headers)
	}
	return nil
}

// appendValue returns nil for a tombstone.
func (e *Encoder) appendValue(dst []byte, ev *Event) ([]byte, error) {
	if e.format.Flat {
		return e.appendFlatValue(dst, ev)
	}
	if ev.Op == Delete && ev.Before == nil && e.format.Debezium { // a repair's: Debezium's consumers expect an old row
		if before, known := e.keyRow(ev.Key); known {
			withRow := *ev
			withRow.Before, ev = before, &withRow
		}
	}
	around := e.frameFor(ev.Before, ev.After)
	dst, err := e.appendEnvelope(append(dst, around.prefix...), ev)
	return append(dst, around.suffix...), err
}

func (e *Encoder) frameFor(before, after row.Tuple) *frame {
	if e.format.ValueSchemas && (e.row.lacksRequired(before) || e.row.lacksRequired(after)) {
		return &e.relaxedFrame
	}
	return &e.valueFrame
}
