package schema

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestAnOlderFileRevealsNothingUntilABackfill(t *testing.T) {
	t.Parallel()
	for _, running := range []bool{false, true} {
		t.Run(fmt.Sprint("running ", running), func(t *testing.T) {
			t.Parallel()
			e := harness.NewFiltering(t)
			tables := []string{"excluded", "masked", "listed", "filtered", "secrets"}
			e.Exec(harness.OnTables(secretRows, tables...))
			write := func(id int) {
				e.Exec(harness.OnTables(fmt.Sprintf(`INSERT INTO @ VALUES (%d);`, id), tables...))
				e.Exec(`INSERT INTO filtered VALUES ($1, 'plain')`, 100+id)
			}
			e.Config.Connector = `exclude_tables = ["public.secrets"]
				table "public.excluded" { exclude_columns = ["ssn"] }
				table "public.masked" { mask = { ssn = "***" } }
				table "public.listed" { columns = ["id"] }
				table "public.filtered" { where = "id > 100" }`
			e.Rebackfills = 4
			e.Drain()

			e.Config.Connector = ""
			for id := 2; id <= 3; id++ { // a restart forgets nothing
				write(id)
				e.Run(1, "run", "--drain")
			}
			e.ExpectNoSecretInAnyTopic("with the older file")
			for _, table := range tables[:3] {
				e.ExpectFolds(table, "SELECT id FROM "+table)
			}
			e.ExpectFolds("filtered", "SELECT * FROM filtered WHERE id > 100")
			e.Run(0, "verify", "public.excluded", "public.masked", "public.listed", "public.filtered")
			status := e.Spawn("status", "--json")
			status.Wait()
			for _, table := range tables {
				harness.Says(t, status.Stdout(), "pgsource backfill --connector "+e.Name+" public."+table)
			}

			var p *harness.Process
			if running {
				p = e.Start()
				p.AwaitLog("streaming")
			}
			for _, table := range tables {
				e.Run(0, "backfill", "--connector", e.Name, "public."+table)
			}
			if running {
				e.AwaitConverged(tables[0], tables[1:]...)
				p.Stop()
			}
			e.Drain()
			write(4)
			e.Drain()
			e.Converged(tables[0], tables[1:]...)
		})
	}
}

func TestRecoverListsWhatItWillSendOfATableThatHidesColumns(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("users", secretRows))
	e.Config.Connector = `table "public.users" { mask = { ssn = "***" } }`
	e.Drain()
	e.Exec(`ALTER TABLE users RENAME ssn TO ssn_old; ALTER TABLE users ADD ssn text`)
	e.DeleteTopics(e.OffsetsTopic())
	harness.Says(t, e.Run(1, "recover").Stdout(), `public.users: ["id" "ssn_old"], and masked ["ssn"]`)
}
