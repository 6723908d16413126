package repair

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

// limitedOnTopics returns a connector whose user may do all that it needs, until denyOnTopic.
func limitedOnTopics(t *testing.T, k *harness.SecureKafka) *harness.Env {
	t.Helper()
	e := k.Env(t, "LOGIN", harness.SASLLogin("PLAIN", "limited"))
	for _, resource := range []string{"Data topics", "Offsets topic", "Transactional id"} {
		harness.ACL{Resource: resource, Operation: "All"}.Grant(e)
	}
	e.Rebackfills = 1
	return e
}

// denyOnTopic denies that user an operation on a table's topic.
func denyOnTopic(e *harness.Env, table string, operation kadm.ACLOperation) (allow func()) {
	e.T.Helper()
	admin := kadm.NewClient(e.Client())
	denial := kadm.NewACLs().Deny("User:limited").DenyHosts("*").Operations(operation).Topics(e.Topic(table)).ResourcePatternType(kadm.ACLPatternLiteral)
	_, err := admin.CreateACLs(e.T.Context(), denial)
	e.Must(err)
	e.Await("the ACL", func() bool {
		found, err := admin.DescribeACLs(e.T.Context(), denial)
		return err == nil && len(found[0].Described) > 0
	})
	return func() {
		_, err := admin.DeleteACLs(e.T.Context(), denial)
		e.Must(err)
	}
}

func TestSetAsideForAnACL(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	k := harness.NewSecureKafka(t)

	for _, operation := range []kadm.ACLOperation{kadm.OpCreate, kadm.OpWrite, kadm.OpAll} {
		t.Run("halting without "+operation.String(), func(t *testing.T) {
			t.Parallel()
			e := limitedOnTopics(t, k)
			denyOnTopic(e, "items", operation)
			expectHaltNamesIsolate(e, e.Start("--drain"), "access_denied")
		})
	}
	// A connector that has worked retries a denial, and logs the remedy.
	t.Run("denied while it runs", func(t *testing.T) {
		t.Parallel()
		e := limitedOnTopics(t, k)
		p := e.Start()
		p.AwaitLog("backfill complete")
		denyOnTopic(e, "items", kadm.OpWrite)
		e.Exec(`DELETE FROM items`)
		p.AwaitLog("set on_error = ")
		harness.Says(t, p.Log(), "TOPIC_AUTHORIZATION_FAILED", e.Topic("items"))
	})

	t.Run("new topics", func(t *testing.T) {
		t.Parallel()
		e := limitedOnTopics(t, k)
		e.Config.Connector = harness.IsolateErrors
		allows := []func(){
			denyOnTopic(e, "no_create", kadm.OpCreate), denyOnTopic(e, "no_write", kadm.OpWrite), denyOnTopic(e, "nothing", kadm.OpAll),
			denyOnTopic(e, "later_no_create", kadm.OpCreate), denyOnTopic(e, "later_no_write", kadm.OpWrite),
		}
		first, later := []string{"no_create", "no_write", "nothing"}, []string{"later_no_create", "later_no_write"}
		e.Exec(harness.OnTable("steady", harness.ThreeRows) + harness.OnTables(harness.ThreeRows, first...))
		p := e.Start()
		sameStream := watchStream(e)
		e.AwaitConverged("steady")
		e.Exec(harness.OnTables(harness.ThreeRows, later...))
		refused := slices.Concat(first, later)
		awaitSetAside(e, "access_denied", refused...)
		e.Exec(harness.OnTables(harness.MissedChanges, refused...))
		awaitSteadyChange(e)

		for _, allow := range allows {
			allow()
		}
		e.AwaitConverged("steady", refused...)
		awaitNothingFlagged(e)
		sameStream()
		p.Stop()
	})

	// A refused write aborts the Kafka transaction, so the stream starts again from its position.
	t.Run("topics in use", func(t *testing.T) {
		t.Parallel()
		e := limitedOnTopics(t, k)
		e.Config.Connector = harness.IsolateErrors
		refused := []string{"no_write", "no_write_either", "nothing"}
		e.Exec(harness.OnTable("steady", harness.ThreeRows) + harness.OnTables(harness.ThreeRows, refused...))
		p := e.Start()
		p.AwaitLog("backfill complete")
		allows := []func(){denyOnTopic(e, "no_write", kadm.OpWrite), denyOnTopic(e, "no_write_either", kadm.OpWrite), denyOnTopic(e, "nothing", kadm.OpAll)}
		e.Exec(harness.OnTables(harness.MissedChanges, refused...) + `UPDATE steady SET n = 0 WHERE id = 2`)
		awaitSetAside(e, "access_denied", refused...)
		e.AwaitConverged("steady")
		sameStream := watchStream(e)
		awaitSteadyChange(e)
		e.ExpectOps("steady", "rrruu")

		for _, allow := range allows {
			allow()
		}
		e.AwaitConverged("steady", refused...)
		awaitNothingFlagged(e)
		sameStream()
		p.Stop()
	})
}

// A policy is a Java class inside the broker, so a simulated broker stands in.
func TestSetAsideForAPolicyOnTopics(t *testing.T) {
	t.Parallel()
	cluster := kfake.MustCluster(kfake.NumBrokers(1))
	t.Cleanup(cluster.Close)
	e := harness.NewOn(t, harness.Servers{Kafka: &testenv.Kafka{Brokers: cluster.ListenAddrs()}})
	var lifted atomic.Bool
	forbidden := []string{e.Topic("at_first"), e.Topic("later")}
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.PolicyViolation, Count: -1, When: func(r kmsg.Request) bool {
		return !lifted.Load() && slices.ContainsFunc(r.(*kmsg.CreateTopicsRequest).Topics, func(topic kmsg.CreateTopicsRequestTopic) bool {
			return slices.Contains(forbidden, topic.Topic)
		})
	}})
	e.Exec(harness.OnTables(harness.ThreeRows, "steady", "at_first"))
	expectHaltNamesIsolate(e, e.Start("--drain"), "topic_invalid")

	e.Config.Connector = harness.IsolateErrors
	p := e.Start()
	sameStream := watchStream(e)
	e.AwaitConverged("steady")
	e.Exec(harness.OnTable("later", harness.ThreeRows))
	awaitSetAside(e, "topic_invalid", "at_first", "later")
	e.Exec(harness.OnTables(harness.MissedChanges, "at_first", "later"))
	awaitSteadyChange(e)

	lifted.Store(true)
	e.AwaitConverged("steady", "at_first", "later")
	awaitNothingFlagged(e)
	sameStream()
	p.Stop()
}
