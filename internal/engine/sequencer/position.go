package sequencer

import (
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// position is where the replication stream stands. It starts at the slot, which may
// be behind the stored position, so it first replays what is delivered already.
type position struct {
	// at is the position after all output, and durable that of the last acked batch.
	at, durable offsets.Position
	// resume is the position that was stored when the epoch began.
	resume offsets.Position
	// passed is how far the server has sent every transaction.
	passed wal.LSN
	// audited says that the replay must agree with resume.Last, and owed that it has
	// yet to bring that transaction. A restored backup can have the same system,
	// timeline and slot, but other transactions.
	audited, owed bool

	// The open transaction, and the count of its changes so far.
	open    bool
	commit  offsets.Commit
	xid     uint32
	changes uint64
}

func newPosition(resume offsets.Position, from wal.LSN, publication string) position {
	p := position{at: resume, durable: resume, resume: resume, audited: resume.Publication == publication}
	p.at.Publication, p.owed = publication, p.audited && from <= resume.Last.LSN
	return p
}

func (p *position) resumed() bool { return p.passed >= p.resume.LSN && !p.owed }

func (p *position) confirmable() wal.LSN {
	if !p.resumed() {
		return 0
	}
	return p.durable.LSN
}

// reached reports whether the stream stands between transactions, past a position.
func (p *position) reached(lsn wal.LSN) bool {
	return !p.open && !p.at.Split() && p.resumed() && p.passed >= lsn
}

// begin opens a transaction.
func (p *position) begin(m *wal.Message) error {
	p.open, p.commit, p.xid, p.changes = true, offsets.Commit{LSN: m.LSN, Time: m.Time}, m.XID, 0
	if last := p.resume.Last; m.LSN == last.LSN && m.Time.Equal(last.Time) {
		p.owed = false
	}
	return p.audit(m.LSN + 1)
}

// pass notes that every transaction which commits below lsn has come.
func (p *position) pass(lsn wal.LSN) error {
	if err := p.audit(lsn); err != nil {
		return err
	}
	if p.open, p.passed = false, max(p.passed, lsn); lsn > p.at.LSN {
		p.at.LSN, p.at.Changes, p.at.Message = lsn, 0, 0
	}
	return nil
}

// audit halts if the stream has come to lsn without the last delivered transaction.
func (p *position) audit(lsn wal.LSN) error {
	if p.owed && lsn > p.resume.Last.LSN {
		return offsets.SourceChanged("the server's WAL lacks the transaction that was delivered from %s: it may be a restored backup", p.resume.Last.LSN).WithGap()
	}
	return nil
}

// skip counts the next change if it is delivered already, and reports whether it was.
func (p *position) skip() (bool, error) {
	commit := p.commit.LSN
	switch {
	case !p.open:
		return false, errProtocol("a change outside a transaction")
	case p.audited && p.resume.Last.LSN < commit && commit < p.resume.LSN:
		return false, offsets.SourceChanged("the server's WAL has a transaction at %s that was not there before: it may be a restored backup", commit).WithGap()
	case commit < p.at.LSN || commit == p.at.LSN && p.changes < p.at.Changes:
		p.changes++
		return true, nil
	}
	return false, nil
}

// advance counts a change that has been emitted.
func (p *position) advance() {
	p.changes++
	p.at.LSN, p.at.Changes, p.at.Message, p.at.Last = p.commit.LSN, p.changes, 0, p.commit
}

// delivered reports whether the position is past a logical message.
func (p *position) delivered(m *wal.LogicalMessage) bool {
	if !m.Transactional {
		return m.LSN <= p.at.LSN
	}
	return p.commit.LSN < p.at.LSN || p.commit.LSN == p.at.LSN && (p.changes < p.at.Changes || m.LSN <= p.at.Message)
}

// advanceTo moves past a message of the open transaction. That does not become the Last,
// since a replay without logical messages would lack it.
func (p *position) advanceTo(m *wal.LogicalMessage) {
	p.at.LSN, p.at.Changes, p.at.Message = p.commit.LSN, p.changes, m.LSN
}

// changeEvent is the event of the next change.
func (p *position) changeEvent(m *wal.Message) record.Event {
	return record.Event{CommitLSN: uint64(p.commit.LSN), Seq: p.changes + 1, LSN: uint64(m.LSN), XID: p.xid, Time: p.commit.Time}
}

// ownEvent is an event that comes from no change. It has the stream's position.
func (s *shared) ownEvent() record.Event {
	return record.Event{CommitLSN: uint64(s.pos.at.LSN), Seq: s.pos.at.Changes, Time: s.now}
}

func errProtocol(what string) error {
	return fault.New(fault.StreamFailed, "the server sent %s", what).Fix("restart pgsource; if this repeats, report it as a bug")
}
