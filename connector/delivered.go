package connector

import "github.com/pgsource/pgsource/internal/engine/meter"

// Delivered counts the records that Kafka has committed, and their delays. Each entry of Tables
// has a table's backfilled rows, inserts, updates, deletes and truncates, in that order.
type Delivered = meter.Reading

// Delivered returns the counts of this process. Any goroutine may call it.
func (c *Connector) Delivered() Delivered { return c.meter.Read() }
