package operate

import (
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// delivers expects check to pass, and a row to arrive on each path.
func delivers(t *testing.T, e *harness.Env) {
	t.Helper()
	harness.Says(t, e.Run(0, "check").Stdout())
	harness.Says(t, e.Drain().Log())
	e.Exec(`INSERT INTO items SELECT max(id) + 1 FROM items`)
	harness.Says(t, e.Drain().Log())
	e.Converged("items")
}
