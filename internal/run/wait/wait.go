// Package wait gives each wait of a connector a name, so that the log, status and
// the metrics can say what delivery is waiting for. The entry point is Begin.
package wait

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Kind is a stable word for what is waited for. It is a label of a metric.
type Kind string

// The kinds. docs/operations.md explains each.
const (
	Kafka          Kind = "kafka"
	KafkaQuota     Kind = "kafka_quota"
	Postgres       Kind = "postgres"
	Lock           Kind = "lock"
	Transaction    Kind = "transaction"
	Slot           Kind = "slot"
	Standby        Kind = "standby"
	SchemaRegistry Kind = "schema_registry"
	Backfill       Kind = "backfill"
	// Retry is a failure that starting over has not yet cured.
	Retry Kind = "retry"
	// Unknown is a stall that no step has named.
	Unknown Kind = "unknown"
)

// Wait is one thing that delivery waits for. It holds no row value and no secret.
type Wait struct {
	For Kind `json:"for"`
	// Table is "" unless the wait concerns one table.
	Table string `json:"table,omitempty"`
	// Detail completes the sentence "pgsource is waiting for ...".
	Detail string    `json:"detail"`
	Since  time.Time `json:"since"`
	// PID is the PostgreSQL session that is in the way, or 0.
	PID uint32 `json:"pid,omitempty"`
	// FirstError started a Retry. LastError is the latest, if that is another.
	FirstError string `json:"first_error,omitempty"`
	LastError  string `json:"last_error,omitempty"`
}

// Board holds the present waits of one connector. The zero value is ready.
type Board struct {
	mu      sync.Mutex
	entries []*Entry
}

type boardKey struct{}

// With returns a context whose waits go on the board.
func With(ctx context.Context, b *Board) context.Context {
	return context.WithValue(ctx, boardKey{}, b)
}

// Entry is a wait that has begun. Any goroutine may use it.
type Entry struct {
	board *Board
	wait  Wait
}

// Begin notes a wait that lasts until End. It is cheap, so call it before anything
// that can block: only a wait that lasts is reported.
func Begin(ctx context.Context, w Wait) *Entry {
	b, ok := ctx.Value(boardKey{}).(*Board)
	if !ok {
		b = new(Board)
	}
	w.Since = time.Now()
	e := &Entry{b, w}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries = append(b.entries, e)
	return e
}

// Explain replaces the cause with a better one. The wait keeps its age.
func (e *Entry) Explain(kind Kind, detail string) {
	e.board.mu.Lock()
	defer e.board.mu.Unlock()
	e.wait.For, e.wait.Detail = kind, detail
}

// BlockedBy names the PostgreSQL session that is in the way, for the metric. Name it
// in the detail too.
func (e *Entry) BlockedBy(pid uint32) {
	e.board.mu.Lock()
	defer e.board.mu.Unlock()
	e.wait.PID = pid
}

// End takes the wait off its board. It may be called again, and on nil.
func (e *Entry) End() {
	if e == nil {
		return
	}
	e.board.mu.Lock()
	defer e.board.mu.Unlock()
	e.board.entries = slices.DeleteFunc(e.board.entries, func(other *Entry) bool { return other == e })
}

// Waits returns those that began before a time, oldest first.
func (b *Board) Waits(before time.Time) (waits []Wait) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.entries {
		if e.wait.Since.Before(before) {
			waits = append(waits, e.wait)
		}
	}
	return waits
}
