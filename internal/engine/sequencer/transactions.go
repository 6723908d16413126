package sequencer

import (
	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// tally counts the events of a transaction. The counts themselves are a part of the
// position, so they are stored with it if the transaction is split.
type tally struct {
	// places has the index of each table in the counts, and total is their sum.
	places map[config.TableName]int
	total  int64
}

// number gives an event of the stream its place in the open transaction, if that is counted.
func (s *shared) number(table config.TableName, ev *record.Event) {
	if !s.counts(ev) {
		return
	}
	ev.Order = record.Order{Total: s.tally.total + int64(len(s.out.events)) + 1, InTable: 1}
	if at, found := s.tally.places[table]; found {
		ev.Order.InTable += s.pos.at.Counts.Tables[at].Events
	}
	for _, earlier := range s.out.events {
		if earlier == table {
			ev.Order.InTable++
		}
	}
}

// noteEvent notes that an event's records are in the output.
func (s *shared) noteEvent(table config.TableName, ev *record.Event) {
	if s.counts(ev) {
		s.out.events = append(s.out.events, table)
	}
}

func (s *shared) counts(ev *record.Event) bool {
	c := s.pos.at.Counts
	return c != nil && ev.XID != 0 && c.Commit.LSN == s.pos.commit.LSN
}

// transactions writes a begin and an end record for each transaction that has an event.
type transactions struct {
	*shared
	encoders *encoders
	encoder  *record.TransactionEncoder
}

func newTransactions(s *shared, e *encoders) transactions {
	s.tally.places = map[config.TableName]int{}
	stored := s.pos.at.Counts
	if s.pos.at.Counts = nil; stored != nil && s.config.Records.Transactions {
		s.pos.at.Counts = cloneCounts(stored)
		for i, c := range stored.Tables {
			s.tally.places[c.Table], s.tally.total = i, s.tally.total+c.Events
		}
	}
	return transactions{shared: s, encoders: e}
}

func cloneCounts(c *offsets.Counts) *offsets.Counts {
	return &offsets.Counts{Commit: c.Commit, XID: c.XID, Tables: append([]offsets.Count(nil), c.Tables...)}
}

// prepare must succeed before the stream's first message is taken.
func (ts *transactions) prepare() (err error) {
	if ts.encoder == nil {
		ts.encoder, err = compileWith(ts.encoders, func(registered registrar) (*record.TransactionEncoder, error) {
			return ts.encoders.format.CompileTransactions(tables.TransactionTopic(ts.config).Name, registered)
		})
	}
	return err
}

// follow is called after each message of the stream has been taken.
func (ts *transactions) follow(m *wal.Message) {
	p := &ts.pos
	// The commit itself may not come again: the server leaves out a transaction that has
	// only logical messages, once these are no longer asked for.
	if c := p.at.Counts; c != nil && (p.at.LSN > c.Commit.LSN || p.open && p.commit.LSN > c.Commit.LSN) {
		ts.end(c, m.LSN)
	}
	// A transaction of which a part went out uncounted stays so.
	if m.Kind == wal.Begin && p.at.Counts == nil && (m.LSN > p.at.LSN || m.LSN == p.at.LSN && !p.at.Split()) {
		p.at.Counts = &offsets.Counts{Commit: p.commit, XID: p.xid}
	}
	if len(ts.out.events) > 0 {
		ts.add(p.at.Counts, m.LSN)
	}
}

// add counts the events of the message at lsn.
func (ts *transactions) add(c *offsets.Counts, lsn wal.LSN) {
	if ts.tally.total == 0 {
		ts.emit(c, lsn, nil)
	}
	for _, table := range ts.out.events {
		at, found := ts.tally.places[table]
		if !found {
			at, c.Tables = len(c.Tables), append(c.Tables, offsets.Count{Table: table})
			ts.tally.places[table] = at
		}
		c.Tables[at].Events++
		ts.tally.total++
	}
	ts.out.events = ts.out.events[:0]
}

func (ts *transactions) end(c *offsets.Counts, lsn wal.LSN) {
	var counts []record.Count
	for _, count := range c.Tables {
		name := count.Table.String()
		switch {
		case count.Table == config.TableName{}:
			name = record.MessagesName
		case ts.config.Records.Debezium:
			name = count.Table.Schema + "." + count.Table.Table
		}
		counts = append(counts, record.Count{Table: name, Events: count.Events})
	}
	if counts != nil {
		ts.emit(c, lsn, counts)
	}
	ts.pos.at.Counts, ts.tally.total = nil, 0
	clear(ts.tally.places)
}

func (ts *transactions) emit(c *offsets.Counts, lsn wal.LSN, counts []record.Count) {
	before := ts.out.extent()
	ev := record.Event{CommitLSN: uint64(c.Commit.LSN), LSN: uint64(lsn), XID: c.XID, Time: c.Commit.Time, Now: ts.now}
	ts.encoder.Append(&ts.out.Buffer, &ev, counts)
	ts.out.weigh(before, 0) // if it is too large, Kafka's refusal halts the connector
}

// take takes the first message, and reports whether the stream now stands between
// transactions. The other messages are there to look ahead in.
func (s *Sequencer) take(input []wal.Message) (between bool, err error) {
	m, counted := &input[0], s.config.Records.Transactions
	if counted {
		if err := s.transactions.prepare(); err != nil {
			return false, err
		}
	}
	if m.Logical != nil {
		between, err = s.messages.take(m)
	} else {
		between, err = s.changes.take(input)
	}
	if counted && err == nil {
		s.transactions.follow(m)
	}
	return between, err
}
