//go:build fetched

package operate

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/process"
	"github.com/pgsource/pgsource/testenv"
)

type dashboard struct {
	Templating struct {
		List []struct {
			Name, Query string
			AllValue    string
		}
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

// prometheus is a server that has scraped one target since a time.
type prometheus struct {
	addr  string
	since time.Time
}

func startPrometheus(e *harness.Env, target string) prometheus {
	addr, err := testenv.FreeAddr()
	e.Must(err)
	settings := e.WriteFile("prometheus.yml", fmt.Sprintf(
		"{global: {scrape_interval: 500ms}, scrape_configs: [{job_name: pgsource, static_configs: [{targets: [%q]}]}]}", target))
	server, err := process.Start(exec.Command("prometheus", "--config.file", settings, "--storage.tsdb.path", e.T.TempDir(), "--web.listen-address", addr), syscall.SIGKILL)
	e.Must(err)
	e.T.Cleanup(server.Kill)
	return prometheus{addr, time.Now()}
}

// shows fails unless a query has given a number above zero, in a series with the labels of the legend.
func (p prometheus) shows(query, legend string) error {
	response, err := http.PostForm("http://"+p.addr+"/api/v1/query_range", url.Values{
		"query": {query}, "start": {p.since.Format(time.RFC3339)}, "end": {time.Now().Format(time.RFC3339)}, "step": {"500ms"},
	})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Values [][2]json.RawMessage
			}
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return err
	}
	for _, series := range answer.Data.Result {
		text := legend
		for name, value := range series.Metric {
			text = strings.ReplaceAll(text, "{{"+name+"}}", value)
		}
		for _, sample := range series.Values {
			if value, _ := strconv.ParseFloat(strings.Trim(string(sample[1]), `"`), 64); value > 0 && !strings.Contains(text, "{{") {
				return nil
			}
		}
	}
	return fmt.Errorf("%s shows nothing for the legend %q: %s %.500s", query, legend, answer.Error, fmt.Sprint(answer.Data.Result))
}

// TestDeployDashboard gives a connector every kind of work and trouble, so that no panel may stay empty or at zero.
func TestDeployDashboard(t *testing.T) {
	t.Parallel()
	e := listening(harness.NewPrivate(t, "max_slot_wal_keep_size = 1GB"))
	var board dashboard
	e.Must(json.Unmarshal([]byte(e.RepoFile("examples/dashboard.json")), &board))
	e.Exec(harness.OneItem + `; CREATE TABLE altered AS TABLE items; ALTER TABLE altered ADD PRIMARY KEY (id); CREATE TABLE unsafe (id int)`)
	e.Config.Connector = harness.SmallTopics + harness.IsolateErrors + "on_schema_change = \"report\"\nbackfill {\nchunk_rows = 10\nmax_rows_per_second = 50\n}"
	kafka := e.ProxyKafka()
	server := startPrometheus(e.Env, e.Addr)
	e.Start()
	e.Eventually(func() error { return server.shows("pgsource_commits_total", "") })
	e.AwaitBackfill("items", "done")
	e.AwaitBackfill("altered", "done")

	e.Load(1, 20*time.Millisecond, func(r *rand.Rand) string { return fmt.Sprintf("UPDATE items SET note = '%d' WHERE id = 1", r.Int()) })
	e.Exec(`ALTER TABLE altered ADD n int DEFAULT 7; INSERT INTO items VALUES (2, repeat('x', 2000000))`)
	e.Exec(`CREATE TABLE large (id int PRIMARY KEY); INSERT INTO large SELECT generate_series(1, 20000); ANALYZE large`)
	e.Eventually(func() error { return server.shows("pgsource_table_backfill_ratio", "") })
	blocker := e.Connect()
	_, err := blocker.Exec(t.Context(), "BEGIN; LOCK large")
	e.Must(err)
	e.Eventually(func() error { return server.shows("pgsource_waiting_seconds", "{{table}}") })
	kafka.Down()
	e.Admin("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1", e.Slot())

	connectors := board.Templating.List[1]
	metric, label, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(connectors.Query, "label_values("), ")"), ", ")
	e.Must(server.shows(metric, "{{"+label+"}}"))
	queries := 0
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			queries++
			for _, chosen := range []string{connectors.AllValue, e.Name} {
				query := strings.NewReplacer("$"+connectors.Name, chosen, "$__rate_interval", "4s").Replace(target.Expr)
				e.Eventually(func() error { return server.shows(query, target.LegendFormat) })
			}
			if other := strings.NewReplacer("$"+connectors.Name, "other", "$__rate_interval", "4s").Replace(target.Expr); server.shows(other, "") == nil {
				t.Errorf("%s shows a connector that was not chosen", panel.Title)
			}
		}
	}
	if queries == 0 {
		t.Error("the dashboard has no query")
	}
}
