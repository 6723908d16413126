//go:build fetched

package versions

import (
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

func TestMajorUpgradeWithoutABackfill(t *testing.T) {
	t.Parallel()
	e := harness.NewOn(t, harness.Servers{Postgres: testenv.NewPostgresOf(t, "14")})
	e.Exec(`CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE TABLE items (id int PRIMARY KEY, mood mood); INSERT INTO items VALUES (1, 'sad'), (2, 'sad');
		CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES ('a')`)
	e.Config.Connector = "topics { partitions = 1 }"
	e.Drain()
	e.Exec(`UPDATE items SET mood = 'glad' WHERE id = 1`)
	e.Drain()

	e.Must(e.Postgres.Upgrade("18"))
	e.DrainHalts("source_changed")
	e.Recovers("source_changed true [] [public.items public.log]", "--no-backfill")
	e.Run(0, "verify")

	e.Exec(`UPDATE items SET mood = 'sad' WHERE id = 1; INSERT INTO log VALUES ('b')`)
	e.Drain()
	e.Converged("items", "log") // which also has commit_lsn go on growing
	e.Run(0, "verify")
	if got, want := e.Ops("items")+" "+e.Ops("log"), "rruu trc"; got != want {
		t.Errorf("the records are %s, want %s", got, want)
	}
}
