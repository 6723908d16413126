package value

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Wire is a way to spell typed values as bytes.
type Wire byte

// The wires.
const (
	JSON Wire = iota
	// Connect is JSON as Kafka Connect's JsonConverter spells it.
	Connect
	// Avro is the binary encoding, where an optional type is a union with null first.
	Avro
)

func (w Wire) choose(json, avro string) string {
	if w == Avro {
		return avro
	}
	return json
}

// Null is an optional value that is not there.
func (w Wire) Null() string { return w.choose("null", "\x00") }

// Present stands before an optional value that is there.
func (w Wire) Present() string { return w.choose("", "\x02") }

// Label stands before a field of a struct.
func (w Wire) Label(name string, first bool) string {
	lead := ","
	if first {
		lead = "{"
	}
	return w.choose(lead+w.Text(name)+":", "")
}

// End stands after the last field of a struct.
func (w Wire) End() string { return w.choose("}", "") }

// Text returns the encoding of a constant string.
func (w Wire) Text(s string) string {
	out, _ := w.String(nil, bytes.ToValidUTF8([]byte(s), []byte("\uFFFD"))) // valid text cannot fail
	return string(out)
}

// Int appends an integer of any size.
func (w Wire) Int(dst []byte, n int64) []byte {
	if w == Avro {
		return binary.AppendVarint(dst, n)
	}
	return strconv.AppendInt(dst, n, 10)
}

// String appends text.
func (w Wire) String(dst, text []byte) ([]byte, error) {
	if w == Avro {
		if !utf8.Valid(text) {
			return nil, errNotUTF8
		}
		return w.bytes(dst, text), nil
	}
	start := len(dst)
	dst, err := String(dst, text)
	if w == Connect && err == nil {
		dst = EscapeSupplementary(dst, start)
	}
	return dst, err
}

// EscapeSupplementary respells each character beyond 16 bits in the valid JSON
// dst[start:] as two escapes, like Kafka Connect.
func EscapeSupplementary(dst []byte, start int) []byte {
	at := slices.IndexFunc(dst[start:], func(c byte) bool { return c >= 0xF0 })
	if at < 0 {
		return dst
	}
	// The new spelling is built behind the old, then moved over it.
	start += at
	end := len(dst)
	for at = start; at < end; at++ {
		if dst[at] < 0xF0 {
			dst = append(dst, dst[at])
			continue
		}
		r, size := utf8.DecodeRune(dst[at:end])
		high, low := utf16.EncodeRune(r)
		dst = appendEscape(appendEscape(dst, high), low)
		at += size - 1
	}
	return append(dst[:start], dst[end:]...)
}

func (w Wire) bytes(dst, raw []byte) []byte {
	if w == Avro {
		return append(w.Int(dst, int64(len(raw))), raw...)
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), raw), '"')
}

func (w Wire) bool(dst []byte, b bool) []byte {
	if b {
		return append(dst, w.choose("true", "\x01")...)
	}
	return append(dst, w.choose("false", "\x00")...)
}

// float appends a number of 32 or 64 bits.
func (w Wire) float(dst []byte, f float64, bits int) []byte {
	switch {
	case w != Avro:
		return AppendJavaFloat(dst, f, bits)
	case math.IsNaN(f) && bits == 64:
		return binary.LittleEndian.AppendUint64(dst, 0x7FF8<<48) // Java's NaN; Go's has another bit
	case bits == 64:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f))
	}
	return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(f)))
}

// AppendJavaFloat appends a number of 32 or 64 bits as Kafka Connect's JSON has it.
func AppendJavaFloat(dst []byte, f float64, bits int) []byte {
	start := len(dst)
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case size == 0 || size >= 1e-3 && size < 1e7:
		if dst = strconv.AppendFloat(dst, f, 'f', -1, bits); bytes.IndexByte(dst[start:], '.') < 0 {
			dst = append(dst, ".0"...)
		}
		return dst
	}
	if dst = strconv.AppendFloat(dst, f, 'E', -1, bits); bytes.IndexByte(dst[start:], '.') < 0 {
		dst = strconv.AppendFloat(dst[:start], f, 'E', 1, bits)
	}
	// Java's exponent has no plus and no leading zero.
	at := bytes.LastIndexByte(dst, 'E') + 1
	exponent, _ := strconv.Atoi(string(dst[at:]))
	return strconv.AppendInt(dst[:at], int64(exponent), 10)
}

// endBlock closes an Avro array or map whose count items start at dst[start].
func endBlock(dst []byte, start, count int) []byte {
	if count > 0 {
		var head [binary.MaxVarintLen64]byte
		dst = slices.Insert(dst, start, binary.AppendVarint(head[:0], int64(count))...)
	}
	return append(dst, 0)
}
