package offsets

import (
	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/wal"
)

// Server is what a position is checked against before a stream resumes from it.
type Server struct {
	Source wal.Source
	// Flushed is the end of the WAL, read after the position was.
	Flushed wal.LSN
	// Slot is nil if there is none.
	Slot *wal.Slot
}

// ResumeProblem returns the halt for a server that cannot give every change after
// p, or nil. With no position, any sound slot will do, and so will none.
func (p *Position) ResumeProblem(server Server, c config.Postgres) *fault.Halt {
	slot := server.Slot
	switch {
	case p != nil && (p.Source.System != server.Source.System || p.Source.Database != server.Source.Database):
		return SourceChanged("the offsets are of database %q in cluster %s, but this is %q in %s",
			p.Source.Database, p.Source.System, server.Source.Database, server.Source.System)
	case p != nil && p.Source.Timeline != server.Source.Timeline:
		return SourceChanged("the offsets are of timeline %d, but the server is on %d", p.Source.Timeline, server.Source.Timeline)
	case p != nil && p.LSN > server.Flushed:
		return SourceChanged("the offsets are at %s, but the server's WAL ends at %s", p.LSN, server.Flushed)
	case p != nil && slot == nil:
		return wal.SlotLost("slot %q is gone", c.Slot)
	case slot == nil:
		return nil
	case !slot.Usable:
		return fault.New(fault.SourceUnsuitable, "slot %q is not a pgoutput slot of this database", c.Slot).Fix("set postgres.slot to another name")
	case slot.Lost:
		return wal.SlotLost("the server has invalidated slot %q", c.Slot)
	case p != nil && slot.Confirmed > p.LSN:
		return wal.SlotLost("slot %q is at %s, ahead of the offsets at %s", c.Slot, slot.Confirmed, p.LSN)
	}
	return nil
}

// SourceChanged returns the halt for a server with another history than the offsets'.
func SourceChanged(format string, args ...any) *fault.Halt {
	return fault.New(fault.SourceChanged, format, args...).Fix("check postgres.url; if this is the right server, run `pgsource recover`")
}
