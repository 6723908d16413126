package harness

import (
	"fmt"
	"maps"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Outbox is an application that numbers the events of each aggregate, and has old rows in
// its outbox. Most new rows stay there, where a backfill meets them.
type Outbox struct {
	env     *Env
	OldRows int
}

const aggregates = 20

// NewOutbox creates the tables.
func NewOutbox(e *Env, oldRows int) Outbox {
	e.Exec(fmt.Sprintf(`CREATE SCHEMA app;
		CREATE TABLE app.aggregates AS SELECT id, 0 AS events FROM generate_series(1, %d) id;
		CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), kind text, aggregate text, payload text, seen bool);
		INSERT INTO outbox (kind, aggregate, payload) SELECT 'old' || n %% 2, n, n FROM generate_series(1, %d) n`, aggregates, oldRows))
	return Outbox{e, oldRows}
}

// Block returns the outbox's settings.
func (o Outbox) Block() string {
	return fmt.Sprintf(`
		outbox "public.outbox" {
			topic    = "%s.events.{kind}"
			key      = "aggregate"
			payload  = "payload"
			backfill = true
		}
	`, o.env.Name)
}

// Transaction locks an aggregate, so that its events commit in the order of their numbers.
func (o Outbox) Transaction(random *rand.Rand) string {
	id, count := 1+random.IntN(aggregates), 1+random.IntN(3)
	sql := fmt.Sprintf(`UPDATE app.aggregates SET events = events + %[2]d WHERE id = %[1]d;
		INSERT INTO outbox (kind, aggregate, payload)
		SELECT 'new' || id %% 3, id, n FROM app.aggregates, generate_series(events - %[2]d + 1, events) n WHERE id = %[1]d ORDER BY n;`, id, count)
	switch random.IntN(8) {
	case 0:
		sql += fmt.Sprintf("DELETE FROM outbox WHERE kind LIKE 'new%%' AND aggregate = '%d'", id)
	case 1:
		sql += fmt.Sprintf("UPDATE outbox SET seen = true WHERE id IN (SELECT id FROM outbox WHERE id > '%08x-0000-0000-0000-000000000000' LIMIT 20 FOR UPDATE SKIP LOCKED)", random.Uint32())
	}
	return sql
}

// Check expects each old row once, and each aggregate's events once and in order.
func (o Outbox) Check() {
	e, old := o.env, map[string]int{}
	e.T.Helper()
	for kind := range 2 {
		e.Scan(fmt.Sprint(e.Name, ".events.old", kind), func(r *kgo.Record) {
			if old[string(r.Value)]++; old[string(r.Value)] > 1 {
				e.T.Fatalf("old row %s was sent again", r.Value)
			}
		})
	}
	if len(old) != o.OldRows {
		e.T.Errorf("%d of %d old rows were sent", len(old), o.OldRows)
	}
	last, total := map[string]int{}, 0
	for kind := range 3 {
		e.Scan(fmt.Sprint(e.Name, ".events.new", kind), func(r *kgo.Record) {
			total++
			if last[string(r.Key)]++; string(r.Value) != fmt.Sprint(last[string(r.Key)]) {
				e.T.Fatalf("event number %d of aggregate %s is %s", last[string(r.Key)], r.Key, r.Value)
			}
		})
	}
	if want := Query[map[string]int](e, "SELECT jsonb_object_agg(id, events) FROM app.aggregates WHERE events > 0"); !maps.Equal(last, want) {
		e.T.Errorf("the aggregates' last events are %v, and should be %v", last, want)
	}
	e.T.Logf("the outbox's %d old rows and %d events arrived once and in order", len(old), total)
}
