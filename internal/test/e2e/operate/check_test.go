package operate

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/process"
	"github.com/pgsource/pgsource/testenv"
)

func TestCheckListsTablesAndChangesNothing(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE a (x int, y int, PRIMARY KEY (y, x)); CREATE TABLE b (x int); ALTER TABLE b REPLICA IDENTITY FULL;
		CREATE TABLE c (x int PRIMARY KEY)`)
	e.Config.Connector = "table \"public.c\" { backfill = false }\ntable \"public.typo\" {}"
	result := e.RunCheck(0)
	want := fmt.Sprintf("[{public.a %s chunked [y x]} {public.b %s whole []} {public.c %s on request [x]}]", e.Topic("a"), e.Topic("b"), e.Topic("c"))
	if got := fmt.Sprint(result.Tables); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	harness.Says(t, fmt.Sprint(result.Warnings), "max_slot_wal_keep_size", "public.typo")

	e.AwaitSQL(`NOT EXISTS (TABLE pg_publication) AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())`)
	topics, err := kadm.NewClient(e.Client()).ListTopics(t.Context())
	e.Must(err)
	if names := fmt.Sprint(topics.Names()); strings.Contains(names, e.Name) {
		t.Errorf("check created a topic: %s", names)
	}

	p := e.Start()
	e.AwaitBackfill("b", "done")
	harness.Says(t, e.Run(0, "check").Stdout(), "ready")
	e.Exec(`INSERT INTO a VALUES (1, 2)`)
	e.AwaitConverged("a")
	if strings.Contains(p.Log(), "[WARN]") {
		t.Errorf("check disturbed the connector:\n%s", p.Log())
	}
}

// TestCheckPrintsSQLThatWorks has every problem at once, and runs the remedies as printed.
func TestCheckPrintsSQLThatWorks(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	role := e.Name + "_Weak"
	e.Exec(harness.OneItem + `; CREATE TABLE "No Key" (id int); CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY);
		CREATE SCHEMA other; CREATE TABLE other.hidden (id int PRIMARY KEY); INSERT INTO other.hidden VALUES (1);
		ALTER TABLE other.hidden ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`)
	e.Admin(fmt.Sprintf("CREATE ROLE %q LOGIN PASSWORD '%s'; GRANT CONNECT ON DATABASE %s TO %[1]q", role, harness.SecretMark, e.DB.Name))
	e.Admin(`DO $$ DECLARE f regprocedure; BEGIN FOR f IN SELECT oid FROM pg_proc WHERE proname = 'pg_logical_emit_message' LOOP
		EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', f); END LOOP; END $$`)
	e.Config.URL, e.Config.Tables = e.KeywordURL(role, "password="+harness.SecretMark), []string{"*.*"}

	result := e.RunCheck(1)
	harness.Says(t, fmt.Sprint(result.Errors), "REPLICATION", "GRANT CREATE", "GRANT EXECUTE", "REPLICA IDENTITY FULL", "SET LOGGED", "only the owner", "may not read")
	for round := 0; len(result.Errors) > 0; round++ {
		for _, f := range result.Errors {
			if round > 1 {
				t.Fatalf("round %d: %+v", round, f)
			}
			printedHalt{Env: e, Remedy: f.Remedy}.runSQL()
		}
		p := e.Spawn("check")
		result = e.RunCheck(p.Wait())
	}
	e.Drain()
	e.Converged("items", "other.hidden")
}

func TestCheckOfServerSettings(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t, "synchronous_commit = local", "max_slot_wal_keep_size = 1GB")
	e.Exec(harness.OneItem)
	if result := e.RunCheck(0); len(result.Warnings) > 0 {
		t.Errorf("got %+v", result.Warnings)
	}
	e.Must(e.Postgres.WriteFile("postgresql.auto.conf",
		[]byte("wal_level = replica\nmax_replication_slots = 0\nmax_wal_senders = 0\nsynchronous_standby_names = '*'\n")))
	e.Must(e.Postgres.Restart())
	harness.Says(t, e.Run(1, "check").Stdout(), "SET wal_level = logical", "SET max_replication_slots", "SET max_wal_senders", "synchronous_standby", "4 errors")
	e.Postgres.Stop()
	harness.Says(t, e.Run(1, "check").Stdout(), "connection refused", "postgres.url")
}

func TestCheckOfKafka(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem + `; CREATE TABLE events (id int); ALTER TABLE events REPLICA IDENTITY FULL`)
	e.CreateTopic(e.OffsetsTopic(), "delete")
	e.CreateTopic(e.Topic("items"), "delete")
	e.CreateTopic(e.Topic("events"), "compact")
	result := e.RunCheck(1)
	harness.Says(t, fmt.Sprint(result.Errors), e.OffsetsTopic(), e.Topic("events"))
	harness.Says(t, fmt.Sprint(result.Warnings), e.Topic("items"))
	e.ProxyKafka().Down()
	harness.Says(t, e.Run(1, "check").Stdout(), "reach Kafka", "kafka.brokers", "public.items")
}

// A single broker with Kafka's default settings is the commonest way to meet this.
func TestCheckOfABrokerWithoutTransactions(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	broker := testenv.NewKafka(t, testenv.KafkaOptions{Properties: []string{"transaction.state.log.replication.factor=3"}})
	e := harness.NewOn(t, harness.Servers{Kafka: broker})
	e.Exec(harness.OneItem)
	p := e.Start()
	harness.Says(t, e.Run(1, "check").Stdout(), "transaction.state.log.replication.factor")
	p.AwaitLog("transaction.state.log.replication.factor")
}

func TestTooFewBrokersAreWaitedFor(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	e := harness.NewOn(t, harness.Servers{Kafka: testenv.NewKafka(t, testenv.KafkaOptions{Properties: []string{"default.replication.factor=3"}})})
	e.Exec(harness.OneItem)
	p := e.Start()
	harness.Says(t, e.Run(1, "check").Stdout(), "default.replication.factor")
	p.AwaitLog("interrupted; retrying")
	harness.Says(t, p.Log(), "default.replication.factor")
}

func TestCheckWarnsOfATakeoverWithoutItsSlot(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	e.Config.Connector = `backfill { mode = "never" }`
	harness.Says(t, e.Run(0, "check").Stdout(), "there is no slot")
	e.Drain()
	if report := e.Run(0, "check").Stdout(); strings.Contains(report, "there is no slot") {
		t.Errorf("with its slot:\n%s", report)
	}
}

func TestCheckOfTheSchemaRegistry(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	registry := srfake.New()
	defer registry.Close()
	use := func(url string) {
		e.Config.Connector = fmt.Sprintf("records {\nformat = \"avro\"\nschema_registry { url = %q }\n}", url)
	}
	use(registry.URL())
	e.Run(0, "check")
	use(registry.URL() + "/wrong")
	harness.Says(t, e.Run(1, "check").Stdout(), "schema_rejected", "url")
	registry.Close()
	harness.Says(t, e.Run(1, "check").Stdout(), "connection refused", "schema_registry")
}

func TestCheckOfStoredState(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	e.Drain()
	e.AwaitSQL(`NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database() AND active)`)
	e.Admin("SELECT pg_drop_replication_slot($1)", e.Slot())
	e.Exec("DROP PUBLICATION " + e.Slot())
	harness.Says(t, e.Run(1, "check").Stdout(), "slot_lost", "publication_lost")
}

func TestAPoolerIsRefusedAndLeftClean(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	e.Config.URL = startPgBouncer(e)
	harness.IsRefused(t, e, "source_unsuitable", "pooler")

	application, err := pgx.Connect(t.Context(), e.Config.URL+"&default_query_exec_mode=simple_protocol")
	e.Must(err)
	defer application.Close(t.Context())
	if _, err := application.Exec(t.Context(), "SELECT FROM items"); err != nil {
		t.Errorf("our search_path was left in a pooled session: %v", err)
	}
}

// startPgBouncer returns the URL of a transaction pooler in front of the test's database.
func startPgBouncer(e *harness.Env) string {
	e.T.Helper()
	addr, err := testenv.FreeAddr()
	e.Must(err)
	_, port, _ := net.SplitHostPort(addr)
	settings := fmt.Sprintf("[databases]\ndb = %s\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n",
		e.KeywordURL(e.DB.Name, "password="+e.DB.Password), port)
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		program = "/usr/sbin/pgbouncer"
	}
	cmd := exec.Command(program, filepath.Base(e.WriteFile("pgbouncer.ini", settings)))
	if cmd.Dir = e.Dir; os.Getuid() == 0 {
		// It refuses root, and if it changed user itself it would outlive a test that crashes.
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		e.Must(errors.Join(os.Chmod(filepath.Dir(e.Dir), 0o711), os.Chmod(e.Dir, 0o711), os.Chown(filepath.Join(e.Dir, "pgbouncer.ini"), nobody, nobody)))
	}
	pooler, err := process.Start(cmd, syscall.SIGKILL)
	e.Must(err)
	e.T.Cleanup(pooler.Kill)
	e.Eventually(func() error {
		conn, err := net.Dial("tcp", addr)
		if err == nil {
			conn.Close()
		}
		return err
	})
	return "postgres://anyone@" + addr + "/db?sslmode=disable"
}
