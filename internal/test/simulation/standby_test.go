package simulation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// The mechanisms that are in the SQL of a reader on a standby.
const (
	awaitingReplay mechanism = "waiting for the standby"
	recordInReplay mechanism = "the record being replayed"
)

// standby models one that replays the server's flushed WAL at its own pace.
type standby struct {
	// server is what queries see there. Its flushed is the replay position.
	*server
	primary *server
	// applying is a commit that is visible, and that the replay position has yet to pass.
	applying *transaction
}

// addStandby has the rows read on a standby, and with streams everything else too.
func (w *world) addStandby(streams bool) {
	p := w.server
	s := &standby{primary: p, server: &server{
		first: p.first, schemas: maps.Clone(p.first), visible: copyOf(p.initial), xmax: p.xmax, inserted: p.flushed, flushed: p.flushed,
	}}
	if w.standby, s.standby = s, s; streams {
		w.config.Postgres.Standby = true
	} else {
		w.config.Backfill.URL = new(config.Secret)
	}
}

// source is the server that streams, and rows the one that rows are read on.
func (w *world) source() *server {
	if w.config.Postgres.Standby {
		return w.standby.server
	}
	return w.server
}

func (w *world) rows() *server {
	if w.standby != nil {
		return w.standby.server
	}
	return w.server
}

// replay takes a step, if there is a standby.
func (s *standby) replay() {
	if s == nil {
		return
	}
	switch rest := s.primary.log[len(s.log):]; {
	case s.applying != nil:
		s.flushed, s.applying = s.applying.end, nil
	case len(rest) == 0 || rest[0].end > s.primary.flushed:
		s.flushed = s.primary.flushed
	case s.flushed < rest[0].commit:
		s.flushed = rest[0].commit
	default:
		s.applying, s.log, s.xmax = rest[0], append(s.log, rest[0]), max(s.xmax, rest[0].xid+1)
		s.show(rest[0])
	}
	s.inserted = s.flushed
}

// caughtUp is true without a standby.
func (s *standby) caughtUp() bool { return s == nil || s.flushed == s.primary.inserted }

// snapshotSince is as PostgreSQL prints it, with no list of open transactions, for a read
// that began at a replay position.
func (s *standby) snapshotSince(before wal.LSN) snapshot.Snapshot {
	xmin := s.xmax
	for _, t := range slices.Concat(s.primary.open, s.primary.log[len(s.log):]) {
		if !slices.Contains(s.log, t) {
			xmin = min(xmin, t.xid)
		}
	}
	now, err := snapshot.Parse(fmt.Sprintf("%d:%d:", xmin, s.xmax), before, s.flushed)
	if err != nil {
		panic(err)
	}
	return now
}

// high is pg.ReplayingSQL.
func (s *standby) high() wal.LSN {
	if s.flushed < s.primary.flushed {
		return s.flushed + 1
	}
	return s.flushed
}

// standbyBarrier is the rest of the barrier with a standby, or all of it if that streams.
func (r *reader) standbyBarrier() bool {
	if r.config.Postgres.Standby {
		return r.deliver(snapshot.Chunk{Kind: snapshot.Horizon, Snapshot: r.standby.snapshot()})
	}
	return r.awaitStandby()
}

// awaitStandby waits until that of backfill.url has replayed all that is written now.
func (r *reader) awaitStandby() bool {
	if r.config.Backfill.URL == nil || r.removed == awaitingReplay {
		return true
	}
	passed := r.server.inserted
	if r.standby.flushed < passed {
		r.seen["a backfill waited for the standby"]++
	}
	return r.await(func() bool { return r.standby.flushed >= passed })
}

// standbySnapshot is S of a read that began with the last call of lock.
func (r *reader) standbySnapshot() snapshot.Snapshot {
	if r.standby.flushed < r.sender.sent {
		r.seen["a read was behind the stream"]++
	}
	return r.standby.snapshotSince(r.replayed)
}

func (r *reader) standbyHigh() wal.LSN {
	if r.removed == recordInReplay {
		return r.standby.flushed
	}
	return r.standby.high()
}
