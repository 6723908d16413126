package records

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

const plainBox = `CREATE TABLE box (id serial PRIMARY KEY, payload text);`

func configureBox(e *harness.Env, label, more string) {
	e.Config.Connector = fmt.Sprintf("outbox %q {\ntopic = %q\npayload = \"payload\"\n%s\n}", label, e.Topic("events"), more)
}

func expectPayloads(e *harness.Env, want string) {
	e.T.Helper()
	var got []string
	e.Scan(e.Topic("events"), func(r *kgo.Record) { got = append(got, string(r.Value)) })
	if strings.Join(got, " ") != want {
		e.T.Errorf("the events are %q, want %s", got, want)
	}
}

func TestEventsOfAReplacedOutboxSurviveAChangeOfItsBlock(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(plainBox)
	e.Config.Connector = fmt.Sprintf("outbox \"public.box\" {\ntopic = %q\npayload = \"payload\"\n}", e.Topic("former"))
	e.Drain()
	e.Exec(`INSERT INTO box (payload) VALUES ('old')`)
	e.Exec(`DROP TABLE box;` + plainBox)
	configureBox(e, "public.box", "")
	e.Drain()
	e.Exec(`INSERT INTO box (payload) VALUES ('new')`)
	e.Drain()
	expectPayloads(e, "old new")
}

func TestRenamedOutboxIsNotBackfilledAfterRecover(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(plainBox)
	configureBox(e, "public.box", "")
	e.Drain()
	e.Exec(`INSERT INTO box (payload) VALUES ('once'); ALTER TABLE box RENAME TO renamed`)
	e.Drain()
	harness.DropSlot(e)
	e.Run(0, "recover", "--yes")
	configureBox(e, "public.renamed", "")
	e.Drain()
	expectPayloads(e, "once")
}

func TestRelabelledOutboxWithAMistakeHaltsBeforeItsEvents(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(plainBox)
	configureBox(e, "public.box", "")
	e.Drain()
	e.Exec(`INSERT INTO box (payload) VALUES ('before'); ALTER TABLE box RENAME TO renamed; INSERT INTO renamed (payload) VALUES ('after')`)
	configureBox(e, "public.renamed", `key = "misspelled"`)
	e.DrainHalts("misspelled")
	configureBox(e, "public.renamed", "")
	e.Drain()
	expectPayloads(e, "before after")
}
