package record

import (
	"strconv"

	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/record/schema"
	"github.com/pgsource/pgsource/internal/record/value"
)

// slot is a part of the envelope that differs from record to record.
type slot byte

const (
	noSlot slot = iota
	slotBefore
	slotAfter
	slotOp
	slotTimeMillis
	slotTimeMicros
	slotTimeNanos
	slotNowMillis
	slotNowMicros
	slotNowNanos
	slotXID
	slotLSN
	slotCommitLSN
	slotSeq
	slotSequence
	slotDeleted
	slotTransactionID
	slotTotalOrder
	slotTableOrder
)

// member is one field of the envelope. It has a slot, a constant text or
// members of its own; with none of them it is null.
type member struct {
	name    string
	typ     schema.Type
	slot    slot
	text    string
	members []member
}

func structOf(name string, version int, members ...member) member {
	m := member{typ: schema.Type{Kind: schema.Struct, Name: name, Version: version}, members: members}
	for _, inner := range members {
		m.typ.Fields = append(m.typ.Fields, schema.Field{Name: inner.name, Type: inner.typ})
	}
	return m
}

func (m member) named(name string) member {
	m.name = name
	return m
}

var (
	text   = schema.Of(schema.String)
	number = schema.Of(schema.Int64)
)

// origin is how the envelopes of backfill rows and streamed changes differ.
type origin struct {
	snapshot           string
	xid, lsn, sequence slot
}

var (
	backfilled = origin{snapshot: "incremental"}
	streamed   = origin{"false", slotXID, slotLSN, slotSequence}
)

// envelope describes the value of a record whose rows have the given schema.
func (e *Encoder) envelope(rows schema.Type, from origin) member {
	before := member{name: "before", typ: rows.OrNull(), slot: slotBefore}
	after := member{name: "after", typ: rows.OrNull(), slot: slotAfter}
	op := member{name: "op", typ: text, slot: slotOp}
	if !e.format.Debezium {
		return structOf(e.namespace()+".Envelope", 0, before, after, e.source(from), op,
			member{name: "ts_ms", typ: number, slot: slotNowMillis})
	}
	return structOf(e.namespace()+".Envelope", 2, before, after, e.debeziumSource(from), e.transaction(from), op,
		member{name: "ts_ms", typ: number.OrNull(), slot: slotNowMillis},
		member{name: "ts_us", typ: number.OrNull(), slot: slotNowMicros},
		member{name: "ts_ns", typ: number.OrNull(), slot: slotNowNanos})
}

func (e *Encoder) source(from origin) member {
	return structOf("pgsource.Source", 0,
		member{name: "connector", typ: text, text: "postgresql"},
		member{name: "name", typ: text, text: e.format.connector.Topics.Prefix},
		member{name: "db", typ: text, text: e.format.database},
		member{name: "schema", typ: text, text: e.table.Name.Schema},
		member{name: "table", typ: text, text: e.table.Name.Table},
		member{name: "ts_ms", typ: number, slot: slotTimeMillis},
		member{name: "snapshot", typ: text, text: from.snapshot},
		member{name: "txId", typ: number.OrNull(), slot: from.xid},
		member{name: "lsn", typ: number.OrNull(), slot: from.lsn},
		member{name: "commit_lsn", typ: number, slot: slotCommitLSN},
		member{name: "seq", typ: number, slot: slotSeq},
	).named("source")
}

// debeziumVersion names the release whose records these are, and their writer.
const debeziumVersion = "3.7.1.Final-pgsource"

func (e *Encoder) debeziumSource(from origin) member {
	snapshot := schema.Named(schema.String, "io.debezium.data.Enum",
		schema.Parameter{Name: "allowed", Value: "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"})
	snapshot.Default = `"false"`
	return structOf("io.debezium.connector.postgresql.Source", 1,
		member{name: "version", typ: text, text: debeziumVersion},
		member{name: "connector", typ: text, text: "postgresql"},
		member{name: "name", typ: text, text: e.format.connector.Topics.Prefix},
		member{name: "ts_ms", typ: number, slot: slotTimeMillis},
		member{name: "snapshot", typ: snapshot.OrNull(), text: from.snapshot},
		member{name: "db", typ: text, text: e.format.database},
		member{name: "sequence", typ: text.OrNull(), slot: from.sequence},
		member{name: "ts_us", typ: number.OrNull(), slot: slotTimeMicros},
		member{name: "ts_ns", typ: number.OrNull(), slot: slotTimeNanos},
		member{name: "schema", typ: text, text: e.table.Name.Schema},
		member{name: "table", typ: text, text: e.table.Name.Table},
		member{name: "txId", typ: number.OrNull(), slot: from.xid},
		member{name: "lsn", typ: number.OrNull(), slot: from.lsn},
		member{name: "xmin", typ: number.OrNull()},
		member{name: "origin", typ: text.OrNull()},
		member{name: "origin_lsn", typ: number.OrNull()},
	).named("source")
}

// step is some constant bytes and then a slot.
type step struct {
	literal string
	slot    slot
}

// template is an envelope with all that is constant encoded ahead.
type template []step

func (t *template) add(literal string, s slot) {
	if last := len(*t) - 1; last >= 0 && (*t)[last].slot == noSlot {
		literal, *t = (*t)[last].literal+literal, (*t)[:last]
	}
	*t = append(*t, step{literal, s})
}

func (t *template) compile(w value.Wire, m member) {
	present := ""
	if m.typ.Optional {
		present = w.Present()
	}
	switch {
	case m.members != nil:
		t.add(present, noSlot)
		for i, inner := range m.members {
			t.add(w.Label(inner.name, i == 0), noSlot)
			t.compile(w, inner)
		}
		t.add(w.End(), noSlot)
	case m.slot == slotBefore || m.slot == slotAfter:
		t.add("", m.slot)
	case m.slot != noSlot:
		t.add(present, m.slot)
	case m.text != "" || !m.typ.Optional:
		t.add(present+w.Text(m.text), noSlot)
	default:
		t.add(w.Null(), noSlot)
	}
}

func (e *Encoder) appendEnvelope(dst []byte, ev *Event) ([]byte, error) {
	if ev.XID == 0 {
		return e.fill(dst, e.format.wire, e.backfilled, ev)
	}
	return e.fill(dst, e.format.wire, e.streamed, ev)
}

// fill appends a template that was compiled for the wire, with the event in its slots.
func (e *Encoder) fill(dst []byte, w value.Wire, steps template, ev *Event) (_ []byte, err error) {
	for i := 0; i < len(steps) && err == nil; i++ {
		dst = append(dst, steps[i].literal...)
		switch s := steps[i].slot; s {
		case noSlot:
		case slotBefore:
			dst, err = e.appendOptionalRow(dst, ev.Before)
		case slotAfter:
			dst, err = e.appendOptionalRow(dst, ev.After)
		case slotOp:
			dst, err = w.String(dst, []byte{byte(ev.Op)})
		case slotDeleted:
			dst, err = w.String(dst, []byte(strconv.FormatBool(ev.Op == Delete || ev.Op == Truncate)))
		case slotTransactionID:
			var room [32]byte
			dst, err = w.String(dst, appendTransactionID(room[:0], ev.XID, ev.LSN))
		case slotSequence:
			var room [48]byte
			pair := strconv.AppendUint(append(room[:0], `["`...), ev.CommitLSN, 10)
			pair = strconv.AppendUint(append(pair, `","`...), ev.LSN, 10)
			dst, err = w.String(dst, append(pair, `"]`...))
		default:
			dst = w.Int(dst, ev.number(s))
		}
	}
	return dst, err
}

func (e *Encoder) appendOptionalRow(dst []byte, t row.Tuple) ([]byte, error) {
	if t == nil {
		return append(dst, e.format.wire.Null()...), nil
	}
	return e.appendRow(append(dst, e.format.wire.Present()...), &e.row, t)
}

func (ev *Event) number(s slot) int64 {
	switch s {
	case slotTimeMillis:
		return ev.Time.UnixMilli()
	case slotTimeMicros:
		return ev.Time.UnixMicro()
	case slotTimeNanos:
		return ev.Time.UnixNano()
	case slotNowMillis:
		return ev.Now.UnixMilli()
	case slotNowMicros:
		return ev.Now.UnixMicro()
	case slotNowNanos:
		return ev.Now.UnixNano()
	case slotXID:
		return int64(ev.XID)
	case slotLSN:
		return int64(ev.LSN)
	case slotTotalOrder:
		return ev.Order.Total
	case slotTableOrder:
		return ev.Order.InTable
	case slotCommitLSN:
		return int64(ev.CommitLSN)
	default:
		return int64(ev.Seq)
	}
}
