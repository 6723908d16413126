package delivery

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

const (
	mirrorSettings = "cleanup.policy=compact delete.retention.ms=604800000 max.compaction.lag.ms=604800000 max.message.bytes=83886080"
	eventSettings  = "cleanup.policy=delete max.message.bytes=83886080 retention.bytes=-1 retention.ms=-1"
)

// ownSettings lists the settings of a topic that are not the brokers' defaults.
func ownSettings(e *harness.Env, client *kgo.Client, topic string) string {
	e.T.Helper()
	described, err := kadm.NewClient(client).DescribeTopicConfigs(e.T.Context(), topic)
	e.Must(err)
	var own []string
	for _, c := range described[0].Configs {
		if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
			own = append(own, c.Key+"="+c.MaybeValue())
		}
	}
	slices.Sort(own)
	return strings.Join(own, " ")
}

func expectSettings(e *harness.Env, topic, want string) {
	e.T.Helper()
	if got := ownSettings(e, e.Client(), topic); got != want {
		e.T.Errorf("topic %s has\n%s\nwant\n%s", topic, got, want)
	}
}

func expectReplicas(e *harness.Env, want int, topics ...string) {
	e.T.Helper()
	described, err := kadm.NewClient(e.Client()).ListTopics(e.T.Context(), topics...)
	e.Must(err)
	for _, topic := range topics {
		if got := described[topic].Partitions.NumReplicas(); got != want {
			e.T.Errorf("topic %s has %d replicas, want %d", topic, got, want)
		}
	}
}

func TestNewTopicsTakeALargeRow(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows) + harness.OnTable("events", harness.KeylessRows))
	e.Exec(`UPDATE items SET body = repeat('x', 1100000) WHERE id = 1`)
	e.Drain()
	e.Exec(`UPDATE items SET body = repeat('y', 9000000) WHERE id = 2`)
	e.Drain()
	e.Converged("items")
	e.Run(0, "verify")
	expectSettings(e, e.Topic("items"), mirrorSettings)
	expectSettings(e, e.Topic("events"), eventSettings)
}

func TestATopicWithOnlyTheBrokersDefaults(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTables(harness.ThreeRows, "blank", "chosen") + harness.OnTable("events", harness.KeylessRows) +
		`CREATE TABLE old (id int PRIMARY KEY)`)
	client := e.Client()
	for _, table := range []string{"blank", "events"} {
		e.CreateUnconfiguredTopic(e.Topic(table))
	}
	aborter := e.Client(kgo.TransactionalID(e.Name))
	e.Must(aborter.BeginTransaction())
	e.Must(aborter.ProduceSync(t.Context(), &kgo.Record{Topic: e.Topic("events")}).FirstErr())
	e.Must(aborter.EndTransaction(t.Context(), kgo.TryAbort))
	e.CreateTopic(e.Topic("chosen"), "delete")

	report := e.Run(0, "check").Stdout()
	harness.Says(t, report, e.Topic("blank")+" is empty and has only the brokers' defaults", e.Topic("chosen")+" deletes old records")
	expectSettings(e, e.Topic("blank"), "")
	e.Drain()
	expectSettings(e, e.Topic("blank"), mirrorSettings)
	expectSettings(e, e.Topic("events"), eventSettings)
	expectSettings(e, e.Topic("chosen"), "cleanup.policy=delete")

	// One that an earlier run has used stays as it is, although it is empty. So does one with records.
	var reset []kadm.AlterConfig
	for setting := range strings.FieldsSeq(mirrorSettings) {
		name, _, _ := strings.Cut(setting, "=")
		reset = append(reset, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: name})
	}
	_, err := kadm.NewClient(client).AlterTopicConfigs(t.Context(), reset, e.Topic("old"))
	e.Must(err)
	e.Await("the settings to go", func() bool { return ownSettings(e, client, e.Topic("old")) == "" })
	record := e.Read(e.Topic("blank"))[0]
	e.DeleteTopics(e.Topic("blank"))
	e.CreateUnconfiguredTopic(e.Topic("blank"))
	e.Must(client.ProduceSync(t.Context(), &kgo.Record{Topic: record.Topic, Key: record.Key, Value: record.Value}).FirstErr())
	harness.Says(t, e.Run(1, "check").Stdout(), "records of another writer")
	e.Config.Connector = "topics { adopt = true }"
	harness.Says(t, e.Run(0, "check").Stdout(), e.Topic("blank")+" deletes old records", "public.chosen, public.old")
	e.Drain()
	expectSettings(e, e.Topic("old"), "")
	expectSettings(e, e.Topic("blank"), "")
}

func TestATopicThatIsReplacedUnderARunningConnector(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Rebackfills = 1
	p := e.Start()
	e.AwaitConverged("items")
	p.Freeze()
	e.DeleteTopics(e.Topic("items"))
	e.CreateUnconfiguredTopic(e.Topic("items"))
	e.Exec(`UPDATE items SET n = 0 WHERE id = 1`)
	p.Thaw()
	e.AwaitConverged("items")
	expectSettings(e, e.Topic("items"), mirrorSettings)
}

func TestThreeBrokersThatKeepOneCopyByDefault(t *testing.T) {
	t.Parallel()
	const month = "2592000000"
	brokers := testenv.NewKafka(t, testenv.KafkaOptions{Nodes: 3, Voters: 1, Properties: []string{
		"default.replication.factor=1", "min.insync.replicas=1", "log.cleaner.delete.retention.ms=" + month,
	}})
	e := harness.NewOn(t, harness.Servers{Kafka: brokers})
	e.Config.Kafka = `compression = "none"`
	e.Config.Connector = harness.IsolateErrors + `messages { prefixes = ["a"] }` + "\nrecords { transactions = true }"
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	size := harness.Sized(12<<20, 64<<20-100) // followers fetch 10 MB by default
	e.Exec(`UPDATE items SET body = repeat('x', $1::int) WHERE id = 1`, size)
	e.Run(0, "check")
	e.Drain()
	if !slices.ContainsFunc(e.Read(e.Topic("items")), func(r *kgo.Record) bool { return len(r.Value) > size }) {
		t.Error("the large row did not arrive")
	}
	topics := []string{e.Topic("items"), e.OffsetsTopic(), e.Name + ".errors", e.Name + ".message", e.Name + ".transaction"}
	expectReplicas(e, 3, topics...)
	for _, topic := range topics {
		own := ownSettings(e, e.Client(), topic)
		if !strings.Contains(own, "min.insync.replicas=2") || strings.Contains(own, "delete.retention.ms") {
			t.Errorf("topic %s has %s", topic, own)
		}
	}

	chosen := harness.NewOn(t, harness.Servers{Kafka: brokers})
	chosen.Config.Connector = `topics { replication_factor = 2 }`
	chosen.Exec(harness.OneItem)
	chosen.CreateUnconfiguredTopic(chosen.Topic("items"))
	harness.Says(t, chosen.Run(0, "check").Stdout(), "replication factor of 1, where pgsource would choose 2")
	chosen.DeleteTopics(chosen.Topic("items"))
	chosen.Drain()
	expectReplicas(chosen, 2, chosen.Topic("items"), chosen.OffsetsTopic())
}

// A policy is a Java class inside the broker, so a simulated broker stands in.
func TestNewTopicsStepDownToThePolicy(t *testing.T) {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.NumBrokers(1))
	t.Cleanup(cluster.Close)
	e := harness.NewOn(t, harness.Servers{Kafka: &testenv.Kafka{Brokers: cluster.ListenAddrs()}})
	refuse := func(err *kerr.Error, when func(kmsg.CreateTopicsRequestTopic) bool) {
		cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: err, Count: -1, When: func(r kmsg.Request) bool {
			return slices.ContainsFunc(r.(*kmsg.CreateTopicsRequest).Topics, when)
		}})
	}
	refuse(kerr.PolicyViolation, func(topic kmsg.CreateTopicsRequestTopic) bool {
		return slices.ContainsFunc(topic.Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool {
			bytes, _ := strconv.Atoi(*c.Value)
			return c.Name == "max.compaction.lag.ms" || c.Name == "max.message.bytes" && bytes > 9<<20
		})
	})
	e.Exec(harness.OneItem)
	harness.Says(t, e.Run(0, "check").Stdout(), fmt.Sprintf("topic %s would get max.message.bytes=8388608", e.Topic("items")), "would get max.compaction.lag.ms")
	e.Drain()
	expectSettings(e, e.Topic("items"), "cleanup.policy=compact delete.retention.ms=604800000 max.message.bytes=8388608")

	// This is how MSK Serverless refuses a topic beyond its quota.
	refuse(kerr.InvalidRequest, func(topic kmsg.CreateTopicsRequestTopic) bool { return topic.Topic == e.Topic("surplus") })
	e.Exec(harness.OnTables(harness.ThreeRows, "surplus", "within"))
	harness.Says(t, e.Run(1, "check").Stdout(), "topic_invalid", "quota of partitions")
	e.Config.Connector = harness.IsolateErrors
	p := e.Start()
	p.AwaitLog("quota of partitions")
	e.AwaitRecords("within", 3)
}
