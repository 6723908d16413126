package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/testenv"
)

// Fleet is workers that share connectors. Connector i carries the schema's tables
// whose names end in i.
type Fleet struct {
	*Env
	Connectors int
	Workers    []*Worker
	// Settings is HCL for every connector.
	Settings string
	pings    int
}

// Worker is one place for a process, with a network of its own.
type Worker struct {
	*Process
	HTTP                Endpoint
	environ             []string
	ToPostgres, ToKafka *Proxy
}

// NewFleet prepares workers, and starts none.
func NewFleet(e *Env, workers, connectors int) *Fleet {
	f := &Fleet{Env: e, Connectors: connectors}
	direct := e.Config
	for range workers {
		addr, err := testenv.FreeAddr()
		e.Must(err)
		w := &Worker{HTTP: Endpoint{e, addr}, ToPostgres: e.ProxyPostgres(), ToKafka: e.ProxyKafka()}
		w.environ = f.environ(addr)
		f.Workers, e.Config = append(f.Workers, w), direct
	}
	e.Environ = f.environ("127.0.0.1:0")
	for i := range connectors {
		e.Exec(fmt.Sprintf("CREATE TABLE ping%d (id int PRIMARY KEY)", i))
	}
	return f
}

func (f *Fleet) environ(listen string) []string {
	return []string{"LISTEN=" + listen, "URL=" + f.Config.URL, "BROKERS=" + strings.Join(f.Config.Brokers, ",")}
}

// Connector returns the name of connector i.
func (f *Fleet) Connector(i int) string { return fmt.Sprint(f.Name, "_", i) }

// Configure writes the file for the processes that start from now on.
func (f *Fleet) Configure(clustered bool) {
	file := fmt.Sprintf("kafka {\nbrokers = [env(\"BROKERS\")]\noffsets_topic = %q\n}\n", f.OffsetsTopic())
	if clustered {
		file += fmt.Sprintf("cluster { group = %q }\nhttp { listen = env(\"LISTEN\") }\n", f.Name)
	}
	for i := range f.Connectors {
		file += fmt.Sprintf(`connector %q {
			postgres { url = env("URL") }
			tables = ["public.*%d"]
			topics { prefix = %q }
			%s
		}`+"\n", f.Connector(i), i, f.Name, f.Settings)
	}
	f.Config.File = file
}

// StartWorker starts a process in the worker's place.
func (f *Fleet) StartWorker(w *Worker) {
	direct := f.Environ
	f.Environ = w.environ
	w.Process = f.Start()
	f.Environ = direct
}

// AwaitReady waits until /readyz answers that the worker is ready.
func (w *Worker) AwaitReady() {
	w.HTTP.T.Helper()
	w.HTTP.AwaitText("/readyz", http.StatusOK, "")
}

var tenureLine = regexp.MustCompile(`(assigned|released): .*connector=\w+_(\d+)`)

// Owned returns the connectors that the worker runs, by its log.
func (w *Worker) Owned() (connectors []int) {
	for _, line := range tenureLine.FindAllStringSubmatch(w.Log(), -1) {
		i, _ := strconv.Atoi(line[2])
		if connectors = slices.DeleteFunc(connectors, func(c int) bool { return c == i }); line[1] == "assigned" {
			connectors = append(connectors, i)
		}
	}
	return connectors
}

// AwaitBalance waits until the workers are ready, and own each connector once and evenly.
func (f *Fleet) AwaitBalance(workers ...*Worker) {
	f.T.Helper()
	f.Eventually(func() error {
		var all []int
		for _, w := range workers {
			owned := w.Owned()
			if all = append(all, owned...); len(owned) < f.Connectors/len(workers) {
				return fmt.Errorf("worker %d owns only %v", w.PID(), owned)
			}
		}
		if slices.Sort(all); len(all) != f.Connectors || len(slices.Compact(all)) != f.Connectors {
			return fmt.Errorf("the workers own %v", all)
		}
		return nil
	})
	for _, w := range workers {
		w.AwaitReady()
	}
}

// Walsender changes whenever a connector is interrupted.
func (f *Fleet) Walsender(i int) int {
	f.T.Helper()
	return Query[int](f.Env, "SELECT coalesce(active_pid, 0) FROM pg_replication_slots WHERE slot_name = $1", "pgsource_"+f.Connector(i))
}

// Ping commits a row for each of the connectors, and returns the moment at which a
// read_committed consumer had them all.
func (f *Fleet) Ping(connectors ...int) time.Time {
	f.T.Helper()
	f.pings++
	var sql string
	var topics []string
	for _, i := range connectors {
		sql += fmt.Sprintf("INSERT INTO ping%d VALUES (%d);", i, f.pings)
		topics = append(topics, f.Topic(fmt.Sprint("ping", i)))
	}
	f.Exec(sql)
	consumer := f.Client(kgo.ConsumeTopics(topics...), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.FetchMaxWait(50*time.Millisecond), kgo.MetadataMinAge(100*time.Millisecond))
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(f.T.Context(), Patience)
	defer cancel()
	for len(topics) > 0 {
		consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			if string(r.Key) == fmt.Sprintf(`{"id":%d}`, f.pings) {
				topics = slices.DeleteFunc(topics, func(topic string) bool { return topic == r.Topic })
			}
		})
		if ctx.Err() != nil {
			f.T.Fatalf("nobody delivers %v", topics)
		}
	}
	return time.Now()
}

// FleetStatus is what status --json says of a cluster.
type FleetStatus struct {
	Connectors []struct{ Connector, State, Worker string }
	Cluster    struct {
		Workers []struct {
			Name       string
			Connectors []string
		}
	}
}

// Status runs status --json and expects the exit status.
func (f *Fleet) Status(exit int) (s FleetStatus) {
	f.T.Helper()
	f.Must(json.Unmarshal([]byte(f.Run(exit, "status", "--json").Stdout()), &s))
	return s
}

// Walsenders maps each connector of the workers to its walsender.
func (f *Fleet) Walsenders(workers []*Worker) map[int]int {
	pids := map[int]int{}
	for _, w := range workers {
		for _, i := range w.Owned() {
			pids[i] = f.Walsender(i)
		}
	}
	return pids
}

// ExpectUndisturbed expects the connectors to have the walsenders that they had before an event.
func (f *Fleet) ExpectUndisturbed(event string, before map[int]int, workers []*Worker) {
	f.T.Helper()
	after := f.Walsenders(workers)
	for i, pid := range before {
		if after[i] != pid {
			f.T.Errorf("%s: connector %d was interrupted, though it had no cause to move", event, i)
		}
	}
}
