package records

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

const publicationsSQL = `SELECT coalesce(string_agg(tablename || CASE WHEN pubupdate THEN ':all' ELSE ':inserts' END, ' ' ORDER BY tablename), '')
	FROM pg_publication_tables JOIN pg_publication USING (pubname)`

func expectPublished(e *harness.Env, want string) {
	e.T.Helper()
	if got := harness.Query[string](e, publicationsSQL); got != want {
		e.T.Errorf("the published tables are %q, and should be %q", got, want)
	}
}

func TestInsertOnlyTablesNeedNoIdentity(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE outbox (id int PRIMARY KEY, payload text);
		CREATE TABLE items (id int PRIMARY KEY);
		CREATE TABLE log (day int, body text) PARTITION BY LIST (day); CREATE TABLE log1 PARTITION OF log FOR VALUES IN (1)`)
	const log = `table "public.log" { operations = ["insert"] }`
	e.Config.Connector = outboxBlock(e, "public.outbox", "") + log
	e.RunCheck(0)
	e.Drain()
	expectPublished(e, "items:all log:inserts outbox:inserts")
	e.Exec(`ALTER TABLE outbox DROP CONSTRAINT outbox_pkey; CREATE TABLE log2 PARTITION OF log FOR VALUES IN (2)`)
	e.Drain()
	e.Exec(`INSERT INTO outbox VALUES (1, 'first'); DELETE FROM outbox; INSERT INTO log VALUES (2, 'a'); UPDATE log SET body = 'b'`)
	harness.Says(t, e.Run(1, "teardown", "--yes").Log(), "an event of public.outbox")
	e.Drain()
	expectEvents(e, "first")
	expectNoneMissing(e)
	if records := e.Read(e.Name + ".public.log"); len(records) == 0 {
		t.Error("the insert into the new partition is missing")
	} else {
		harness.Says(t, string(records[len(records)-1].Value), `"body":"a"`)
	}

	// A table goes back to the first publication when more than its inserts is wanted.
	e.Exec(`ALTER TABLE log1 REPLICA IDENTITY FULL; ALTER TABLE log2 REPLICA IDENTITY FULL`)
	e.Config.Connector = outboxBlock(e, "public.outbox", "")
	e.Drain()
	e.Drain()
	expectPublished(e, "items:all log:all outbox:inserts")

	e.Exec(`DROP PUBLICATION ` + e.Slot() + `_inserts; INSERT INTO outbox VALUES (2, 'lost')`)
	e.DrainHalts("publication_lost")
	e.Run(0, "recover", "--yes")
	e.Drain()
	harness.Says(t, e.Run(0, "status").Stdout(), "events missing")
	e.Run(0, "teardown", "--yes")
	if left := harness.Query[int](e, "SELECT count(*) FROM pg_publication"); left != 0 {
		t.Errorf("teardown has left %d publications", left)
	}
}

// The connector begins with one publication, as those of earlier releases did.
func TestOutboxMovesToThePublicationForInserts(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(`CREATE TABLE outbox (id serial PRIMARY KEY, payload text)`)
	e.Exec(fmt.Sprintf(`CREATE PUBLICATION %s_inserts`, e.Slot())) // someone else's, so the name is taken
	e.Config.Connector = outboxBlock(e, "public.outbox", "backfill = true")
	e.Drain()
	harness.Says(t, e.Run(0, "status").Stdout(), "must keep a replica identity")
	e.Exec(fmt.Sprintf(`DROP PUBLICATION %s_inserts; INSERT INTO outbox (payload) VALUES ('1')`, e.Slot()))

	// This change is older than the new publication, and commits after its creation.
	open := e.OpenTransaction(`INSERT INTO outbox (payload) VALUES ('2')`)
	e.Drain()
	e.Admin("CHECKPOINT")
	e.Drain()
	e.Drain()
	expectPublished(e, "outbox:all")
	e.ExecOn(open, "COMMIT")
	p := e.Start()
	want := "1, 2"
	for n := 3; harness.Query[string](e, publicationsSQL) != "outbox:inserts"; n++ {
		if n == 50 {
			t.Fatal("the outbox has not moved")
		}
		e.Exec(`INSERT INTO outbox (payload) VALUES ($1)`, fmt.Sprint(n))
		want += fmt.Sprint(", ", n)
		e.Admin("CHECKPOINT") // which lets the slot's catalog_xmin advance
		e.AwaitConfirmed()
	}
	e.Exec(`INSERT INTO outbox (payload) VALUES ('last')`)
	p.Kill()
	e.Drain()
	expectEvents(e, want+", last")
	expectNoneMissing(e)
}

func TestOwnPublicationOfInsertsIsAccepted(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE outbox (payload text); CREATE TABLE items (id int PRIMARY KEY);
		CREATE PUBLICATION mine FOR TABLE outbox WITH (publish = 'insert')`)
	e.Config.Tables, e.Config.Postgres = nil, `publication = "mine"`
	e.Config.Connector = outboxBlock(e, "public.outbox", "")
	e.RunCheck(0)
	e.Drain()
	e.Exec(`INSERT INTO outbox VALUES ('first'); DELETE FROM outbox`)
	e.Drain()
	expectEvents(e, "first")
	e.Exec(`ALTER PUBLICATION mine ADD TABLE items`)
	e.DrainHalts("publication_invalid", "leaves out")
}
