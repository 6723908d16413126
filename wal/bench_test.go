package wal

import (
	"bytes"
	"testing"

	"github.com/pgsource/pgsource/internal/row"
)

// BenchmarkDecode parses an insert of nine columns and 200 bytes.
func BenchmarkDecode(b *testing.B) {
	values := bytes.Fields(bytes.Repeat([]byte("twenty-two-byte-values "), 9))
	data := row.Pack([]byte(header+"I"+oid+"N"), values)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	var m Message
	for b.Loop() {
		if err := Decode(data, &m); err != nil {
			b.Fatal(err)
		}
	}
}
