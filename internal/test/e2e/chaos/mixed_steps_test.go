package chaos

import (
	"maps"
	"strings"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// migrations change a shard's database, and leave the file as it is.
var migrations = []func(*shard){
	func(s *shard) { s.renameTable("box") },
	func(s *shard) { s.renameTable("people") },
	func(s *shard) { s.renameTable("orders") },
	func(s *shard) { s.moveTable("box") },
	func(s *shard) { s.moveTable("people") },
	func(s *shard) { s.moveTable("orders") },
	func(s *shard) { s.renameColumn("box", "payload") },
	func(s *shard) { s.renameColumn("people", "secret") },
	func(s *shard) { s.renameColumn("people", "email") },
	func(s *shard) { s.replaceKey("people") },
	func(s *shard) { s.replaceKey("orders") },
	(*shard).toggleOutboxKey,
	(*shard).addOutboxPartition,
	(*shard).rotatePartition,
	(*shard).copyPeople,
	(*shard).swapPeople,
	(*shard).inherit,
	(*shard).derive,
	func(s *shard) { s.migrate(`TRUNCATE %s`, s.pick(s.tables("orders|people"))) },
	func(s *shard) { s.migrate("%s", harness.OnTable(s.newName("orders"), ordersTable)) },
	func(s *shard) { s.dropTable("orders") },
	func(s *shard) { s.dropTable("people") },
}

// edits change a shard's part of the file.
var edits = []func(*shard){
	(*shard).addHeader,
	func(s *shard) { s.relabelOutbox(s.tables("box")[0]) },
	(*shard).revertAndRestore,
	func(s *shard) { s.writeBlock(s.pick(s.tables("people"))) },
	func(s *shard) {
		s.settings = s.pick([]string{"", harness.IsolateErrors, "backfill { chunk_rows = 3 }"})
	},
}

func (s *shard) renameTable(prefix string) {
	s.migrate(`ALTER TABLE %s RENAME TO %s`, s.pick(s.tables(prefix)), s.newName(prefix))
}

func (s *shard) moveTable(prefix string) {
	table, to := s.pick(s.tables(prefix)), "other"
	if strings.HasPrefix(table, "other.") {
		to = "public"
	}
	s.migrate(`ALTER TABLE %s SET SCHEMA %s`, table, to)
}

// renameColumn takes the oldest table, which inherits from none.
func (s *shard) renameColumn(tablePrefix, prefix string) {
	table := s.tables(tablePrefix)[0]
	s.migrate(`ALTER TABLE %s RENAME %s TO %s`, table, s.columns(table, prefix)[0], s.newName(prefix))
}

func (s *shard) primaryKey(table string) string {
	return harness.Query[string](s.db, `SELECT coalesce(min(conname::text), '') FROM pg_constraint WHERE conrelid = to_regclass($1) AND contype = 'p'`, table)
}

func (s *shard) replaceKey(prefix string) {
	table := s.pick(s.tables(prefix))
	s.migrate(`ALTER TABLE %s DROP CONSTRAINT %s, ADD CONSTRAINT %s PRIMARY KEY (%s)`,
		table, s.primaryKey(table), s.newName("key"), s.pick([]string{"id", "id, n", "n, id"}))
}

func (s *shard) toggleOutboxKey() {
	box := s.tables("box")[0]
	if key := s.primaryKey(box); key != "" {
		s.migrate(`ALTER TABLE %s DROP CONSTRAINT %s`, box, key)
	} else {
		s.migrate(`ALTER TABLE %s ADD CONSTRAINT %s PRIMARY KEY (id, slot)`, box, s.newName("key"))
	}
}

func (s *shard) addOutboxPartition() {
	s.slot++
	s.migrate(`CREATE TABLE slot_%d PARTITION OF %s FOR VALUES IN (%[1]d); DELETE FROM %[2]s`, s.slot, s.tables("box")[0])
}

// rotatePartition attaches a partition with a row, and detaches the one before it.
func (s *shard) rotatePartition() {
	parent := harness.Query[string](s.db, `SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = 'part_new'::regclass`)
	for _, old := range s.tables("part_old") {
		s.migrate(`ALTER TABLE %s DETACH PARTITION %s; ALTER TABLE %[2]s RENAME TO %s`, parent, old, s.newName("detached"))
	}
	part := s.newName("part_old")
	s.migrate(`CREATE TABLE %[1]s (LIKE %[2]s); INSERT INTO %[1]s VALUES (-%[3]d, 0);
		ALTER TABLE %[2]s ATTACH PARTITION %[1]s FOR VALUES FROM (MINVALUE) TO (0)`, part, parent, s.serial)
}

// copyPeople also turns generated columns into plain ones.
func (s *shard) copyPeople() {
	s.migrate(`CREATE TABLE %[2]s (LIKE %[1]s INCLUDING DEFAULTS, PRIMARY KEY (id)); INSERT INTO %[2]s TABLE ONLY %[1]s`,
		s.pick(s.tables("people")), s.newName("people"))
}

// swapPeople replaces a table with its copy, as tools for online migrations do.
func (s *shard) swapPeople() {
	if tables := s.unrelated("people"); len(tables) > 0 {
		table := s.pick(tables)
		schema, name, _ := strings.Cut(table, ".")
		work := schema + "." + s.newName("people")
		s.migrate(`CREATE TABLE %[2]s (LIKE %[1]s INCLUDING DEFAULTS INCLUDING GENERATED, PRIMARY KEY (id));
			INSERT INTO %[2]s (id, n, note) SELECT id, n, note FROM %[1]s`, table, work)
		s.migrate(`DROP TABLE %s; ALTER TABLE %s RENAME TO %s`, table, work, name)
	}
}

func (s *shard) inherit() {
	s.migrate(`CREATE TABLE %s (PRIMARY KEY (id)) INHERITS (%s)`, s.newName("people"), s.tables("people")[0])
}

func (s *shard) derive() {
	table := s.tables("people")[0]
	s.migrate(`ALTER TABLE %s ADD %s text GENERATED ALWAYS AS (%s || '!') STORED`, table, s.newName("derived"), s.columns(table, "secret")[0])
}

func (s *shard) dropTable(prefix string) {
	if tables := s.unrelated(prefix); len(tables) > 1 {
		s.migrate(`DROP TABLE %s`, s.pick(tables))
	}
}

func (s *shard) relabelOutbox(label string) {
	block := s.blocks[s.outbox.label]
	delete(s.blocks, s.outbox.label)
	s.outbox.label, s.blocks[label] = label, block
}

// addHeader names a column that the events still in the WAL do not have.
func (s *shard) addHeader() {
	column := s.newName("extra")
	s.migrate(`ALTER TABLE %s ADD %s text DEFAULT 'x'`, s.tables("box")[0], column)
	s.outbox.headers = "extra = \"" + column + "\""
}

// revertAndRestore runs for a while with a file from before anything was hidden in the oldest
// table. That table must have been delivered with its block, or nothing could know of it.
func (s *shard) revertAndRestore() {
	s.world.kill()
	s.world.settle()
	table, blocks := s.tables("people")[0], maps.Clone(s.blocks)
	s.db.T.Log("without the block for", table)
	delete(s.blocks, table)
	s.world.saveFile()
	s.write()
	s.world.Spawn("run", "--drain").Wait()
	s.blocks = blocks
	s.world.saveFile()
	s.world.start()
}
