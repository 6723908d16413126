package row

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
)

const (
	// A message of the server starts with a tag, and a length that counts itself.
	headerBytes = 5
	dataRow     = 'D'
	// A stub stands for a value that was left out: a NUL, which no text has, and its size.
	stubBytes  = 5
	nullLength = 0xFFFFFFFF
)

var errMalformedRow = errors.New("PostgreSQL sent a malformed row")

// Trim passes on the messages of a PostgreSQL server whose results are in text format.
// From a result row of more than limit bytes it leaves out the largest values until the
// rest fit, and never holds those in memory. Pack makes each a TooLarge value.
func Trim(server io.Reader, limit int) io.Reader {
	return &trimmer{from: bufio.NewReaderSize(server, 32<<10), limit: limit}
}

type trimmer struct {
	from  *bufio.Reader
	limit int
	// passing is the number of bytes to pass on before the next header is looked at.
	passing int
	// trimmed is what remains to be passed on of a row that was too large.
	trimmed net.Buffers
	// err is a failure within such a row, after which no message can be found.
	err error
}

func (t *trimmer) Read(p []byte) (int, error) {
	if t.err == nil && t.passing == 0 && len(t.trimmed) == 0 {
		if err := t.advance(); err != nil {
			return 0, err
		}
	}
	switch {
	case t.err != nil:
		return 0, t.err
	case len(t.trimmed) > 0:
		n, _ := t.trimmed.Read(p) // its only error is the end of the row
		return n, nil
	}
	n, err := t.from.Read(p[:min(len(p), t.passing)])
	t.passing -= n
	return n, err
}

// advance waits for the next message. It trims that, or lets it pass with as many of
// the following ones as have begun to arrive.
func (t *trimmer) advance() error {
	if _, err := t.from.Peek(headerBytes); err != nil {
		return err
	}
	arrived, _ := t.from.Peek(t.from.Buffered())
	for t.passing+headerBytes <= len(arrived) {
		header := arrived[t.passing:]
		size := max(int(int32(binary.BigEndian.Uint32(header[1:])))-4, 0) // pgx refuses a bad one
		if header[0] == dataRow && size > t.limit {
			if t.passing == 0 {
				t.trimmed, t.err = t.trim(size)
			}
			break
		}
		t.passing += headerBytes + size
	}
	return nil
}

// trim reads the next message, a row of size bytes, and returns a smaller one.
func (t *trimmer) trim(size int) (net.Buffers, error) {
	body := &io.LimitedReader{R: t.from, N: int64(headerBytes + size)}
	head := make([]byte, headerBytes+2)
	if _, err := io.ReadFull(body, head); err != nil {
		return nil, err
	}
	fields := make([][]byte, binary.BigEndian.Uint16(head[headerBytes:]))
	room := t.limit - 2 - len(fields)*(4+stubBytes)
	for i := range fields {
		var word [4]byte
		if _, err := io.ReadFull(body, word[:]); err != nil {
			return nil, err
		}
		claimed := binary.BigEndian.Uint32(word[:])
		if claimed == nullLength {
			fields[i] = word[:]
			continue
		}
		if int64(claimed) > body.N {
			return nil, errMalformedRow
		}
		length := int(claimed)
		if length > room {
			if at, kept := largestText(fields[:i]); kept > length {
				fields[at], room = stubField(kept), room+kept
			}
		}
		var err error
		if length > room {
			fields[i] = stubField(length)
			_, err = io.CopyN(io.Discard, body, int64(length))
		} else {
			fields[i], room = append(make([]byte, 0, 4+length), word[:]...)[:4+length], room-length
			_, err = io.ReadFull(body, fields[i][4:])
		}
		if err != nil {
			return nil, err
		}
	}
	if body.N > 0 {
		return nil, errMalformedRow
	}
	total := len(head) - 1
	for _, field := range fields {
		total += len(field)
	}
	binary.BigEndian.PutUint32(head[1:], uint32(total))
	return slices.Insert(fields, 0, head), nil
}

// largestText returns the index of the field with the longest text, and that length.
func largestText(fields [][]byte) (at, length int) {
	for i, field := range fields {
		if text := field[4:]; len(text) > length && !isStub(text) {
			at, length = i, len(text)
		}
	}
	return at, length
}

func stubField(size int) []byte {
	return binary.BigEndian.AppendUint32([]byte{0, 0, 0, stubBytes, 0}, uint32(size))
}

func isStub(value []byte) bool { return len(value) == stubBytes && value[0] == 0 }

// TrimmedBytes is the size of the values that Trim has left out of a result row.
func TrimmedBytes(values [][]byte) (size int) {
	for _, v := range values {
		if isStub(v) {
			size += int(binary.BigEndian.Uint32(v[1:]))
		}
	}
	return size
}
