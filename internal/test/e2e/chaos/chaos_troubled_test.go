package chaos

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

// chaosSettings are the defaults, but for audits that come often. They repair nothing, since
// that would hide a failure of the other defaults.
func chaosSettings() string {
	return fmt.Sprintf("audit {\ninterval_seconds = %d\nrepair = false\n}\n", harness.Sized(5, 20))
}

// isolating gives a fault on_error = "isolate" for as long as it lasts.
func isolating(strike func(*chaos)) func(*chaos) {
	return func(c *chaos) {
		settings := c.Config.Connector
		c.reload(harness.IsolateErrors+settings, harness.ReloadApplied)
		c.awaitRecovery()
		strike(c)
		c.awaitRecovery()
		c.reload(settings, harness.ReloadApplied)
	}
}

// troubled is a table that gets migrations, truncates, oversized rows and locks. Repairs
// may send its rows again, so it is kept apart from the tables that must have each once.
type troubled struct {
	env   *harness.Env
	table string
	// poisonings counts the changes that were too large.
	poisonings int
}

const troubledRows = 20

func newTroubled(e *harness.Env, table string) *troubled {
	t := &troubled{env: e, table: table}
	e.Exec(fmt.Sprintf(`CREATE TABLE %[1]s (id int PRIMARY KEY, n bigint NOT NULL DEFAULT 0, note text);
		ALTER TABLE %[1]s ALTER note SET STORAGE EXTERNAL; %s`, table, t.fill(1)))
	return t
}

// fill inserts every step-th row, with a TOASTed note.
func (t *troubled) fill(step int) string {
	return fmt.Sprintf("INSERT INTO %s (id, note) SELECT n, repeat(md5(random()::text), 280) FROM generate_series(1, %d, %d) n", t.table, troubledRows, step)
}

// transaction leaves half of the rows alone, so that only a repair can correct those.
func (t *troubled) transaction(random *rand.Rand) string {
	return fmt.Sprintf("INSERT INTO %[1]s (id) VALUES (%d) ON CONFLICT (id) DO UPDATE SET n = %[1]s.n + 1", t.table, 1+random.IntN(troubledRows/2))
}

func (t *troubled) migrate() {
	t.env.Exec(fmt.Sprintf("ALTER TABLE %s ALTER n TYPE bigint USING n + 1000", t.table))
}

func (t *troubled) truncate(random *rand.Rand) {
	t.env.Exec("TRUNCATE " + t.table + ";" + t.fill(2+random.IntN(3)))
}

func (t *troubled) poison() {
	t.poisonings++
	t.env.Exec(fmt.Sprintf(`INSERT INTO %s (id, note) SELECT 0, string_agg(md5(n::text), '') FROM generate_series(1, 70000) n
		ON CONFLICT (id) DO UPDATE SET note = excluded.note`, t.table))
}

func (t *troubled) cure() {
	t.env.Exec(fmt.Sprintf("UPDATE %s SET note = 'small' WHERE id = 0", t.table))
}

// awaitCured waits until an audit has seen that no row is left out any more. A drain fails before that.
func (t *troubled) awaitCured() {
	t.env.Await("an audit of "+t.table, func() bool {
		return !strings.Contains(t.env.Run(0, "status").Stdout(), "rows left out")
	})
}

// check expects the topic to fold to the table without a truncate record, and one notice
// for each change that was too large.
func (t *troubled) check() {
	e := t.env
	e.T.Helper()
	fold := replay.Fold{Rebackfills: math.MaxInt}
	e.ScanTable(t.table, fold.Apply)
	e.Must(fold.Err())
	e.Must(replay.Diff(e.T.Context(), e.DB.URL, fold.Rows(), "TABLE "+t.table))
	if strings.Contains(e.Ops(t.table), "t") {
		e.T.Errorf("the topic of %s has a truncate record", t.table)
	}
	if t.poisonings == 0 {
		return
	}
	changes := 0
	e.Scan(e.Name+".errors", func(r *kgo.Record) {
		var notice struct{ Table, Op string }
		if e.Must(json.Unmarshal(r.Value, &notice)); notice.Table != "public."+t.table {
			e.T.Errorf("a row of another table was left out: %s", r.Value)
		}
		if notice.Op != "r" { // a repair may meet the row too
			changes++
		}
	})
	if changes != t.poisonings {
		e.T.Errorf("%d changes were too large, and %d notices say so", t.poisonings, changes)
	}
}
