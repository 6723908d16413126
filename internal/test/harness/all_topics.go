package harness

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

// ReadAll returns the records of every topic of this test, the offsets topic included, by topic.
func (e *Env) ReadAll() map[string][]*kgo.Record {
	e.T.Helper()
	ctx, cancel := e.context()
	defer cancel()
	e.Must(e.awaitMarkers(ctx))
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(e.Kafka.Brokers...))
	e.Must(err)
	defer admin.Close()
	listed, err := admin.ListTopics(ctx)
	e.Must(err)
	ours := slices.DeleteFunc(listed.Names(), func(topic string) bool { return !strings.HasPrefix(topic, e.Name) })
	if len(ours) == 0 {
		e.T.Fatal("this test has no topic")
	}
	records := map[string][]*kgo.Record{}
	e.Must(replay.ReadAll(ctx, e.Kafka.Brokers, ours, func(r *kgo.Record) { records[r.Topic] = append(records[r.Topic], r) }))
	return records
}

// CompareAll is Compare for many tables, each with its query, except that a missing
// field counts as NULL. It returns what is wrong with each topic that differs.
func (e *Env) CompareAll(queries map[string]string) map[string]error {
	e.T.Helper()
	ctx, cancel := e.context()
	defer cancel()
	records, wrong := e.ReadAll(), map[string]error{}
	for table, query := range queries {
		fold := replay.Fold{Rebackfills: e.Rebackfills}
		for _, raw := range records[e.Topic(table)] {
			record, err := replay.Decode(raw)
			e.Must(err)
			record, err = record.WithoutNulls()
			e.Must(err)
			fold.Apply(record)
		}
		query = cmp.Or(query, "TABLE "+e.identifier(table).Sanitize())
		if err := errors.Join(fold.Err(), replay.DiffWithoutNulls(ctx, e.DB.AdminURL, fold.Rows(), query)); err != nil {
			wrong[table] = err
		}
	}
	return wrong
}
