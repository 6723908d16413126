package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/run/wait"
	"github.com/pgsource/pgsource/internal/test/debezium"
	"github.com/pgsource/pgsource/testenv"
)

const (
	partitions = 3
	pollEvery  = 20 * time.Millisecond
	// patience bounds every wait.
	patience = 10 * time.Minute
)

// stockJVM is what Kafka's start scripts give a broker and a worker, but for the heap.
var stockJVM = []string{"-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35", "-XX:MaxInlineLevel=15"}

// route is the addresses of the two servers.
type route struct{ postgres, kafka string }

// bench is the servers that all cases share.
type bench struct {
	options
	postgres *testenv.Postgres
	conn     *pgx.Conn
	admin    *kadm.Client
	database string
	// far has both servers 5 ms away, and remote has PostgreSQL 25 ms away.
	direct, far, remote route
	dir                 string
	filled              map[string]bool
	// worker is nil until Debezium is first needed.
	worker       *debezium.Worker
	streamWarmed bool
}

func openBench(ctx context.Context, o options) (*bench, error) {
	log.Print("starting PostgreSQL and Kafka")
	b := &bench{options: o, database: "postgres", filled: map[string]bool{}}
	cluster, err := testenv.StartKafka(testenv.KafkaOptions{
		JVMFlags:   append([]string{"-Xms1g", "-Xmx1g"}, stockJVM...),
		Properties: []string{"log.segment.delete.delay.ms=0"},
	})
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Brokers...), kgo.MetadataMinAge(pollEvery))
	if err != nil {
		return nil, err
	}
	b.admin = kadm.NewClient(client)
	if b.postgres, err = testenv.StartPostgres("shared_buffers = 1GB", "max_wal_size = 16GB", "checkpoint_timeout = 1h", "autovacuum = off"); err != nil {
		return nil, err
	}
	b.direct = route{b.postgres.Addr, cluster.Brokers[0]}
	if b.far, b.remote, err = distant(ctx, b.direct); err != nil {
		return nil, err
	}
	if b.dir, err = testenv.TempDir(); err != nil {
		return nil, err
	}
	if b.conn, err = pgx.Connect(ctx, b.url(b.direct)); err != nil {
		return nil, err
	}
	log.Print("warming the broker")
	warm := b.warmTable()
	if err = b.fill(ctx, warm); err == nil {
		_, err = b.backfill(ctx, warm, b.direct)
	}
	return b, err
}

func (b *bench) warmTable() table { return table{"warm", narrow, b.rows / 4} }

func (b *bench) close() {
	if b.worker != nil {
		b.worker.Kill()
	}
	b.admin.Close()
}

func (b *bench) url(via route) string {
	return strings.Replace(b.postgres.URL(b.database), b.postgres.Addr, via.postgres, 1)
}

// exec runs each statement by itself.
func (b *bench) exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := b.conn.Exec(ctx, sql); err != nil {
			return fmt.Errorf("%.60s: %w", sql, err)
		}
	}
	return nil
}

// await polls until done says so, or fails.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if !wait.Sleep(ctx, pollEvery) {
			return fmt.Errorf("wait for %s: %w", what, ctx.Err())
		}
	}
}

func (b *bench) awaitSQL(ctx context.Context, sql string, args ...any) error {
	return await(ctx, sql, func() (ok bool, err error) {
		err = b.conn.QueryRow(ctx, sql, args...).Scan(&ok)
		return ok, err
	})
}

// inRun gives work a new name for its connector, slot and publication, and a topic
// for each table. It removes them afterwards.
func (b *bench) inRun(ctx context.Context, tables []table, work func(name string) (sample, error)) (sample, error) {
	name := testenv.UniqueName()
	var topics []string
	for _, t := range tables {
		topics = append(topics, t.topic(name))
	}
	// Without compaction, which would run beside the measurement.
	created, err := b.admin.CreateTopics(ctx, partitions, 1, map[string]*string{"retention.ms": new("-1")}, topics...)
	if err = errors.Join(err, created.Error()); err != nil {
		return sample{}, fmt.Errorf("create topics: %w", err)
	}
	s, err := work(name)
	if err != nil {
		return s, err
	}
	return s, b.remove(ctx, name, topics)
}

// remove drops what a run has made.
func (b *bench) remove(ctx context.Context, name string, topics []string) error {
	_, err := b.admin.DeleteTopics(ctx, topics...)
	return errors.Join(err,
		b.awaitSQL(ctx, "SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active)", name),
		b.exec(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '"+name+"'", "DROP PUBLICATION IF EXISTS "+name))
}

// describe names the hardware and the versions.
func (b *bench) describe(ctx context.Context) (string, error) {
	var version string
	err := b.conn.QueryRow(ctx, "SELECT split_part(current_setting('server_version'), ' ', 1)").Scan(&version)
	cpu, cpuErr := procField("/proc/cpuinfo", "model name")
	memory, memoryErr := procBytes("/proc/meminfo", "MemTotal")
	java, javaErr := exec.CommandContext(ctx, "java", "--version").Output()
	if err := errors.Join(err, cpuErr, memoryErr, javaErr); err != nil {
		return "", fmt.Errorf("describe the machine: %w", err)
	}
	return fmt.Sprintf("%d cores (%s) and %.0f GB; PostgreSQL %s, Kafka %s, Debezium %s, %s, %s",
		runtime.NumCPU(), cpu, memory/1e9, version, testenv.KafkaVersion, debezium.Version,
		strings.Join(strings.Fields(string(java))[:2], " "), runtime.Version()), nil
}

// procField returns "" if the file has no such line.
func procField(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", err
}

func procBytes(path, name string) (kB float64, err error) {
	field, err := procField(path, name)
	if err == nil {
		_, err = fmt.Sscan(field, &kB)
	}
	return kB * 1024, err
}

func memoryOf(pid int, field string) (float64, error) {
	return procBytes(fmt.Sprintf("/proc/%d/status", pid), field)
}

// cpuOf returns the seconds that all threads of a process have run.
func cpuOf(pid int) (float64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	var user, system float64
	_, rest, _ := strings.Cut(string(text), ") ")
	_, err = fmt.Sscan(strings.Join(strings.Fields(rest)[11:13], " "), &user, &system)
	return (user + system) / 100, err
}
