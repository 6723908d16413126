package sequencer

import (
	"maps"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/catalog"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/offsets"
)

// need is what a topic takes to equal its table again.
type need byte

const (
	nothing need = iota
	// report leaves the backfill to the operator, whose DDL is the cause.
	report
	// copyRows is a backfill.
	copyRows
	// prune is a backfill, and then a delete for each key that has vanished.
	prune
	// void is a t, and then a backfill.
	void
)

// renewal is a need and its cause. A table that is new to us has no cause.
type renewal struct {
	need need
	why  string
}

// KeyFor returns the key of a table, given what is stored under its name.
func KeyFor(def *catalog.Table, stored offsets.Table) catalog.Key {
	if was := stored.Catalog.OID; stored.Topic == "" || was != 0 && was != def.OID {
		return def.BestKey()
	}
	return def.KeyAfter(stored.Key)
}

// compare returns what to store of a table now, and what its topic needs.
func compare(old offsets.Table, def *catalog.Table, key catalog.Key, topic kafka.Topic, settings string) (offsets.Table, renewal, error) {
	next := old
	next.Idle, next.Problem, next.Key, next.Settings, next.Catalog = false, nil, key.Names(), settings, def.Fingerprint(key)
	next.Topic, next.TopicID, next.Partitions = topic.Name, topic.ID, topic.Partitions
	was, now := old.Catalog, &next.Catalog
	if was.OID == 0 {
		was = *now
	}
	now.Truncated = was.Truncated && maps.Equal(was.Files, now.Files)

	var r renewal
	switch {
	case old.Topic == "":
		r = renewal{need: copyRows}
	case old.Topic != topic.Name:
		r = renewal{prune, "its topic has changed"}
	case old.TopicID != topic.ID:
		r = renewal{copyRows, "its topic was deleted"}
	case PartitionsProblem(old, topic) != nil:
		return old, r, PartitionsProblem(old, topic)
	case was.OID != now.OID:
		r = renewal{void, "it was recreated"}
	case !slices.Equal(old.Key, next.Key) || was.Key != now.Key:
		r = renewal{void, "its key has changed"}
	case old.Idle || was.Membership != now.Membership:
		r = renewal{prune, "it was out of the publication"}
	case old.Settings != settings:
		r = renewal{prune, "the settings of its records have changed"}
	default:
		if why := def.Drift(was, *now); why != "" {
			r = renewal{report, why}
		}
	}
	return next, r, nil
}

// duringBackfill returns what a table needs more while it has a backfill to finish:
// that starts over if the rows sent so far, or its bound, are out of date.
func duringBackfill(r renewal, was, now offsets.Fingerprint) renewal {
	switch {
	case r.need == report:
		return renewal{prune, r.why}
	case r.need == nothing && was.OID != 0 && (was.Order != now.Order || !slices.Equal(was.Columns, now.Columns)):
		return renewal{copyRows, "its columns or the order of its key have changed"}
	}
	return r
}

// TopicSpec is how a table's topic is created: compacted if the table has a key, and
// else kept without limit.
func TopicSpec(c *config.Connector, topic string, keyed bool) kafka.TopicSpec {
	settings := map[string]string{"cleanup.policy": "compact"}
	if !keyed {
		settings = map[string]string{"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
	}
	maps.Copy(settings, c.Topics.Config)
	if !keyed {
		settings["cleanup.policy"] = "delete"
	}
	return kafka.TopicSpec{Name: topic, Partitions: c.Topics.Partitions, ReplicationFactor: c.Topics.ReplicationFactor, Config: settings}
}

// TopicProblem returns the halt for a topic that cannot take a table's records, or nil.
func TopicProblem(name config.TableName, keyed bool, topic kafka.Topic) *fault.Halt {
	if keyed || !topic.Compacted {
		return nil
	}
	return fault.New(fault.TopicInvalid, "%s has no key, and the compacted topic %q takes no record without one", name, topic.Name).
		Fix("set the topic's cleanup.policy to delete and its retention.ms to -1")
}

// PartitionsProblem returns the halt for a topic whose keys have moved since old was stored, or nil.
func PartitionsProblem(old offsets.Table, topic kafka.Topic) *fault.Halt {
	if old.Topic != topic.Name || old.TopicID != topic.ID || old.Partitions == topic.Partitions || len(old.Key) == 0 {
		return nil
	}
	return fault.New(fault.PartitionsChanged, "topic %q had %d partitions and now has %d, which moves keys", topic.Name, old.Partitions, topic.Partitions).
		Fix("run `pgsource recover` to accept it")
}

// ExclusionProblem is catalog.Table.ExclusionProblem, given what is stored under the table's name.
func ExclusionProblem(c *config.Connector, def *catalog.Table, stored offsets.Table) *fault.Halt {
	if stored.Idle || stored.Topic == "" || stored.Settings != record.Settings(c, def.Name) {
		return def.ExclusionProblem(c, nil)
	}
	return def.ExclusionProblem(c, &stored.Catalog)
}
