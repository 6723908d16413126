// Package status says how a connector is doing, from what it has stored in Kafka
// and from its slot. So it works whether or not the connector runs, and from any
// machine. A Monitor gathers the facts and returns a Report.
package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/run/wait"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// State is a connector's condition in a word.
type State string

// The states.
const (
	New     State = "new"     // it has never run
	Running State = "running" // its slot is being read
	Paused  State = "paused"
	Stopped State = "stopped"
	Halted  State = "halted"
	Unknown State = "unknown" // a server could not be asked
)

// Backfill is how far a table's existing rows are copied.
type Backfill string

// The states of a backfill.
const (
	BackfillNone    Backfill = "none" // not asked for, or cancelled
	BackfillPending Backfill = "pending"
	BackfillWaiting Backfill = "waiting" // for older transactions to end
	BackfillCopying Backfill = "copying"
	BackfillRepair  Backfill = "repairing"
	BackfillDone    Backfill = "done"
)

// Report is one connector at one moment. A nil figure is not known.
type Report struct {
	Connector string      `json:"connector"`
	State     State       `json:"state"`
	Halt      *fault.Halt `json:"halt,omitempty"`
	// Worker is its owner in a cluster.
	Worker string `json:"worker,omitempty"`
	// KafkaError and PostgresError say why that server could not be asked.
	KafkaError    string `json:"kafka_error,omitempty"`
	PostgresError string `json:"postgres_error,omitempty"`
	// Waits is what holds delivery up, oldest first.
	Waits []Wait `json:"waits,omitempty"`

	// Position is how much of the WAL is durable in Kafka.
	Position wal.LSN `json:"position,omitempty"`
	LagBytes *int64  `json:"lag_bytes,omitempty"`
	// LagSeconds is the greatest age that an undelivered change can have.
	LagSeconds *float64 `json:"lag_seconds,omitempty"`
	// RetainedBytes is the WAL that the slot keeps on the server, and SafeBytes
	// how much more can be written before the server gives the slot up.
	RetainedBytes *int64 `json:"wal_retained_bytes,omitempty"`
	SafeBytes     *int64 `json:"wal_safe_bytes,omitempty"`

	BackfillPaused bool `json:"backfill_paused"`
	// Requests are those that wait for the connector.
	Requests []offsets.Request `json:"requests,omitempty"`
	Tables   []Table           `json:"tables"`
	// Left has the topics whose tables are no longer delivered.
	Left []LeftTopic `json:"left,omitempty"`
	// MessagesLeftOut counts the logical messages that could not be delivered. It only grows.
	MessagesLeftOut int64 `json:"messages_left_out,omitempty"`
}

// LeftTopic is a topic that gets no more records, as its table was renamed, dropped or
// taken out of the file.
type LeftTopic struct {
	Table string `json:"table"`
	Topic string `json:"topic"`
	Why   string `json:"why"`
}

// Table is one table of a report.
type Table struct {
	Name     string   `json:"name"`
	Topic    string   `json:"topic,omitempty"`
	Backfill Backfill `json:"backfill"`
	// Rows counts what the latest backfill has read.
	Rows int64 `json:"rows"`
	// EstimatedRows is from PostgreSQL's statistics. Percent and SecondsLeft rest on it.
	EstimatedRows int64    `json:"estimated_rows,omitempty"`
	Percent       *float64 `json:"percent,omitempty"`
	SecondsLeft   *float64 `json:"seconds_left,omitempty"`
	WaitingFor    string   `json:"waiting_for,omitempty"`
	// RangesLeft counts the unfinished ranges of its key, if there are several.
	RangesLeft int `json:"ranges_left,omitempty"`
	// WhereFailed says why its last backfill with --where was given up.
	WhereFailed string `json:"where_failed,omitempty"`
	// NeedsBackfill says why the topic no longer equals the table.
	NeedsBackfill string `json:"needs_backfill,omitempty"`
	// Checking says why the connector is comparing the two, which settles NeedsBackfill.
	Checking string `json:"checking,omitempty"`
	// Problem says why the table is not delivered.
	Problem *fault.Halt `json:"problem,omitempty"`
	// Retry is set with Problem if the table was set aside.
	Retry *Retry `json:"retry,omitempty"`

	// AwaitsRepair says that the comparison of Checking will repair the topic.
	AwaitsRepair bool `json:"awaits_repair,omitempty"`
	// Partial is set if only a partial repair is under way or queued.
	Partial PartialRepair `json:"partial_repair,omitempty"`
	LeftOut *LeftOut      `json:"left_out,omitempty"`
	// RowsToReread counts the rows that went out with a TOAST placeholder while it was locked.
	RowsToReread int `json:"rows_to_reread,omitempty"`
	// Audit is nil unless the file has an audit block, and the table is on its schedule.
	Audit *Audit `json:"audit,omitempty"`
	// Outbox is nil for any other table.
	Outbox *Outbox `json:"outbox,omitempty"`
}

// Outbox is what a report says only of an outbox.
type Outbox struct {
	// Topics has those that its rows were the first to name.
	Topics []string `json:"topics,omitempty"`
}

// Healthy reports whether both servers answered and the connector has not halted.
func (r Report) Healthy() bool {
	return r.State != Halted && r.KafkaError == "" && r.PostgresError == ""
}

// Unfinished reports whether a backfill of the table is under way or queued.
func (t Table) Unfinished() bool { return t.Backfill != BackfillNone && t.Backfill != BackfillDone }

// Stale reports whether the topic differs from the table, and nothing is under way to
// settle that.
func (t Table) Stale() bool {
	return t.NeedsBackfill != "" && t.Checking == "" && (!t.Unfinished() || t.Partial != "")
}

// facts is what the servers said of one connector.
type facts struct {
	now time.Time
	// stored is nil if Kafka has never answered, and stale if kafkaErr is set.
	stored   *offsets.State
	kafkaErr error
	notices  []wait.Notice // from the offsets topic
	// source is nil if postgresErr is set.
	source      *source
	postgresErr error
}

// source is PostgreSQL's side.
type source struct {
	clock     time.Time // the server's own, like its commit times
	flushed   wal.LSN
	slot      *wal.Slot // nil if there is none
	safeBytes *int64
	estimates map[config.TableName]int64 // of the rows of the tables being backfilled
	notices   []wait.Notice              // from pg_stat_activity
}

func build(c *config.Connector, f facts, past *history) Report {
	r := Report{Connector: c.Name, KafkaError: describe(f.kafkaErr), PostgresError: describe(f.postgresErr), Tables: []Table{}}
	r.State, r.Halt = condition(c, f)
	r.Halt, r.Waits = fault.ForConnector(r.Halt, c.Name), waits(f)
	var lastCommit time.Time
	if f.stored != nil {
		r.BackfillPaused, r.Requests = f.stored.Control.BackfillPaused, withoutConditions(f.stored.Requests)
		r.Tables, r.Left = tableReports(c, f, r.State == Running && !r.BackfillPaused), left(f.stored)
		if p := f.stored.Position; p != nil {
			r.Position, lastCommit, r.MessagesLeftOut = p.LSN, p.Last.Time, p.MessagesLeftOut
		}
	}
	if f.source == nil || f.source.slot == nil || f.source.slot.Lost {
		return r
	}
	slot, flushed := f.source.slot, f.source.flushed
	if slot.Restart != 0 {
		r.RetainedBytes, r.SafeBytes = new(distance(slot.Restart, flushed)), f.source.safeBytes
	}
	// Only what is durable is ever confirmed, so the slot stands in when Kafka is away.
	if r.Position = max(r.Position, slot.Confirmed); r.Position != 0 {
		r.LagBytes = new(distance(r.Position, flushed))
		r.LagSeconds = past.lag(sample{f.source.clock, flushed}, r.Position, lastCommit)
	}
	return r
}

func describe(err error) string {
	if err == nil {
		return ""
	}
	if halt := fault.As(err); halt != nil && halt.Remedy != "" {
		return halt.Error() + "; " + halt.Remedy
	}
	return err.Error()
}

func distance(from, to wal.LSN) int64 { return int64(max(from, to) - from) }

func condition(c *config.Connector, f facts) (State, *fault.Halt) {
	held := f.source != nil && f.source.slot != nil && f.source.slot.Holder != 0
	switch stored := f.stored; {
	case f.kafkaErr != nil:
		return Unknown, nil
	case stored.Invalid != nil:
		return Halted, stored.Invalid
	case stored.Halt != nil && !held:
		return Halted, stored.Halt
	case stored.Position != nil && f.source != nil && (f.source.slot == nil || f.source.slot.Lost):
		return Halted, wal.SlotLost("slot %q is gone or invalidated", c.Postgres.Slot)
	case stored.Control.Paused:
		return Paused, nil
	case f.source == nil:
		return Unknown, nil
	case held:
		return Running, nil
	case stored.Position == nil:
		return New, nil
	}
	return Stopped, nil
}

func tableReports(c *config.Connector, f facts, moving bool) []Table {
	pending, partial := map[config.TableName]bool{}, map[config.TableName]PartialRepair{}
	for _, entry := range f.stored.Token.Remaining() {
		if kind := partialRepair(entry); kind == "" || !pending[entry.TableName] {
			partial[entry.TableName] = kind
		}
		pending[entry.TableName] = true
	}
	current := underWay(f.stored)
	all := []Table{}
	for name, stored := range f.stored.Tables {
		t := Table{
			Name: name.String(), Topic: stored.Topic, Backfill: BackfillNone,
			NeedsBackfill: stored.NeedsBackfill, Checking: stored.Check, Problem: fault.ForConnector(stored.Problem, c.Name),
			Partial: partial[name],
		}
		switch {
		case stored.Idle && stored.Problem == nil:
			continue // it has left
		case stored.Idle:
			t.NeedsBackfill, t.Checking, t.Partial = "", "", ""
		case current[name].Ranges != nil:
			t.track(f, current[name], moving)
		case pending[name]:
			t.Backfill = BackfillPending
		case stored.Copied:
			t.Backfill, t.Rows, t.Percent = BackfillDone, stored.Rows, new(100.0)
		}
		t.AwaitsRepair = c.RepairSchemaChanges && t.Checking != ""
		t.noteTrouble(c, stored, f.now)
		t.noteAudit(c, stored, f.now)
		all = append(all, t)
	}
	slices.SortFunc(all, func(a, b Table) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func left(stored *offsets.State) (topics []LeftTopic) {
	inUse := map[string]bool{}
	for _, t := range stored.Tables {
		inUse[t.Topic] = inUse[t.Topic] || !t.Idle
	}
	for name, t := range stored.Tables {
		if t.Idle && t.Problem == nil && t.Topic != "" && !inUse[t.Topic] {
			topics = append(topics, LeftTopic{name.String(), t.Topic, cmp.Or(t.Left, "it was dropped or renamed, or is no longer selected")})
		}
	}
	slices.SortFunc(topics, func(a, b LeftTopic) int { return cmp.Compare(a.Table, b.Table) })
	return topics
}
