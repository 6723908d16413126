package operate

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestHazardProxyInventsProcessIDs(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OnTable("items", harness.ThreeRows))
	e.ProxyPostgres().InventPIDs()
	e.Run(0, "check")
	blocker := e.OpenTransaction(`INSERT INTO items VALUES (4)`)
	p := e.Start()
	p.AwaitLog(fmt.Sprintf(`waiting_for="pid %d"`, blocker.PgConn().PID()))
	e.ExecOn(blocker, `COMMIT`)
	p.AwaitLog("backfill complete")
	e.Exec(`INSERT INTO items VALUES (5)`)
	e.AwaitRecords("items", 5)
	p.Stop()
	e.ExpectOps("items", "rrrrc")
}

func TestHazardLibpqParameters(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	direct := e.Config.URL
	host, _, _ := strings.Cut(e.Postgres.Addr, ":")
	e.Config.URL = strings.Replace(direct, "@"+host, "@localhost", 1) + "&hostaddr=" + host +
		"&keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=3&tcp_user_timeout=60000&gssencmode=disable" +
		"&sslcompression=0&ssl_min_protocol_version=TLSv1.2&fallback_application_name=shop&load_balance_hosts=disable"
	delivers(t, e)

	e.Config.URL = direct + "&sslcrl=" + harness.SecretMark + "&gssencmode=require"
	harness.Says(t, e.Run(2, "validate").Log(), "sslcrl", "gssencmode")

	for parameter, want := range map[string]string{
		"currentSchema=public": "currentSchema", "work_mem=lots": "work_mem", "shared_buffers=1GB": "shared_buffers", "options=oops": "oops",
	} {
		e.Config.URL = direct + "&" + parameter
		harness.IsRefused(t, e, "source_unsuitable", want)
	}
}

func TestHazardRoleMayNotReplicate(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	e.Admin(`ALTER ROLE ` + e.DB.Name + ` NOREPLICATION`)
	e.DrainHalts("access_denied", "run ALTER ROLE ", " REPLICATION;")
}

// The unit restarts pgsource after a signal, but not after exit status 2.
func TestSystemdUnitTurnsACrashIntoASignal(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	unit := e.RepoFile("examples/pgsource.service")
	harness.Says(t, unit, "\nRestart=on-abnormal\n", "\nLimitCORE=0\n")
	for line := range strings.SplitSeq(unit, "\n") {
		if variable, ok := strings.CutPrefix(line, "Environment="); ok {
			e.Environ = append(e.Environ, variable)
		}
	}
	p := e.Start()
	p.AwaitLog("streaming")
	p.Signal(syscall.SIGQUIT) // which the Go runtime handles as a crash
	if status := p.Wait(); status != -1 {
		t.Errorf("it exited with %d, and not by a signal", status)
	}
}
