//go:build fetched

package operate

import (
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestScriptForAStandbyRunsOnThePrimary(t *testing.T) {
	t.Parallel()
	e := harness.NewDecodingPrimary(t)
	e.Exec(harness.OneItem + `; CREATE TABLE keyless (n int)`)
	r := harness.NewReplica(e, "standby", "hot_standby_feedback = on")
	useBareRole(e, "_bare", "")
	e.Config.URL, e.Config.Postgres = strings.Replace(e.Config.URL, e.Postgres.Addr, r.Postgres.Addr, 1), "standby = true"
	r.CatchUp()
	harness.Says(t, runScript(e, 0), "on the primary", "CREATE PUBLICATION")
	r.CatchUp()
	if tables := e.RunCheck(0).Tables; len(tables) != 2 {
		t.Errorf("got %v", tables)
	}
}
