package tables

import (
	"cmp"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/offsets"
	"github.com/pgsource/pgsource/wal"
)

// Need is how far a topic is from equal to its table, from least to most.
type Need byte

// The needs.
const (
	Nothing Need = iota
	// Unlikely, Doubtful and Changed are for DDL, by how likely it is to have changed rows.
	Unlikely
	Doubtful
	Changed
	// Copy is a backfill.
	Copy
	// Prune is a backfill, and then a delete for each key that has vanished.
	Prune
	// Void is a truncate record, and then a backfill.
	Void
)

// Verdict is a need and its cause. A table that is new to us has no cause.
type Verdict struct {
	Need Need
	Why  string
}

// Facts is what a catalog poll, and Kafka, say of a table beside its definition.
type Facts struct {
	Topic kafka.Topic
	// TopicTaken says that another table was the last to write to the topic.
	TopicTaken bool
	// Sees reports whether the poll saw a transaction.
	Sees func(xid uint32) bool
	// Ahead is the poll's position if the stream has yet to reach it, and else 0.
	Ahead wal.LSN
	// Backfilling says that the table has a backfill or repair to finish.
	Backfilling bool
}

// Problem returns why a table cannot be delivered, whatever its topic is like, or nil.
func Problem(c *config.Connector, p *Plan, stored offsets.Table, x Exclusions) *fault.Halt {
	switch def := p.Def; {
	case def.Problem != nil:
		return def.Problem
	case p.SharingProblem() != nil:
		return p.SharingProblem()
	case def.Unreadable != nil && stored.Idle && c.Backfills(def.Name) && stored.History.Outbox == nil:
		return cmp.Or(x.Problem(c, p, stored), def.Unreadable)
	}
	return cmp.Or(x.Problem(c, p, stored), p.OutboxProblem(c, stored))
}

// Follow returns what to store of a table that is delivered by a plan, and what its
// topic needs.
func Follow(old offsets.Table, p *Plan, f Facts) (offsets.Table, Verdict, error) {
	if problem := PartitionsProblem(old, f.Topic); problem != nil {
		return old, Verdict{}, problem
	}
	next := old
	next.Idle, next.Problem, next.Left, next.Key, next.Settings = false, nil, "", p.Identity.Names(), p.Settings
	next.Topic, next.TopicID, next.Partitions = f.Topic.Name, f.Topic.ID, f.Topic.Partitions
	next.Catalog, next.History.Types = p.fingerprint()
	next.History.Moved, next.History.HeldUntil, next.History.Route = p.Def.Moved, 0, p.routeAfter(old)
	if !p.Mirror() {
		next.Check = ""
	}
	if old.Catalog.OID != next.Catalog.OID {
		old.History.Published = history.Published{}
	}
	if old.Catalog.OID == 0 {
		old.Catalog, old.History.Types, old.History.Moved = next.Catalog, next.History.Types, next.History.Moved
	}
	var published history.Published
	published, next.History.Published = split(old.History.Published, f.Sees)
	next.History.Published.Before = f.Ahead

	if next.History.Outbox = p.outboxAfter(old); p.Outbox {
		return next, Verdict{}, nil // see RespondOutbox
	}
	v := replaced(old, next, f)
	if v.Need == Nothing {
		v = findDrift(p, old, next, published)
	}
	if f.Backfilling {
		v = duringBackfill(v, old.Catalog, next.Catalog)
	}
	return next, v, nil
}

// replaced finds the changes after which the whole table has to be sent again.
func replaced(old, next offsets.Table, f Facts) Verdict {
	was, now := old.Catalog, next.Catalog
	switch {
	case f.TopicTaken && old.Topic != next.Topic:
		return Verdict{Void, "its topic was another table's"}
	case old.Topic == "":
		return Verdict{Need: Copy}
	case old.Topic != next.Topic:
		return Verdict{Prune, "its topic has changed"}
	case old.TopicID != next.TopicID && old.TopicID != kafka.NoTopicID: // an upgrade of the brokers gives a topic its first id
		return Verdict{Copy, "its topic was deleted"}
	case was.OID != now.OID:
		return Verdict{Void, "it was recreated"}
	case !slices.Equal(old.Key, next.Key) || was.Key != now.Key:
		return Verdict{Void, "its key has changed"}
	case was.Membership != now.Membership:
		return Verdict{Prune, "it was out of the publication"}
	case old.Idle:
		return Verdict{Prune, "its changes were not delivered for a while"}
	case old.History.Route.Events && !next.History.Route.Events:
		return Verdict{Prune, "its topic was an event topic"}
	case old.Settings != next.Settings:
		return Verdict{Prune, "the settings of its records have changed"}
	}
	return Verdict{}
}

// duringBackfill returns what a table needs while it has a backfill to finish: that
// starts over if the rows sent so far, or its bound, are out of date.
func duringBackfill(v Verdict, was, now offsets.Fingerprint) Verdict {
	switch {
	case v.Need == Doubtful || v.Need == Changed:
		return Verdict{Prune, v.Why}
	case v.Need == Unlikely && !slices.Equal(was.Columns, now.Columns):
		return Verdict{Prune, v.Why}
	case v.Need <= Unlikely && (was.Order != now.Order || !slices.Equal(was.Columns, now.Columns)):
		return Verdict{Copy, "its columns or the order of its key have changed"}
	}
	return v
}
