package wal

import (
	"bytes"
	"strings"
	"testing"

	"github.com/jackc/pglogrepl"

	"github.com/pgsource/pgsource/internal/postgres/row"
)

var nineColumns = string(row.Pack(nil, bytes.Fields(bytes.Repeat([]byte("twenty-two-byte-values "), 9))))

// BenchmarkDecode parses an insert of nine columns and 200 bytes.
func BenchmarkDecode(b *testing.B) {
	data := []byte(header + "I" + oid + "N" + nineColumns)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	var m Message
	for b.Loop() {
		if err := Decode(data, &m); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkDecoders is the reason why these messages are not left to pglogrepl. Our side
// includes unpacking the rows, which pglogrepl's parsing also does.
func BenchmarkDecoders(b *testing.B) {
	for _, c := range []struct{ name, payload string }{
		{"begin", "B" + eight + eight + oid},
		{"commit", "C\x00" + eight + eight + eight},
		{"insert", "I" + oid + "N" + nineColumns},
		{"update", "U" + oid + "O" + nineColumns + "N" + nineColumns},
		{"delete", "D" + oid + "K" + tuple},
		{"insert_64kB", "I" + oid + "N" + string(row.Pack(nil, [][]byte{[]byte(strings.Repeat("x", 64<<10))}))},
	} {
		data := []byte(header + c.payload)
		b.Run("message="+c.name+"/decoder=pgsource", func(b *testing.B) {
			b.ReportAllocs()
			var m Message
			var values row.Tuple
			for b.Loop() {
				if err := Decode(data, &m); err != nil {
					b.Fatal(err)
				}
				for _, packed := range []row.Packed{m.Old, m.New} {
					if packed != nil {
						values = packed.Unpack(values)
					}
				}
			}
		})
		b.Run("message="+c.name+"/decoder=pglogrepl", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				wal, err := pglogrepl.ParseXLogData(data[1:])
				if err == nil {
					_, err = pglogrepl.Parse(wal.WALData)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
