package value

import (
	"bytes"

	"github.com/pgsource/pgsource/internal/postgres/pgtext"
)

// Bytes returns the codec of plain bytes.
func (d Debezium) Bytes() Codec { return d.binary() }

// Bytea is the Func that gives the bytes of a bytea, with nothing around them.
func Bytea(dst, text []byte) ([]byte, error) {
	digits, ok := bytes.CutPrefix(text, []byte(`\x`))
	if !ok {
		return nil, pgtext.ErrSyntax
	}
	return appendUnhexed(dst, digits)
}

// Array appends an array, each of whose items the function appends.
func (w Wire) Array(dst []byte, count int, item func(dst []byte, i int) []byte) []byte {
	dst = append(dst, w.choose("[", "")...)
	start := len(dst)
	for i := range count {
		if i > 0 {
			dst = append(dst, w.choose(",", "")...)
		}
		dst = item(dst, i)
	}
	if w == Avro {
		return endBlock(dst, start, count)
	}
	return append(dst, ']')
}
