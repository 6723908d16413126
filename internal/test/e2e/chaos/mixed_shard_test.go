package chaos

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// shard is a database and its part of the file. Names tell what is what, through any rename:
// the tables are orders*, people* and box*. Columns secret* and derived* are to be excluded,
// email* masked, and people with an odd id filtered out. Each of those holds "canary".
type shard struct {
	db        *harness.Env
	world     *world
	connector string

	settings string
	// blocks has what the file hides, by label.
	blocks map[string]*hiding
	outbox struct{ label, payload, headers string }

	// serial makes new names and ids. slot is the newest partition of the outbox.
	serial, slot, events int
}

type hiding struct {
	excluded, masked []string
	filtered         bool
}

const (
	ordersTable = `CREATE TABLE @ (id int PRIMARY KEY, n int NOT NULL DEFAULT 0); INSERT INTO @ (id) VALUES (-1), (-2);`
	evenIDs     = `where = "id % 2 = 0"`
)

func newShard(t *testing.T, w *world, connector string) *shard {
	s := &shard{db: harness.NewFiltering(t), world: w, connector: connector, blocks: map[string]*hiding{}}
	s.db.Exec(harness.OnTable("orders", ordersTable) + `CREATE SCHEMA other;
		CREATE TABLE orders_parted (id int PRIMARY KEY, n int NOT NULL DEFAULT 0) PARTITION BY RANGE (id);
		CREATE TABLE part_new PARTITION OF orders_parted FOR VALUES FROM (0) TO (MAXVALUE);
		CREATE TABLE people (id int PRIMARY KEY, n int NOT NULL DEFAULT 0, note text, secret text DEFAULT 'canary', email text DEFAULT 'canary');
		INSERT INTO people (id, note) VALUES (-1, 'canary'), (-2, 'shown');
		CREATE TABLE box (id serial, slot int NOT NULL, payload text, secret text DEFAULT 'canary') PARTITION BY LIST (slot);
		CREATE TABLE slot_0 PARTITION OF box FOR VALUES IN (0)`)
	s.outbox.label, s.outbox.payload = "public.box", "payload"
	s.writeBlock("public.people")
	s.writeBlock("public.box")
	return s
}

func (s *shard) connectorBlock() string {
	text := fmt.Sprintf(`connector %q {
		postgres { url = %q }
		tables   = ["*.*"]
		mask_key = "sixteen bytes or more"
		%s
		table "*.orders*" {
			topic       = %q
			table_value = "{connector}.{schema}.{table}"
			shared      = true
		}
		outbox %q {
			topic   = "%[1]s.events"
			payload = %[6]q
			headers = { %s }
		}
	`, s.connector, s.db.Config.URL, s.settings, s.world.sharedTopic(), s.outbox.label, s.outbox.payload, s.outbox.headers)
	for _, label := range slices.Sorted(maps.Keys(s.blocks)) {
		text += fmt.Sprintf("table %q {\n%s}\n", label, s.blocks[label])
	}
	return text + "}\n"
}

func (h *hiding) String() (text string) {
	if len(h.excluded) > 0 {
		text += `exclude_columns = ["` + strings.Join(h.excluded, `", "`) + "\"]\n"
	}
	if len(h.masked) > 0 {
		text += "mask = { " + strings.Join(h.masked, ` = "hash", `) + " = \"hash\" }\n"
	}
	if h.filtered {
		text += evenIDs + "\n"
	}
	return text
}

// writeBlock gives a table the block that is right for it now.
func (s *shard) writeBlock(table string) {
	s.blocks[table] = &hiding{s.columns(table, "secret|derived"), s.columns(table, "email"), strings.Contains(table, ".people")}
}

func (s *shard) tables(prefix string) []string {
	return harness.Query[[]string](s.db, `SELECT array_agg(relnamespace::regnamespace || '.' || relname ORDER BY oid) FROM pg_class
		WHERE relkind IN ('r', 'p') AND relname ~ ('^(' || $1 || ')')`, prefix)
}

func (s *shard) columns(table, prefix string) []string {
	return harness.Query[[]string](s.db, `SELECT array_agg(attname::text ORDER BY attnum) FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attname ~ ('^(' || $2 || ')')`, table, prefix)
}

func (s *shard) pick(names []string) string { return names[s.world.random.IntN(len(names))] }

// unrelated returns the tables that neither inherit nor are inherited from.
func (s *shard) unrelated(prefix string) []string {
	return slices.DeleteFunc(s.tables(prefix), func(table string) bool {
		return harness.Query[bool](s.db, `SELECT EXISTS (SELECT FROM pg_inherits WHERE to_regclass($1) IN (inhrelid, inhparent))`, table)
	})
}

func (s *shard) newName(prefix string) string {
	s.serial++
	return fmt.Sprint(prefix, "_", s.serial)
}

func (s *shard) migrate(format string, args ...any) {
	sql := fmt.Sprintf(format, args...)
	s.db.T.Log(s.connector[len(s.connector)-1:], strings.Join(strings.Fields(sql), " "))
	s.db.Exec(sql)
}

// write is the application, which must never be refused.
func (s *shard) write() {
	s.serial++
	s.events++
	box := s.tables("box")[0]
	sql := fmt.Sprintf(`INSERT INTO %s (slot, %s) VALUES (%d, %d);`, box, s.columns(box, "payload")[0], s.slot, s.events)
	sql += harness.OnTable(s.pick(s.tables("orders")), `INSERT INTO @ (id) VALUES (#);
		UPDATE @ SET n = n + 1 WHERE id % 3 = # % 3; DELETE FROM @ WHERE id % 11 = # % 11 AND id < #;`)
	sql += harness.OnTable(s.pick(s.tables("people")), `INSERT INTO @ (id, note) VALUES (2 * #, 'shown'), (2 * # + 1, 'canary');
		UPDATE @ SET n = n + 1 WHERE id % 3 = # % 3; DELETE FROM @ WHERE id % 7 = # % 7 AND id < #;`)
	s.db.Exec(strings.ReplaceAll(sql, "#", fmt.Sprint(s.serial)))
}

// sharedRow is a row of the shared topic.
type sharedRow struct {
	Table string `json:"__table"`
	ID, N int
}

func (s *shard) sharedRows() (rows []sharedRow) {
	for _, table := range s.tables("orders") {
		rows = append(rows, harness.Query[[]sharedRow](s.db, `SELECT coalesce(jsonb_agg(r), '[]') FROM
			(SELECT $1::text AS __table, id, n FROM `+table+`) r`, s.connector+"."+table)...)
	}
	return rows
}

func (w *world) decodeShared(r *kgo.Record) (row sharedRow) {
	w.Must(json.Unmarshal(r.Key, &row))
	w.Must(json.Unmarshal(r.Value, &struct{ After *sharedRow }{&row}))
	return row
}
