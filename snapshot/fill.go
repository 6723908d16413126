package snapshot

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/run/wait"
	"github.com/pgsource/pgsource/wal"
)

const (
	// MaxFill is the most rows of one Fill.
	MaxFill = 512
	// A fill waits this long for a commit to become visible before it lets the caller
	// see to other things.
	visibilityWait = 100 * time.Millisecond
)

// Fill asks for the present values of some columns of the rows that changes were to.
type Fill struct {
	Table   *catalog.Table
	Key     catalog.Key
	Columns []string
	// Keys has the text of each row's key columns, and XIDs the transaction of its change.
	Keys [][][]byte
	XIDs []uint32
	// Commits has where each of those commits. Only a standby needs it.
	Commits []wal.LSN
}

// Filled answers a Fill.
type Filled struct {
	// Rows answer the first keys: perhaps not all, and none if the first change is not
	// yet visible or the table is locked. A row that is gone is nil. With on_error =
	// "isolate", the largest values of a row above row.MaxBytes are TooLarge.
	Rows []row.Tuple
	// Writers has the xmin of each of the Rows: the transaction that wrote that version or,
	// under a savepoint, an id that the stream never shows. It is 0 if the role may not read it.
	Writers []uint32
	// Locked says that there are no Rows because the table is locked.
	Locked bool
	// Seen is a flushed position that lies above all that was read.
	Seen wal.LSN
}

// Filler reads TOAST values that the stream left out.
type Filler struct {
	Session *postgres.Session
	// fitting is how many rows of the last size make a read of the right size.
	fitting int
}

// Fill reads each row after its change has become visible, so the values are at
// least as new. It returns when a crash of the server can no longer undo them.
func (f *Filler) Fill(ctx context.Context, fill Fill) (Filled, error) {
	count, err := f.awaitVisible(ctx, fill.XIDs[:min(len(fill.XIDs), max(f.fitting, 1))], fill.Commits)
	if err != nil || count == 0 {
		return Filled{}, err
	}
	columns := fill.Columns
	if !fill.Table.ColumnGrants { // those do not cover a system column
		columns = append(slices.Clip(columns), "xmin")
	}
	s := selectByKeys(fill.Table, fill.Key, columns, fill.Keys[:count])
	p, err := readPage(ctx, f.Session, fill.Table, s)
	if f.Session.Connector.Isolate && fault.Is(err, fault.RecordTooLarge) {
		// Another user of the session had opened its connection, which did not trim rows.
		// The failure has closed that, and the next one does.
		p, err = readPage(ctx, f.Session, fill.Table, s)
	}
	if errors.Is(err, ErrBusy) && !errors.Is(err, conflictError{}) {
		return Filled{Locked: true}, nil
	}
	if err != nil {
		return Filled{}, err
	}
	f.fitting = p.fitting(MaxFill)
	filled := Filled{Rows: make([]row.Tuple, len(p.rows)), Writers: make([]uint32, len(p.rows)), Seen: p.high}
	for i, packed := range p.rows {
		values := packed.Unpack(nil)
		if values[len(columns)].Kind == row.Null {
			continue
		}
		filled.Rows[i] = values[:len(fill.Columns)]
		if !fill.Table.ColumnGrants {
			xmin, _ := strconv.ParseUint(string(values[len(fill.Columns)].Text), 10, 32) // 0 proves nothing
			filled.Writers[i] = uint32(xmin)
		}
	}
	if !f.Session.Connector.Postgres.ReadOnly || p.snapshot.onStandby() {
		return filled, nil // the nudge has flushed the watermark, and a standby gets only WAL that is flushed
	}
	return filled, f.awaitFlush(ctx, p.high)
}

// awaitVisible returns how many of the first transactions are visible.
func (f *Filler) awaitVisible(ctx context.Context, xids []uint32, commits []wal.LSN) (int, error) {
	conn, err := connect(ctx, f.Session)
	if err != nil {
		return 0, err
	}
	for pause := time.Millisecond / 4; pause < visibilityWait; pause *= 2 {
		now, err := lowerBound(ctx, conn)
		if err != nil {
			return 0, err
		}
		n := 0
		for n < len(xids) && (now.Sees(xids[n]) || n < len(commits) && now.SeesCommit(xids[n], commits[n])) {
			n++
		}
		if n > 0 {
			return n, nil
		}
		wait.Sleep(ctx, pause)
	}
	return 0, nil
}

func (f *Filler) awaitFlush(ctx context.Context, high wal.LSN) error {
	conn, err := connect(ctx, f.Session)
	if err != nil {
		return err
	}
	for pause := time.Millisecond; ; pause = min(2*pause, visibilityWait) {
		if flushed, err := wal.Flushed(ctx, conn); err != nil || flushed >= high {
			return err
		}
		wait.Sleep(ctx, pause)
	}
}
