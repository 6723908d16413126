package schema

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

// shape is a profile and an envelope. The zero value is the default.
type shape struct{ debezium, flat bool }

var everyShape = []shape{{}, {debezium: true, flat: true}, {flat: true}, {debezium: true}}

func (s shape) String() string {
	name := "pgsource"
	if s.debezium {
		name = "debezium"
	}
	if s.flat {
		name += " flat"
	}
	return name
}

// settings are those of a connector with this shape and nothing else.
func (s shape) settings() string {
	var attributes string
	if s.debezium {
		attributes += "profile = \"debezium\"\n"
	}
	if s.flat {
		attributes += "envelope = \"flat\"\n"
	}
	if attributes == "" {
		return ""
	}
	return "records {\n" + attributes + "}\n"
}

// fold takes a missing field for NULL, as a sink does.
func (s shape) fold(e *harness.Env, records []*kgo.Record) *replay.Fold {
	e.T.Helper()
	decode := replay.Decode
	if s.flat {
		decode = replay.DecodeFlat
	}
	fold := &replay.Fold{Rebackfills: math.MaxInt, Compacted: true}
	for _, raw := range records {
		record, err := decode(raw)
		e.Must(err)
		record, err = record.WithoutNulls()
		e.Must(err)
		fold.Apply(record)
	}
	return fold
}

// wrongTopics returns what a plain consumer has wrong of each table. PostgreSQL cannot
// print a row as Debezium does, so in that profile a new connector's backfill stands for the table.
func (s shape) wrongTopics(e *harness.Env, tables []string) map[string]error {
	e.T.Helper()
	var fresh map[string][]*kgo.Record
	if s.debezium {
		fresh = freshCopy(e, tables)
	}
	records, wrong := e.ReadAll(), map[string]error{}
	for _, table := range tables {
		fold := s.fold(e, records[e.Topic(table)])
		var err error
		if s.debezium {
			err = sameRows(fold.Rows(), s.fold(e, fresh[table]).Rows())
		} else {
			err = errors.Join(fold.Err(), replay.DiffWithoutNulls(e.T.Context(), e.DB.AdminURL, fold.Rows(), "TABLE "+table))
		}
		if err != nil {
			wrong[table] = err
		}
	}
	return wrong
}

// freshCopy returns the records that a new connector with the same settings sends of each table.
func freshCopy(e *harness.Env, tables []string) map[string][]*kgo.Record {
	e.T.Helper()
	other := *e
	other.Name, other.Dir, other.Config.Tables = "copy_"+e.Name, e.T.TempDir(), nil
	for _, table := range tables {
		other.Config.Tables = append(other.Config.Tables, withSchema(table))
	}
	other.Drain()
	byTopic, byTable := other.ReadAll(), map[string][]*kgo.Record{}
	other.Run(0, "teardown", "--yes")
	topics := []string{other.OffsetsTopic()}
	for _, table := range tables {
		byTable[table], topics = byTopic[other.Topic(table)], append(topics, other.Topic(table))
	}
	other.DeleteTopics(topics...)
	return byTable
}

func sameRows(inTopic, inTable []string) error {
	surplus := map[string]int{}
	for _, row := range inTopic {
		surplus[row]++
	}
	for _, row := range inTable {
		surplus[row]--
	}
	var differences []string
	for row, n := range surplus {
		if n != 0 {
			differences = append(differences, fmt.Sprintf("%.1000s: %+d in the topic", row, n))
		}
	}
	if len(differences) == 0 {
		return nil
	}
	slices.Sort(differences)
	return errors.New(strings.Join(differences, "\n"))
}

// compaction has the broker compact a test's topics all the time, and notes whether it does.
type compaction struct {
	env     *harness.Env
	hurried map[string]bool
	seen    map[recordAt]bool
}

type recordAt struct {
	topic     string
	partition int32
	offset    int64
}

func newCompaction(e *harness.Env) *compaction {
	return &compaction{env: e, hurried: map[string]bool{}, seen: map[recordAt]bool{}}
}

// hurry covers the topics that have records by now.
func (c *compaction) hurry() {
	e := c.env
	e.T.Helper()
	var topics []string
	for at := range c.records() {
		c.seen[at] = true
		if !c.hurried[at.topic] {
			c.hurried[at.topic], topics = true, append(topics, at.topic)
		}
	}
	if len(topics) == 0 {
		return
	}
	responses, err := kadm.NewClient(e.Client()).AlterTopicConfigs(e.T.Context(), []kadm.AlterConfig{
		{Name: "min.compaction.lag.ms", Value: new("0")},
		{Name: "min.cleanable.dirty.ratio", Value: new("0.01")},
		{Name: "segment.ms", Value: new("500")},
	}, topics...)
	e.Must(err)
	for _, response := range responses {
		e.Must(response.Err)
	}
}

func (c *compaction) records() map[recordAt]bool {
	all := map[recordAt]bool{}
	for topic, records := range c.env.ReadAll() {
		for _, r := range records {
			all[recordAt{topic, r.Partition, r.Offset}] = true
		}
	}
	return all
}

// await waits until a table's topic has lost a record that hurry saw.
func (c *compaction) await() {
	c.env.T.Helper()
	c.env.Await("compaction to remove a record", func() bool {
		left := c.records()
		for at := range c.seen {
			if !left[at] && at.topic != c.env.OffsetsTopic() {
				return true
			}
		}
		return false
	})
}
