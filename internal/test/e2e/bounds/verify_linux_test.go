package bounds

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// measured runs a command to its end, and expects its exit status and bounded memory.
func measured(e *harness.Env, status int, args ...string) {
	e.T.Helper()
	began, p, kB := time.Now(), e.Spawn(args...), 0
	for ; !p.Exited(); time.Sleep(20 * time.Millisecond) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, _ = fmt.Sscan(peak, &kB) // it fails once the process has ended
	}
	p.Exits(status)
	mb := kB * 1024 / 1e6
	e.T.Logf("%s: %s, peak resident memory %d MB", strings.Join(args, " "), time.Since(began).Round(100*time.Millisecond), mb)
	if mb == 0 || mb > maxResidentMB {
		e.T.Errorf("that is unknown, or above %d MB", maxResidentMB)
	}
}

func TestBoundMemoryOfVerifyAndRepair(t *testing.T) {
	harness.OnlyIn(t, "bounds")
	t.Parallel()
	rows := 20_000_000
	e := harness.NewPrivate(t)
	e.Config.Connector = "topics { partitions = 3 }"
	e.Exec(`CREATE TABLE items (id bigint PRIMARY KEY, name text, price numeric, at timestamptz)`)
	for first := 1; first <= rows; first += 200_000 {
		e.Exec(`INSERT INTO items SELECT n, md5(n::text), n / 100.0, now() FROM generate_series($1::int, $1::int + 199999) n`, first)
	}
	measured(e, 0, "run", "--drain")
	measured(e, 0, "verify")

	// A tenth of the rows become ghosts.
	harness.DropSlot(e)
	e.Exec(`DELETE FROM items WHERE id % 10 = 0`)
	e.Run(0, "recover", "--yes", "--no-backfill")
	p := e.Start()
	measured(e, 1, "verify")
	measured(e, 0, "verify", "--repair")
	expectBoundedMemory(e, p)
}
