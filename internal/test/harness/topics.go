package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

var (
	tableName = regexp.MustCompile(`(?s)^(?:("(?:[^"]|"")*"|[^".]+)\.)?("(?:[^"]|"")*"|[^".]+)$`)
	forbidden = regexp.MustCompile(`[^\w.-]`)
)

// identifier parses items, sales.items or public."a.b". Case is kept.
func (e *Env) identifier(table string) pgx.Identifier {
	e.T.Helper()
	match := tableName.FindStringSubmatch(table)
	if match == nil {
		e.T.Fatalf("%q is not a table's name", table)
	}
	name := pgx.Identifier{cmp.Or(match[1], "public"), match[2]}
	for i, part := range name {
		if part[0] == '"' {
			name[i] = strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
		}
	}
	return name
}

// Topic returns the default name of a table's topic.
func (e *Env) Topic(table string) string {
	e.T.Helper()
	return forbidden.ReplaceAllString(e.Name+"."+strings.Join(e.identifier(table), "."), "_")
}

// Client returns a Kafka client that ends with the test.
func (e *Env) Client(options ...kgo.Opt) *kgo.Client {
	e.T.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(e.Kafka.Brokers...)}, options...)...)
	e.Must(err)
	e.T.Cleanup(client.Close)
	return client
}

// Scan calls visit for each record of a topic that a read_committed consumer can see now.
func (e *Env) Scan(topic string, visit func(*kgo.Record)) {
	e.T.Helper()
	ctx, cancel := e.context()
	defer cancel()
	e.Must(e.awaitMarkers(ctx))
	e.Must(replay.Read(ctx, e.Kafka.Brokers, topic, visit))
}

// awaitMarkers waits out the moment in which Kafka has acknowledged a commit but
// not yet shown it on every partition.
func (e *Env) awaitMarkers(ctx context.Context) error {
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(e.Kafka.Brokers...))
	if err != nil {
		return err
	}
	defer admin.Close()
	for ctx.Err() == nil {
		var committing kadm.ListedTransactions
		committing, err = admin.ListTransactions(ctx, nil, []string{"PrepareCommit"})
		if err == nil && !slices.ContainsFunc(committing.TransactionalIDs(), func(id string) bool { return strings.Contains(id, e.Name) }) {
			return nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Errorf("wait for transaction markers: %w", cmp.Or(err, ctx.Err()))
}

// Read returns the records of a topic, in any format.
func (e *Env) Read(topic string) []*kgo.Record {
	e.T.Helper()
	var records []*kgo.Record
	e.Scan(topic, func(r *kgo.Record) { records = append(records, r) })
	return records
}

// ScanTable is Scan for a table's topic in the default format. It passes over the
// tombstone that follows a truncate record, which is no row's.
func (e *Env) ScanTable(table string, visit func(replay.Record)) {
	e.T.Helper()
	e.Scan(e.Topic(table), func(raw *kgo.Record) {
		if followsTruncate(raw) {
			return
		}
		record, err := replay.Decode(raw)
		e.Must(err)
		visit(record)
	})
}

func followsTruncate(r *kgo.Record) bool { return r.Value == nil && string(r.Key) == "{}" }

// Records returns the decoded records of a table's topic.
func (e *Env) Records(table string) []replay.Record {
	e.T.Helper()
	var records []replay.Record
	e.ScanTable(table, func(r replay.Record) { records = append(records, r) })
	return records
}

// Ops returns a letter for each record of a table's topic, and "-" for a tombstone: "rrud-".
func (e *Env) Ops(table string) string {
	e.T.Helper()
	var ops strings.Builder
	e.ScanTable(table, func(r replay.Record) { ops.WriteString(cmp.Or(r.Op, "-")) })
	return ops.String()
}

// AwaitRecords waits until a table's topic has at least n records.
func (e *Env) AwaitRecords(table string, n int) {
	e.T.Helper()
	e.Await(fmt.Sprintf("%d records of %s", n, table), func() bool {
		count := 0
		e.Scan(e.Topic(table), func(*kgo.Record) { count++ })
		return count >= n
	})
}

// Compare folds a table's topic as a plain consumer does, checks each key's history, and compares the
// result with to_jsonb of the query's rows. The query "" is the whole table.
func (e *Env) Compare(table, query string) error {
	e.T.Helper()
	return e.CompareTopic(e.Topic(table), cmp.Or(query, "TABLE "+e.identifier(table).Sanitize()))
}

// CompareTopic is Compare for a topic of any name.
func (e *Env) CompareTopic(topic, query string) error {
	e.T.Helper()
	fold := replay.Fold{Rebackfills: e.Rebackfills}
	e.Scan(topic, func(raw *kgo.Record) {
		record, err := replay.Decode(raw)
		e.Must(err)
		fold.Apply(record)
	})
	ctx, cancel := e.context()
	defer cancel()
	if err := errors.Join(fold.Err(), replay.Diff(ctx, e.DB.AdminURL, fold.Rows(), query)); err != nil {
		return fmt.Errorf("topic %s is wrong:\n%w", topic, err)
	}
	return nil
}

// LastValues returns what a plain consumer keeps of a keyed topic in any format; see replay.Consumer.
func (e *Env) LastValues(topic string) []*kgo.Record {
	e.T.Helper()
	var consumer replay.Consumer
	e.Scan(topic, consumer.Take)
	return consumer.Last()
}

// LiveKeys returns the keys of LastValues.
func (e *Env) LiveKeys(topic string) (keys []string) {
	e.T.Helper()
	for _, r := range e.LastValues(topic) {
		keys = append(keys, string(r.Key))
	}
	return keys
}

// Converged expects each table's topic to fold to the table now; see Compare.
func (e *Env) Converged(table string, more ...string) {
	e.T.Helper()
	for _, table := range append([]string{table}, more...) {
		e.Must(e.Compare(table, ""))
	}
}

// AwaitConverged waits until a running connector has brought that about.
func (e *Env) AwaitConverged(table string, more ...string) {
	e.T.Helper()
	for _, table := range append([]string{table}, more...) {
		e.Eventually(func() error { return e.Compare(table, "") })
	}
}

// deleteTopics keeps a broker that outlives the tests small. It may fail.
func (e *Env) deleteTopics() {
	if len(e.Kafka.Nodes) > 0 || e.T.Failed() {
		return
	}
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(e.Kafka.Brokers...))
	if err != nil {
		return
	}
	defer admin.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	topics, _ := admin.ListTopics(ctx)
	ours := slices.DeleteFunc(topics.Names(), func(topic string) bool { return !strings.HasPrefix(topic, e.Name) })
	_, _ = admin.DeleteTopics(ctx, ours...)
}
