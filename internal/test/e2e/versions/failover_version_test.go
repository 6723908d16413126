package versions

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestFailoverNeedsPostgreSQL17(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec("CREATE TABLE items (id int PRIMARY KEY)")
	e.Config.Postgres = "failover = true"
	if e.Postgres.Major >= 17 {
		harness.Says(t, fmt.Sprint(e.RunCheck(0).Warnings), "names no standby")
		e.Drain()
		return
	}
	harness.Says(t, fmt.Sprint(e.RunCheck(1).Errors), "needs PostgreSQL 17")
	e.DrainHalts("source_unsuitable", "needs PostgreSQL 17")
	if harness.Query[bool](e, "SELECT count(*) > 0 FROM pg_publication") {
		t.Error("the refused run made a publication")
	}
}
