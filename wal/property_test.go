package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"

	"github.com/pgsource/pgsource/internal/postgres/row"
)

func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = "\x00\xffntuKON"[r.IntN(8)] + byte(r.IntN(2)*r.IntN(256))
	}
	return b
}

func appendRandomRow(r *rand.Rand, data []byte, tag byte) []byte {
	count := r.IntN(12)
	if tag == 'N' {
		count++ // pglogrepl refuses an insert without columns, which PostgreSQL can send
	}
	data = binary.BigEndian.AppendUint16(append(data, tag), uint16(count))
	for range count {
		kind := "tttnu"[r.IntN(5)]
		if data = append(data, kind); kind == 't' {
			text := randomBytes(r, r.IntN(1<<r.IntN(10)))
			data = append(binary.BigEndian.AppendUint32(data, uint32(len(text))), text...)
		}
	}
	return data
}

// randomMessage returns a well-formed message of one of the kinds.
func randomMessage(r *rand.Rand, kinds string) []byte {
	kind := Kind(kinds[r.IntN(len(kinds))])
	data := append(append([]byte{'w'}, randomBytes(r, 24)...), byte(kind))
	switch kind {
	case Begin: // at a time that fits pglogrepl's nanoseconds
		data = binary.BigEndian.AppendUint64(append(data, randomBytes(r, 8)...), r.Uint64N(1<<52))
		return append(data, randomBytes(r, 4)...)
	case Commit:
		return append(data, randomBytes(r, 25)...)
	default:
	}
	data = append(data, randomBytes(r, 4)...)
	if kind == Delete || kind == Update && r.IntN(3) > 0 {
		data = appendRandomRow(r, data, "KO"[r.IntN(2)])
	}
	if kind != Delete {
		data = appendRandomRow(r, data, 'N')
	}
	return data
}

// unpacked is a Message in a form that both decoders can give.
type unpacked struct {
	Message
	before, after row.Tuple
}

func unpack(m Message) (u unpacked) {
	if m.Old != nil {
		u.before = m.Old.Unpack(nil)
	}
	if m.New != nil {
		u.after = m.New.Unpack(nil)
	}
	m.Old, m.New = nil, nil
	u.Message = m
	return u
}

func decodeByLibrary(t *testing.T, data []byte) (u unpacked) {
	t.Helper()
	wal, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := pglogrepl.Parse(wal.WALData)
	if err != nil {
		t.Fatal(err)
	}
	values := func(data *pglogrepl.TupleData) row.Tuple {
		if data == nil {
			return nil
		}
		tuple := row.Tuple{}
		for _, c := range data.Columns {
			tuple = append(tuple, row.Value{Kind: row.Kind(c.DataType), Text: c.Data})
		}
		return tuple
	}
	u.Kind, u.LSN = Kind(parsed.Type()), LSN(wal.WALStart)
	switch m := parsed.(type) {
	case *pglogrepl.BeginMessage:
		u.LSN, u.Time, u.XID = LSN(m.FinalLSN), m.CommitTime, m.Xid
	case *pglogrepl.CommitMessage:
		u.LSN = LSN(m.TransactionEndLSN)
	case *pglogrepl.InsertMessage:
		u.Table, u.after = m.RelationID, values(m.Tuple)
	case *pglogrepl.UpdateMessage:
		u.Table, u.OldIsKey, u.before, u.after = m.RelationID, m.OldTupleType == 'K', values(m.OldTuple), values(m.NewTuple)
	case *pglogrepl.DeleteMessage:
		u.Table, u.OldIsKey, u.before = m.RelationID, m.OldTupleType == 'K', values(m.OldTuple)
	}
	return u
}

func TestDecodeAgreesWithPglogrepl(t *testing.T) {
	for seed := range uint64(5000) {
		data := randomMessage(rand.New(rand.NewPCG(seed, 0)), "BCIUD")
		var m Message
		if err := Decode(data, &m); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if got, want := unpack(m), decodeByLibrary(t, data); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d:\n got %+v\nwant %+v", seed, got, want)
		}
	}
}

func TestOversizedChangeLosesOnlyItsLargestValues(t *testing.T) {
	for seed := range uint64(5000) {
		r := rand.New(rand.NewPCG(seed, 0))
		data, limit := randomMessage(r, "IUD"), r.IntN(1000)
		var m Message
		from := bytes.NewReader(append(slices.Clip(data), "next"...))
		if err := readOversized(from, len(data), limit, &m); err != nil || from.Len() != len("next") {
			t.Fatalf("seed %d: %v, with %d bytes unread", seed, err, from.Len())
		}
		got, want := unpack(m), decodeByLibrary(t, data)
		values, whole := slices.Concat(got.before, got.after), slices.Concat(want.before, want.after)
		kept, total := 0, 0
		for i, v := range values {
			size := len(whole[i].Text)
			kept, total = kept+len(v.Text), total+size
			if v.Kind != row.TooLarge && !reflect.DeepEqual(v, whole[i]) || v.Kind == row.TooLarge && (int(v.Size) != size || size <= limit/len(values)) {
				t.Fatalf("seed %d: value %d of %d bytes is %+v", seed, i, size, v)
			}
		}
		want.Oversized = total > limit
		if kept > limit || !reflect.DeepEqual(got.Message, want.Message) || len(got.before) != len(want.before) || len(got.after) != len(want.after) {
			t.Fatalf("seed %d: kept %d of %d bytes:\n got %+v\nwant %+v", seed, kept, limit, got, want)
		}
		if err := readOversized(bytes.NewReader(data[:r.IntN(len(data))]), len(data), limit, &m); !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("seed %d: a lost connection gave %v", seed, err)
		}
	}
}

// A damaged message decodes or gives an error. Either way it costs little memory, and
// the two readers of changes judge it alike.
func TestDamagedMessages(t *testing.T) {
	known := slices.Sorted(maps.Keys(samples))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for seed := range uint64(20_000) {
		r := rand.New(rand.NewPCG(seed, 0))
		data := []byte(known[r.IntN(len(known))])
		if r.IntN(4) == 0 {
			data = randomMessage(r, "IUD")
		}
		at := r.IntN(len(data))
		data = slices.Replace(data, at, min(at+r.IntN(4), len(data)), randomBytes(r, r.IntN(4))...)
		var m, large Message
		err, largeErr := Decode(data, &m), readOversized(bytes.NewReader(data), len(data), len(data), &large)
		if err != nil && !errors.Is(err, errMalformed) || largeErr != nil && !errors.Is(largeErr, errMalformed) {
			t.Fatalf("seed %d: %v and %v", seed, err, largeErr)
		}
		if m.Old == nil && m.New == nil {
			m = Message{}
		}
		if large.Kind == Ignored { // a logical message
			large = Message{}
		}
		if !reflect.DeepEqual(unpack(m), unpack(large)) {
			t.Fatalf("seed %d: %+v and %+v", seed, m, large)
		}
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 256<<20 {
		t.Errorf("allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}
