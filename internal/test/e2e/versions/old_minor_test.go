//go:build fetched

package versions

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

// newOnOldMinor has a server of its own, since a transaction stays open.
func newOnOldMinor(t *testing.T) *harness.Env {
	t.Helper()
	e := harness.NewOn(t, harness.Servers{Postgres: testenv.NewPostgresOf(t, "17.4")})
	e.Exec(harness.OnTable("steady", harness.ThreeRows))
	return e
}

// Before 17.5, a walsender that decodes a write from before the table was published goes on
// taking the table for unpublished, even if that write commits after the table has joined.
func TestOldMinorTableJoinsDuringAWrite(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		table string
		// theirs says that the user adds the table to the publication.
		theirs bool
		// restart says that another walsender decodes the write than the one that saw the table join.
		restart bool
	}{
		"our publication":                 {table: harness.ThreeRows},
		"our publication and a restart":   {table: harness.ThreeRows, restart: true},
		"their publication":               {table: harness.ThreeRows, theirs: true},
		"their publication and a restart": {table: harness.ThreeRows, theirs: true, restart: true},
		"partitioned":                     {table: harness.PartitionedRows},
		"keyless":                         {table: harness.KeylessRows, theirs: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := newOnOldMinor(t)
			if e.Rebackfills = 2; c.theirs {
				e.Exec(`CREATE PUBLICATION theirs FOR TABLE steady`)
				e.Config.Tables, e.Config.Postgres = nil, `publication = "theirs"`
			}
			p := e.Start()
			p.AwaitLog("backfill complete")

			// While pgsource is frozen, the table cannot join before the write has begun.
			p.Freeze()
			e.Exec(harness.OnTable("late", c.table))
			writer := e.OpenTransaction(`INSERT INTO late VALUES (10)`)
			if c.theirs {
				e.Exec(`ALTER PUBLICATION theirs ADD TABLE late`)
			}
			p.Thaw()
			e.AwaitStatus("that late waits for the writer", func(s harness.ConnectorStatus) bool {
				return s.Table("late").Backfill == "waiting" || s.Table("late").Problem.Reason != ""
			})
			if c.restart {
				p.Stop()
			}
			e.ExecOn(writer, `COMMIT`)
			if c.restart {
				p = e.Start()
			}
			e.AwaitBackfill("late", "done")

			for id := 11; id <= 30; id++ {
				e.Exec(`INSERT INTO late VALUES ($1)`, id)
			}
			e.Exec(`INSERT INTO steady VALUES (4)`)
			e.AwaitConverged("steady")
			p.Stop()
			e.Drain()
			e.Converged("late")
		})
	}
}

func TestOldMinorIsNamedByCheck(t *testing.T) {
	t.Parallel()
	harness.Says(t, fmt.Sprint(newOnOldMinor(t).RunCheck(0).Warnings), "17.5")
}
