package delivery

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

// applyConfigCommand does what the first kafka-configs.sh command in a text says.
func applyConfigCommand(e *harness.Env, text string) {
	e.T.Helper()
	command := regexp.MustCompile("`kafka-configs.sh --bootstrap-server (\\S+) --alter --entity-type topics --entity-name (\\S+) --add-config ([^`]+)`").FindStringSubmatch(text)
	if command == nil || command[1] != strings.Join(e.Config.Brokers, ",") {
		e.T.Fatalf("no command for these brokers in:\n%s", text)
	}
	e.AlterTopic(command[2], strings.Split(command[3], ",")...)
}

// hashesSQL is SQL for a text of so many hashes, which differs for each i.
func hashesSQL(blocks int) string {
	return "(SELECT string_agg(md5(i || '-' || j), '') FROM generate_series(1, " + strconv.Itoa(blocks) + ") j)"
}

// A quota is set on the client id, so this takes a broker of its own.
func TestHazardProducerQuotaAndShortTransactionTimeout(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	broker := testenv.NewKafka(t, testenv.KafkaOptions{Properties: []string{"transaction.max.timeout.ms=" + strconv.Itoa(harness.Sized(5000, 30_000)), "quota.window.num=" + strconv.Itoa(harness.Sized(3, 11))}})
	e := harness.NewOn(t, harness.Servers{Kafka: broker})
	e.Config.Kafka, e.Config.Connector = `compression = "none"`, "topics { partitions = 1 }"
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	if report := e.Run(0, "check").Stdout(); !*harness.Long {
		harness.Says(t, report, "transaction.max.timeout.ms is 5000")
	}
	p := e.Start()
	p.AwaitLog("backfill complete")

	admin := kadm.NewClient(e.Client())
	quota := func(op kadm.AlterClientQuotaOp) {
		op.Key = "producer_byte_rate"
		altered, err := admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
			Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("pgsource")}}, Ops: []kadm.AlterClientQuotaOp{op},
		}})
		e.Must(err)
		e.Must(altered[0].Err)
	}
	quota(kadm.AlterClientQuotaOp{Value: float64(harness.Sized(400_000, 100_000))})
	rows := harness.Sized(1200, 3000)
	e.Exec(`INSERT INTO items SELECT i, i, `+hashesSQL(125)+` FROM generate_series(4, $1::int) i`, rows)
	p.AwaitLog("quota is throttling the producer; using smaller transactions")
	e.AwaitConfirmed()

	quota(kadm.AlterClientQuotaOp{Remove: true})
	next := 10_000
	e.Await("transactions of the full size", func() bool { // only a full and quick one doubles the limit
		e.Exec(`INSERT INTO items SELECT i, i, repeat('x', 4000) FROM generate_series($1::int, $1::int + 2999) i`, next)
		next += 3000
		e.AwaitConfirmed()
		return strings.Contains(p.Log(), "back to their full size")
	})
	e.Converged("items")
}

func TestHazardTooFewReplicasInSync(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	brokers := testenv.NewKafka(t, testenv.KafkaOptions{Nodes: 2, Voters: 1, Properties: []string{
		"default.replication.factor=2", "min.insync.replicas=1", "transaction.state.log.min.isr=1", "transaction.max.timeout.ms=5000",
		"broker.session.timeout.ms=3000", "broker.heartbeat.interval.ms=500",
	}})
	e := harness.NewOn(t, harness.Servers{Kafka: brokers})
	e.Config.Connector = `topics { config = { "min.insync.replicas" = "2" } }`
	e.Exec(harness.OneItem)
	e.Drain()
	brokers.Nodes[1].Kill()
	brokers.Brokers = brokers.Brokers[:1]
	e.Config.Brokers = brokers.Brokers

	var report string
	e.Await("check to see the shortage", func() bool {
		check := e.Spawn("check")
		status := check.Wait()
		report = check.Stdout()
		return status == 1 && strings.Contains(report, "min.insync.replicas = 2, but a partition has 1 in sync")
	})
	e.Exec(`INSERT INTO items VALUES (2)`)
	p := e.Start()
	p.AwaitLog("topic " + e.Topic("items") + " has min.insync.replicas = 2")
	applyConfigCommand(e, report)
	e.AwaitConverged("items")
}

// Today's brokers ask for no more replicas than a partition has.
func TestCheckWarnsOfAMinimumAboveTheReplicationFactor(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = `topics { config = { "min.insync.replicas" = "2" } }`
	e.Exec(harness.OneItem)
	harness.Says(t, e.Run(0, "check").Stdout(), "would be created with min.insync.replicas = 2")
	e.Drain()
	harness.Says(t, e.Run(0, "check").Stdout(), "has min.insync.replicas = 2")
}

func TestCheckAfterARecordWasTooLarge(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.Config.Connector = harness.SmallTopics
	e.Drain()
	e.Exec(`UPDATE items SET body = repeat('x', 1500000) WHERE id = 3`)
	log := e.DrainHalts("record_too_large").Log()

	e.Config.Connector = `topics { config = { "max.message.bytes" = "3000000", "min.cleanable.dirty.ratio" = "0.50" } }`
	harness.Says(t, e.Run(1, "check").Stdout(), "the cause is still present", "kafka-configs.sh", "has max.message.bytes=1048588, but the file says max.message.bytes=3000000")
	e.Config.Connector = `table "public.items" { exclude_columns = ["body"] }`
	harness.Says(t, e.Run(0, "check").Stdout(), "the last run halted")

	e.Config.Connector = ""
	applyConfigCommand(e, log)
	if report := e.Run(0, "check").Stdout(); strings.Contains(report, "record_too_large") {
		t.Errorf("after the remedy:\n%s", report)
	}
	e.Drain()
	e.Converged("items")
}

// A policy is a Java class inside the broker, so a simulated broker stands in.
func TestHazardPolicyOnTopicSettings(t *testing.T) {
	t.Parallel()
	for _, refused := range []string{"segment.bytes", "cleanup.policy"} {
		t.Run(refused, func(t *testing.T) {
			t.Parallel()
			cluster := kfake.MustCluster(kfake.NumBrokers(1))
			t.Cleanup(cluster.Close)
			e := harness.NewOn(t, harness.Servers{Kafka: &testenv.Kafka{Brokers: cluster.ListenAddrs()}})
			cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(r kmsg.Request) bool {
				return slices.ContainsFunc(r.(*kmsg.CreateTopicsRequest).Topics[0].Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool { return c.Name == refused })
			}})
			e.Exec(harness.OneItem)
			if refused == "cleanup.policy" {
				e.DrainHalts("topic_invalid", "kafka-topics.sh", "--config cleanup.policy=compact")
				return
			}
			e.Run(0, "check")
			e.Drain()
			described, err := kadm.NewClient(e.Client()).DescribeTopicConfigs(t.Context(), e.OffsetsTopic())
			e.Must(err)
			var set []string
			for _, c := range described[0].Configs {
				if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
					set = append(set, c.Key)
				}
			}
			if slices.Sort(set); !slices.Equal(set, []string{"cleanup.policy", "delete.retention.ms", "max.compaction.lag.ms", "max.message.bytes", "segment.ms"}) {
				t.Errorf("the offsets topic sets %v", set)
			}
		})
	}
}
