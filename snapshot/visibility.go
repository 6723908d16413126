package snapshot

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Snapshot is a pg_snapshot: it says which transactions a read could see.
type Snapshot struct {
	// Xmax and all above it had not ended.
	Xmax uint64
	// Running are those below Xmax that had not ended, in order.
	Running []uint64
}

var errSnapshot = errors.New("malformed snapshot")

// Parse reads the text of pg_current_snapshot().
func Parse(text string) (s Snapshot, err error) {
	parts := strings.Split(text, ":")
	if len(parts) != 3 {
		return s, errSnapshot
	}
	if s.Xmax, err = strconv.ParseUint(parts[1], 10, 64); err != nil {
		return s, errSnapshot
	}
	for field := range strings.FieldsFuncSeq(parts[2], func(r rune) bool { return r == ',' }) {
		xid, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return s, errSnapshot
		}
		s.Running = append(s.Running, xid)
	}
	return s, nil
}

// Sees reports whether the read saw the writes of a committed transaction. The
// stream's xids have 32 bits, and the server keeps all live ones within 2^31 of
// each other, so their distance from Xmax supplies the rest.
func (s Snapshot) Sees(xid uint32) bool {
	distance := int32(xid - uint32(s.Xmax))
	if distance >= 0 {
		return false
	}
	_, running := slices.BinarySearch(s.Running, s.Xmax+uint64(distance))
	return !running
}
