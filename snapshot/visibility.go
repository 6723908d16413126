package snapshot

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/pgsource/pgsource/wal"
)

// longestPageHeader is how far behind the end of one WAL record the next can start.
const longestPageHeader = 40

// Snapshot is a pg_snapshot: it says which transactions a read could see.
type Snapshot struct {
	// Xmax and all above it had not ended.
	Xmax uint64
	// Running are those below Xmax that had not ended, in order.
	Running []uint64
	// Replay is set for a read on a standby, which leaves Running empty whatever is open.
	Replay Replay
}

// Replay places a snapshot among the commits, which a standby makes visible in the
// order of the WAL. It is the zero value on a primary.
type Replay struct {
	// Before and After are the replay positions before and after the snapshot was taken.
	Before, After wal.LSN
	// Xmin is the oldest transaction that had not ended.
	Xmin uint64
}

var errSnapshot = errors.New("malformed snapshot")

// Parse reads the text of pg_current_snapshot(). before and after are a standby's replay
// positions around the snapshot. before is 0 if the server was a primary by then.
func Parse(text string, before, after wal.LSN) (s Snapshot, err error) {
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
	if before == 0 {
		return s, nil
	}
	s.Replay = Replay{Before: before, After: max(before, after)}
	if s.Replay.Xmin, err = strconv.ParseUint(parts[0], 10, 64); err != nil {
		return s, errSnapshot
	}
	return s, nil
}

func (s Snapshot) onStandby() bool { return s.Replay.Before != 0 }

// SeesCommit is Sees for a transaction whose commit record starts at a known position.
// On a standby that decides for all but those which commit while the snapshot is taken.
func (s Snapshot) SeesCommit(xid uint32, commit wal.LSN) bool {
	return commit != 0 && commit < s.Replay.Before || s.Sees(xid)
}

// MaySee is SeesCommit, but true for a transaction that a standby may or may not have seen.
func (s Snapshot) MaySee(xid uint32, commit wal.LSN) bool {
	return s.SeesCommit(xid, commit) || s.unsure(xid, commit)
}

// unsure reports whether a standby may have seen a transaction that SeesCommit denies.
// The record that follows After counts, since a commit shows before the position moves.
func (s Snapshot) unsure(xid uint32, commit wal.LSN) bool {
	return s.onStandby() && !s.SeesCommit(xid, commit) &&
		int32(xid-uint32(s.Xmax)) < 0 && commit <= s.Replay.After+longestPageHeader
}

// Sees reports whether the read surely saw the writes of a committed transaction. The
// stream's xids have 32 bits, and the server keeps all live ones within 2^31 of
// each other, so their distance from Xmax supplies the rest.
func (s Snapshot) Sees(xid uint32) bool {
	if s.onStandby() {
		return int32(xid-uint32(s.Replay.Xmin)) < 0
	}
	distance := int32(xid - uint32(s.Xmax))
	if distance >= 0 {
		return false
	}
	_, running := slices.BinarySearch(s.Running, s.Xmax+uint64(distance))
	return !running
}
