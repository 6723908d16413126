// Package history is what a connector stores of a table beside its catalog entries:
// what its records were made from, which of its columns are kept out of them, and
// what has gone wrong. Package tables has the rules that use it.
package history

import (
	"time"

	"github.com/pgsource/pgsource/internal/engine/keyrange"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/wal"
)

// Table is the history of one table. The first release stored none.
type Table struct {
	// Kept tells an empty history from none.
	Kept bool `json:"kept,omitempty"`

	// Hidden has the excluded columns of the table and its partitions. Those of a
	// relation that has left stay here until it is dropped, or is delivered by itself.
	Hidden HiddenList `json:"hidden,omitempty"`
	// Block says that the file had a block for the table when it was last delivered.
	Block bool `json:"block,omitempty"`

	Route Route `json:"route,omitzero"`
	// Outbox is set if the table was last delivered as one. What it points to is never changed.
	Outbox *Outbox `json:"outbox,omitempty"`

	// HeldUntil keeps a table out until the stream is past changes whose excluded columns
	// are not known.
	HeldUntil wal.LSN `json:"held_until,omitempty"`

	// Unlikely says that the table's pending check is only a precaution.
	Unlikely bool `json:"unlikely,omitempty"`
	// Types has a hash of each version of an enum label or composite field, and Moved is
	// catalog.Table.Moved. Both are as of the stored fingerprint.
	Types []uint32 `json:"types,omitempty"`
	Moved uint32   `json:"moved,omitempty"`
	// Published is what the stream has shown since.
	Published Published `json:"published,omitzero"`

	// Joining says that the table has joined the publication on a server whose stream can
	// miss that. A stream that starts at SafeFrom or later does not. It is 0 until known.
	Joining  bool    `json:"joining,omitempty"`
	SafeFrom wal.LSN `json:"safe_from,omitempty"`

	LeftOut LeftOut `json:"left_out,omitzero"`
	Retry   Retry   `json:"retry,omitzero"`
	Audit   Audit   `json:"audit,omitzero"`
	Parked  Parked  `json:"parked,omitzero"`
	// Declined says why its last backfill with conditions was given up.
	Declined string `json:"declined,omitempty"`
	// Unfilled has the key, as the server prints it, of each row that went out with a
	// TOAST placeholder because the table was locked. It is row data.
	Unfilled [][]string `json:"unfilled,omitempty"`
}

// Route is how the table's records were last written, if not as a plain mirror of its own.
type Route struct {
	// Key has the columns of a message key that the file chose.
	Key []string `json:"key,omitempty"`
	// Events says that the topic is an event topic.
	Events bool `json:"events,omitempty"`
	// Field is the field of the key that names the table in a shared topic. Value is what
	// it has in the table's rows there, and is "" if the topic is not to be rid of them.
	Field string `json:"field,omitempty"`
	Value string `json:"value,omitempty"`
	// Leftovers are former values, whose rows have yet to be deleted from the topic.
	Leftovers []string `json:"leftovers,omitempty"`
}

// Outbox is what only an outbox has.
type Outbox struct {
	// Topics has those that its rows were the first to name.
	Topics []string `json:"topics,omitempty"`
	// Backfilling says that its old rows are to be sent, and that every row which has been
	// streamed from it is on record.
	Backfilling bool `json:"backfilling,omitempty"`
}

// LeftOut counts the changes and backfill rows that could not be delivered.
type LeftOut struct {
	// Total only grows. Open counts those since the topic was last known to equal the table.
	Total int64 `json:"total"`
	Open  int64 `json:"open,omitempty"`
	// Reason is the latest one's.
	Reason fault.Reason `json:"reason"`
}

// Retry is set for a table that was set aside, until a backfill of it has finished.
type Retry struct {
	Failures int `json:"failures"`
	// At is when it is tried again.
	At time.Time `json:"at"`
}

// Parked is how far a backfill had come when it let other tables go first.
type Parked struct {
	// These are as in the progress token. Ranges and Where hold row data.
	Ranges []keyrange.Range `json:"ranges"`
	Rows   int64            `json:"rows"`
	Where  string           `json:"where,omitempty"`
}

// Audit is the schedule of a table's audits, and the last one's result.
type Audit struct {
	// At is when the last one ended, or with no Result when the schedule began.
	At     time.Time   `json:"at"`
	Result AuditResult `json:"result,omitempty"`

	Missing int64 `json:"missing,omitempty"`
	Stale   int64 `json:"stale,omitempty"`
	Ghosts  int64 `json:"ghosts,omitempty"`
	// Failure says why it Failed.
	Failure string `json:"failure,omitempty"`
}

// AuditResult is a stable word for how an audit ended.
type AuditResult string

// The results.
const (
	Equal     AuditResult = "equal"
	Different AuditResult = "different"
	// Repaired is Different, after a repair has finished.
	Repaired AuditResult = "repaired"
	Failed   AuditResult = "failed"
)

// Published is what records were made from that the stored fingerprint does not show.
// Each item has its transaction, and is judged by the first catalog poll that sees that.
type Published struct {
	// Before is set while the fingerprint is newer than the stream. A change that
	// commits below it may be older than anything that the fingerprint shows.
	Before wal.LSN `json:"before,omitempty"`

	Layouts []Layout `json:"layouts,omitempty"`
	Labels  []Label  `json:"labels,omitempty"`
	// Leaves has the first transaction to write to each partition that is new, or that
	// was emptied by Truncate.
	Leaves map[uint32]uint32 `json:"leaves,omitempty"`
	// Truncate is the last transaction to truncate the table, or 0.
	Truncate uint32 `json:"truncate,omitempty"`
}

// Layout is the names and types of the columns that the stream described.
type Layout struct {
	XID     uint32 `json:"xid"`
	Columns int    `json:"columns"`
	Hash    uint32 `json:"hash"`
	// Unordered is for a partition, which has its own order of columns.
	Unordered bool `json:"unordered,omitempty"`
}

// Label is an enum label, or the name of a composite type's field.
type Label struct {
	XID  uint32 `json:"xid"`
	Hash uint32 `json:"hash"`
}
