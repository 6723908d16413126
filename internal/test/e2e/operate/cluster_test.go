package operate

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestClusterKeepsAHaltUntilResume(t *testing.T) {
	t.Parallel()
	f := harness.NewFleet(harness.New(t), 2, 2)
	f.Exec("CREATE TABLE items0 (id int PRIMARY KEY, note text)")
	f.Settings = `records { truncate = "halt" }`
	f.Configure(true)
	first, second := f.Workers[0], f.Workers[1]
	f.StartWorker(first)
	f.AwaitBalance(first)
	f.Ping(0, 1)
	f.Exec("TRUNCATE items0")
	first.AwaitLog("halted: table_truncated")

	// A resume that mends nothing gets one try.
	f.Run(0, "resume", "--connector", f.Connector(0))
	f.Await("a second halt", func() bool { return strings.Count(first.Log(), "halted: table_truncated") == 2 })

	// The next owner has a file that would work, and still leaves it to the operator.
	f.Settings = ""
	f.Configure(true)
	f.StartWorker(second)
	second.AwaitReady()
	first.Stop()
	second.AwaitLog("still halted: table_truncated")
	f.AwaitBalance(second)
	f.Ping(1)
	if s := f.Status(1).Connectors[0]; s.State != "halted" || !strings.Contains(s.Worker, fmt.Sprint("-", second.PID(), "@")) {
		t.Errorf("status shows %+v", s)
	}
	if n := strings.Count(first.Log()+second.Log(), "] halted: "); n != 2 || f.Ops("items0") != "" {
		t.Errorf("the connector ran unasked: %d halts, and %q in the topic", n, f.Ops("items0"))
	}

	harness.Says(t, f.Run(1, "teardown", "--connector", f.Connector(0), "--yes").Log(), "owns the connector")
	f.Run(0, "resume", "--connector", f.Connector(0))
	f.Ping(0)
	f.Status(0)

	// A halt also ends with recover.
	second.Stop()
	f.AwaitSQL("SELECT NOT bool_or(active) FROM pg_replication_slots WHERE database = current_database()")
	f.Admin("SELECT pg_drop_replication_slot($1)", "pgsource_"+f.Connector(1))
	f.StartWorker(first)
	first.AwaitLog("halted: slot_lost")
	f.Run(0, "recover", "--connector", f.Connector(1), "--yes")
	f.Ping(0, 1)
}

// Outside a cluster too, a halted connector waits while another keeps the process alive.
func TestTeardownDoesNotEndAHalt(t *testing.T) {
	t.Parallel()
	f := harness.NewFleet(harness.New(t), 0, 2)
	f.Settings = `records { truncate = "halt" }`
	f.Configure(false)
	p := f.Start()
	f.Ping(0, 1)
	f.Exec("TRUNCATE ping0")
	p.AwaitLog("halted: table_truncated")
	f.AwaitSQL("SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1", "pgsource_"+f.Connector(0))
	f.Run(0, "teardown", "--connector", f.Connector(0), "--yes")
	// These requests follow the teardown through the offsets topic.
	f.Run(0, "pause", "--connector", f.Connector(1))
	f.Run(0, "resume", "--connector", f.Connector(1))
	f.Ping(1)
	harness.Says(t, f.Run(0, "teardown", "--connector", f.Connector(0)).Stdout(), "nothing to remove")
}

func TestClusterWithDifferingFiles(t *testing.T) {
	t.Parallel()
	f := harness.NewFleet(harness.New(t), 2, 2)
	older, newer := f.Workers[0], f.Workers[1]
	f.Connectors = 1
	f.Configure(true)
	f.StartWorker(older)
	f.AwaitBalance(older)
	walsender := f.Walsender(0)

	// A connector runs only where the file has it.
	f.Connectors = 2
	f.Configure(true)
	f.StartWorker(newer)
	f.AwaitBalance(older, newer)
	f.Ping(0, 1)
	if !slices.Equal(newer.Owned(), []int{1}) || f.Walsender(0) != walsender {
		t.Errorf("the newer worker owns %v, or the old connector was interrupted", newer.Owned())
	}
	harness.Says(t, f.Run(0, "status").Stdout(), "2 workers", fmt.Sprint("-", older.PID(), "@"))
	older.HTTP.AwaitText("/connectors/"+f.Connector(0)+"/status", http.StatusOK, "RUNNING")
	newer.HTTP.AwaitText("/connectors/"+f.Connector(0)+"/status", http.StatusOK, fmt.Sprint("-", older.PID(), "@"))
	newer.Stop()
	f.Await("a connector without a worker", func() bool {
		s := f.Status(0)
		return len(s.Cluster.Workers) == 1 && s.Connectors[0].Worker != "" && s.Connectors[1].Worker == "" && s.Connectors[1].State == "stopped"
	})

	// Other offsets would start the connectors from the wrong positions.
	f.Run(0, "check")
	sound := f.Config.File
	f.Config.File = strings.Replace(sound, f.OffsetsTopic(), f.Name+"-other", 1)
	harness.Says(t, f.Run(1, "check").Stdout(), "another kafka.offsets_topic")
	f.Start().Halts("kafka_unsuitable", "another kafka.offsets_topic")
	f.Config.File = strings.Replace(sound, "cluster { group", "cluster {\nsession_timeout_seconds = 2\ngroup", 1)
	f.Config.File = strings.Replace(f.Config.File, " }\nhttp", "\n}\nhttp", 1)
	f.Start().Halts("kafka_unsuitable", "group.min.session.timeout.ms")
	harness.Says(t, f.Run(2, "run", "--drain").Log(), "cluster block")
	if f.Walsender(0) != walsender {
		t.Error("a refused worker interrupted a connector")
	}

	// A worker without Kafka is not ready, and comes back by itself.
	older.ToKafka.Down()
	older.HTTP.AwaitText("/readyz", http.StatusServiceUnavailable, "not in its group")
	older.ToKafka.Up()
	older.AwaitReady()
	f.Ping(0)
}

// A walsender whose client has stopped reading blocks on its own last words, and
// ends only at a second signal.
func TestClusterEndsAWalsenderWithAFullSocket(t *testing.T) {
	t.Parallel()
	f := harness.NewFleet(harness.NewPrivate(t), 2, 1)
	f.Exec("CREATE TABLE wide0 (id int PRIMARY KEY, note text)")
	f.Settings = `table "public.wide0" { exclude_columns = ["note"] }`
	f.Configure(true)
	frozen, successor := f.Workers[0], f.Workers[1]
	f.StartWorker(frozen)
	f.AwaitBalance(frozen)
	f.AwaitConfirmed()
	frozen.Freeze()
	f.Exec("INSERT INTO wide0 SELECT n, repeat('x', 12000000) FROM generate_series(1, 4) n")
	f.AwaitSQL("SELECT bool_or(wait_event = 'WalSenderWriteData') FROM pg_stat_activity")
	f.StartWorker(successor)
	f.Ping(0)
	harness.Says(t, successor.Log(), "taking the slot")
}

func TestClusterExample(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.File = e.RepoFile("examples/workers.hcl")
	e.Environ = []string{"KAFKA_BROKERS=" + e.Kafka.Brokers[0], "DATABASE_URL=" + e.DB.URL}
	e.Exec("CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE page_views (id int PRIMARY KEY)")
	report := e.Run(0, "check").Stdout()
	harness.Says(t, report, "shop: ready", "views: ready", "shop.public.orders")
	if n := strings.Count(report, "shop.public.page_views"); n != 1 {
		t.Errorf("%d connectors carry page_views:\n%s", n, report)
	}
}

// The worker stands at the slot, and believes itself the owner, while the group has
// long given the connector to another: as after a freeze, but for certain.
func TestClusterWorkerAsksKafkaBeforeItTakesASlot(t *testing.T) {
	t.Parallel()
	f := harness.NewFleet(harness.New(t), 2, 1)
	f.Configure(true)
	deposed, successor := f.Workers[0], f.Workers[1]
	f.StartWorker(deposed)
	f.AwaitBalance(deposed)
	f.StartWorker(successor)
	successor.AwaitReady()
	group, err := kadm.NewClient(f.Client()).DescribeGroups(t.Context(), f.Name)
	f.Must(err)
	expel := kmsg.NewPtrLeaveGroupRequest()
	expel.Group = f.Name
	for _, m := range group[f.Name].Members {
		if strings.Contains(m.ClientID, fmt.Sprint("-", deposed.PID(), "@")) {
			expel.Members = append(expel.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID})
		}
	}

	deposed.ToPostgres.Down()
	deposed.AwaitLog("retrying")
	deposed.ToPostgres.Stall()
	deposed.ToPostgres.Up()
	time.Sleep(2 * time.Second) // places the fault: its next try is now done with Kafka
	deposed.ToKafka.Stall()
	_, err = expel.RequestWith(t.Context(), f.Client())
	f.Must(err)
	f.Ping(0)
	walsender, heard := f.Walsender(0), len(deposed.Log())

	deposed.ToPostgres.Resume()
	deposed.AwaitLog("released")
	if log := deposed.Log()[heard:]; strings.Contains(log, "taking the slot") || f.Walsender(0) != walsender {
		t.Errorf("the successor was interrupted:\n%s", log)
	}
}
