// Package meter counts the records that Kafka has committed, by table and operation, and
// how long after their commit in PostgreSQL that was. The sequencer notes its output in a
// Manifest, which travels with the batch and goes to Meter.Count once the batch is durable.
package meter

import (
	"slices"
	"sync"
	"time"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/record"
)

// Operations names the places of Counts. The names are labels of a metric.
var Operations = [...]string{"backfill", "insert", "update", "delete", "truncate"}

// places maps an operation to its place in Counts.
var places = [256]uint8{record.Read: 0, record.Create: 1, record.Update: 2, record.Delete: 3, record.Truncate: 4}

// Counts has the records of one table, by operation.
type Counts [len(Operations)]uint64

// Bounds are the upper limits of the buckets of Delays, in seconds.
var Bounds = [...]float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600}

// Delays is a histogram of the delays of streamed records. Prometheus's own takes one
// observation for each, where this takes all of a transaction's at once.
type Delays struct {
	// Buckets are not cumulative. The last is for what exceeds all Bounds.
	Buckets [len(Bounds) + 1]uint64
	Seconds float64
}

// Meter has the counts of one connector. The zero value is ready, and any goroutine may use it.
type Meter struct {
	mu     sync.Mutex
	tables map[config.TableName]*Counts
	delays Delays
}

// Table stands for a table in a Manifest. It remembers its place in the meter, so that the
// name is looked up once and not for each row.
type Table struct {
	Name   config.TableName
	counts *Counts // guarded by the meter
}

func (m *Meter) countsOf(name config.TableName) *Counts {
	if m.tables == nil {
		m.tables = map[config.TableName]*Counts{}
	}
	if m.tables[name] == nil {
		m.tables[name] = new(Counts)
	}
	return m.tables[name]
}

// Count adds the records of a batch that Kafka acknowledged at a time.
func (m *Meter) Count(batch Manifest, acknowledged time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := acknowledged.UnixMicro()
	for _, r := range batch.runs {
		n := uint64(r.to - r.from)
		if r.table.counts == nil {
			r.table.counts = m.countsOf(r.table.Name)
		}
		r.table.counts[places[r.op]] += n
		if r.committed != 0 {
			seconds := float64(max(now-r.committed, 0)) / 1e6 // the server's clock may be ahead
			bucket, _ := slices.BinarySearch(Bounds[:], seconds)
			m.delays.Buckets[bucket] += n
			m.delays.Seconds += seconds * float64(n)
		}
	}
}

// Reading is what a meter has counted so far.
type Reading struct {
	// Tables is by the table's name, as status spells it.
	Tables map[string]Counts
	Delays Delays
}

// Read returns a copy of the counts.
func (m *Meter) Read() Reading {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := Reading{Tables: make(map[string]Counts, len(m.tables)), Delays: m.delays}
	for name, counts := range m.tables {
		r.Tables[name.String()] = *counts
	}
	return r
}
