package delivery

import (
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestKeylessFinishesUnderInserts(t *testing.T) {
	t.Parallel()
	e, load := harness.BusyKeylessTable(t, 5000, `INSERT INTO events VALUES (%d)`)
	e.Drain()
	load.Stop()
	e.Drain()
	e.Converged("events")
	if attempts := strings.Count(e.Ops("events"), "t"); attempts != 1 {
		t.Errorf("%d attempts, want 1", attempts)
	}
}

func TestKeylessHaltsUnderUpdates(t *testing.T) {
	t.Parallel()
	e, load := harness.BusyKeylessTable(t, 40_000, harness.TouchEvents)
	e.DrainHalts("snapshot_table_contended", "public.events", "pause_stream")
	if attempts := strings.Count(e.Ops("events"), "t"); attempts > 3 {
		t.Errorf("%d attempts, want at most 3", attempts)
	}

	load.Stop()
	e.Config.Connector = ""
	e.Drain()
	e.Converged("events")
}

func TestKeylessFinishesUnderUpdatesWithPauseStream(t *testing.T) {
	t.Parallel()
	e, load := harness.BusyKeylessTable(t, 10_000, harness.TouchEvents)
	e.Config.Connector += `table "public.events" { on_contention = "pause_stream" }`
	e.Drain()
	load.Stop()
	e.Drain()
	e.Converged("events")
}
