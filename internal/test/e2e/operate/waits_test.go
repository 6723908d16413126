package operate

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func hasLasted(seconds float64) bool { return seconds >= 5 }

// Only the connector loses the server, so status must hear of it through the other.
func TestStatusShowsAWaitWhicheverServerIsAway(t *testing.T) {
	t.Parallel()
	for server, proxy := range map[string]func(*harness.Env) *harness.Proxy{"PostgreSQL": (*harness.Env).ProxyPostgres, "Kafka": (*harness.Env).ProxyKafka} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			e := listening(harness.New(t))
			e.Exec(harness.OneItem)
			e.Config.Kafka = `offsets_signing_key = "0123456789abcdef"`
			direct := e.Config
			network := proxy(e.Env)
			p := e.Start()
			e.AwaitConverged("items")
			e.Config = direct

			lose := func(id int) {
				t.Helper()
				network.Down()
				e.Exec(`INSERT INTO items VALUES ($1)`, id)
				e.Await("a wait in status", func() bool { return len(e.ShownWaits()) > 0 })
			}
			lose(2)
			harness.Says(t, e.Run(0, "status").Stdout(), "waiting", fmt.Sprint("pgsource-", p.PID(), "@"))
			p.AwaitLog("delivery is waiting")
			e.AwaitText("/metrics", http.StatusOK, "pgsource_waiting_seconds{")
			if server == "PostgreSQL" {
				w := e.AwaitShownWait("retry")
				if w.FirstError == "" || strings.Contains(w.FirstError, "refused") || !strings.Contains(w.LastError, "refused") || !hasLasted(w.Seconds) {
					t.Errorf("want the lost connection first, and the refused one last: %+v", w)
				}
			}
			network.Up()
			e.AwaitConverged("items")
			p.AwaitLog("the wait has ended")
			e.AwaitNoWaits()

			lose(3)
			p.Kill()
			e.AwaitSQL(`SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = $1 AND query LIKE 'SELECT -- %'`, "pgsource_"+e.Name)
			if waits := e.ShownWaits(); len(waits) > 0 {
				t.Errorf("status shows the waits of a dead process: %+v", waits)
			}
		})
	}
}

func TestAStrayRunStoresNoHalt(t *testing.T) {
	t.Parallel()
	f, elsewhere := harness.NewFleet(harness.New(t), 2, 1), harness.New(t)
	wrongRole, err := url.Parse(f.DB.URL)
	f.Must(err)
	wrongRole.User = url.UserPassword("nobody", "wrong")
	stray := func(url string, texts ...string) {
		t.Helper()
		file, environ := f.Config.File, f.Environ
		f.Configure(false)
		f.Environ = slices.Concat(environ, []string{"URL=" + url})
		f.Start().Halts(texts...)
		f.Config.File, f.Environ = file, environ
	}

	f.Configure(true)
	first, second := f.Workers[0], f.Workers[1]
	f.StartWorker(first)
	f.Ping(0)
	stray(wrongRole.String(), "access_denied", "not stored")
	stray(elsewhere.DB.URL, "halted", "not stored")
	first.Stop()
	f.StartWorker(second)
	f.Ping(0)
	second.Stop()

	// Nor does it beside a process that is no worker.
	f.Configure(false)
	alone := f.Start()
	f.Ping(0)
	stray(wrongRole.String(), "access_denied", "not stored")
	alone.Stop()
	f.Await("a connector that has only stopped", func() bool { return f.Status(0).Connectors[0].State == "stopped" })
}
