package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// exclusionCase is DDL on a table @ whose column ssn is excluded. Every value of that
// column starts with "canary", and no other value does.
type exclusionCase struct {
	// table is withSSN by default. The ddl is one transaction, unless it says COMMIT.
	name, table, ddl string
	// before is the name of the table with the block, @ by default.
	before string
	// after has each table that is left, and the names that the secret columns now have in it.
	after secretColumns
	// stopped is the table that may not be delivered until the file has changed, if any.
	// The advice must name it and the first of its secret columns.
	stopped string
	// flows says that nothing is in doubt, so that no table may stop.
	flows bool
}

// secretColumns has a list of columns for each table, with spaces between them.
type secretColumns map[string]string

const (
	ssnColumns = `(id int PRIMARY KEY, n int DEFAULT 0, ssn text DEFAULT 'canary of @', note text DEFAULT 'plain')`
	ssnRows    = `INSERT INTO @ (id) VALUES (1), (2), (11), (12), (21);`
	withSSN    = `CREATE TABLE @ ` + ssnColumns + `;` + ssnRows
	keylessSSN = withSSN + `ALTER TABLE @ DROP CONSTRAINT @_pkey, REPLICA IDENTITY FULL;`
	// The columns of @_odd have other numbers than the root's: its note has that of the root's ssn.
	partitionedSSN = `CREATE TABLE @ ` + ssnColumns + ` PARTITION BY RANGE (id);
		CREATE TABLE @_low PARTITION OF @ FOR VALUES FROM (0) TO (10);
		CREATE TABLE @_mid PARTITION OF @ FOR VALUES FROM (10) TO (20) PARTITION BY HASH (id);
		CREATE TABLE @_leaf PARTITION OF @_mid FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE TABLE @_odd (ssn text, gone int, note text, n int, id int NOT NULL); ALTER TABLE @_odd DROP gone;
		ALTER TABLE @ ATTACH PARTITION @_odd FOR VALUES FROM (20) TO (30);` + ssnRows
	// These have no block, and nothing secret in ssn.
	otherTable  = `CREATE TABLE @_other (id int PRIMARY KEY, n int, ssn text, note text); INSERT INTO @_other VALUES (91, 0, 'plain');`
	otherParent = `CREATE TABLE @_other (id int PRIMARY KEY, n int, ssn text, note text) PARTITION BY RANGE (id);
		CREATE TABLE @_own PARTITION OF @_other FOR VALUES FROM (90) TO (100); INSERT INTO @_other VALUES (91, 0, 'plain');`

	toastedNote = `ALTER TABLE @ ALTER note SET STORAGE EXTERNAL; UPDATE @ SET note = repeat('long', 2000);`
	touchRows   = `UPDATE @ SET n = n + 1;`
	swapSSNNote = `ALTER TABLE @ RENAME ssn TO tmp; ALTER TABLE @ RENAME note TO ssn; ALTER TABLE @ RENAME tmp TO note;`
)

var exclusionCases = []exclusionCase{
	// The table gets another name.
	{name: "rename_table", ddl: `ALTER TABLE @ RENAME TO @_new`, after: secretColumns{"@_new": "ssn"}, stopped: "@_new"},
	{name: "rename_root", table: partitionedSSN, ddl: `ALTER TABLE @ RENAME TO @_new`, after: secretColumns{"@_new": "ssn"}, stopped: "@_new"},
	{name: "rename_keyless", table: keylessSSN, ddl: `ALTER TABLE @ RENAME TO @_new`, after: secretColumns{"@_new": "ssn"}, stopped: "@_new"},
	{name: "rename_twice", ddl: `ALTER TABLE @ RENAME TO @_mid; UPDATE @_mid SET n = 5; COMMIT; ALTER TABLE @_mid RENAME TO @_new`,
		after: secretColumns{"@_new": "ssn"}, stopped: "@_new"},
	{name: "rename_both", ddl: `ALTER TABLE @ RENAME ssn TO tax; ALTER TABLE @ RENAME TO @_new`, after: secretColumns{"@_new": "tax"}, stopped: "@_new"},
	{name: "move", ddl: `CREATE SCHEMA @; ALTER TABLE @ SET SCHEMA @`, after: secretColumns{"@.@": "ssn"}, stopped: "@.@"},
	{name: "rename_schema", table: withSSN + `CREATE SCHEMA @; ALTER TABLE @ SET SCHEMA @`, before: "@.@",
		ddl: `ALTER SCHEMA @ RENAME TO @_new`, after: secretColumns{"@_new.@": "ssn"}, stopped: "@_new.@"},
	{name: "swap_tables", table: withSSN + otherTable, ddl: `ALTER TABLE @ RENAME TO @_tmp; ALTER TABLE @_other RENAME TO @; ALTER TABLE @_tmp RENAME TO @_other`,
		after: secretColumns{"@": "ssn", "@_other": "ssn"}, stopped: "@_other"},
	{name: "archive", ddl: `ALTER TABLE @ RENAME TO @_old; CREATE TABLE @ (LIKE @_old INCLUDING ALL);` + ssnRows,
		after: secretColumns{"@": "ssn", "@_old": "ssn"}, stopped: "@_old"},
	{name: "table_and_back", ddl: `ALTER TABLE @ RENAME TO @_new; UPDATE @_new SET n = 5; ALTER TABLE @_new RENAME TO @`, after: secretColumns{"@": "ssn"}},
	{name: "borrow_a_name", table: withSSN + otherTable, ddl: `ALTER TABLE @_other RENAME TO @_tmp; ALTER TABLE @ RENAME TO @_other; UPDATE @_other SET n = 5;
		ALTER TABLE @_other RENAME TO @; ALTER TABLE @_tmp RENAME TO @_other`, after: secretColumns{"@": "ssn", "@_other": ""}},
	{name: "rename_drop_table", ddl: `ALTER TABLE @ RENAME TO @_new; UPDATE @_new SET n = 5; DROP TABLE @_new`},

	// Rows move to another table. A detached partition is no table until the file names it.
	{name: "detach", table: partitionedSSN, ddl: `ALTER TABLE @ DETACH PARTITION @_low`, after: secretColumns{"@": "ssn", "@_low": "ssn"}},
	{name: "detach_branch", table: partitionedSSN, ddl: `ALTER TABLE @ DETACH PARTITION @_mid`, after: secretColumns{"@": "ssn", "@_mid": "ssn"}},
	{name: "detach_nested", table: partitionedSSN, ddl: `ALTER TABLE @_mid DETACH PARTITION @_leaf`, after: secretColumns{"@": "ssn", "@_leaf": "ssn"}},
	{name: "detach_reordered", table: partitionedSSN, ddl: `ALTER TABLE @ DETACH PARTITION @_odd`, after: secretColumns{"@": "ssn", "@_odd": "ssn"}},
	{name: "detach_rename", table: partitionedSSN, ddl: `ALTER TABLE @ DETACH PARTITION @_odd; ALTER TABLE @_odd RENAME ssn TO tax; ALTER TABLE @_odd RENAME TO @_new`,
		after: secretColumns{"@": "ssn", "@_new": "tax"}},
	{name: "detach_young", table: partitionedSSN, ddl: `CREATE TABLE @_new PARTITION OF @ DEFAULT; INSERT INTO @ (id) VALUES (31); COMMIT; ALTER TABLE @ DETACH PARTITION @_new`,
		after: secretColumns{"@": "ssn", "@_new": "ssn"}},
	{name: "detach_drop", table: partitionedSSN, ddl: `ALTER TABLE @ DETACH PARTITION @_low; UPDATE @_low SET n = 5; DROP TABLE @_low`, after: secretColumns{"@": "ssn"}},
	{name: "detach_and_back", table: partitionedSSN, ddl: `ALTER TABLE @ DETACH PARTITION @_low; UPDATE @_low SET n = 5; ALTER TABLE @ ATTACH PARTITION @_low DEFAULT`,
		after: secretColumns{"@": "ssn"}},
	{name: "attach", table: withSSN + otherParent, ddl: `ALTER TABLE @_other ATTACH PARTITION @ DEFAULT`, after: secretColumns{"@_other": "ssn"}, stopped: "@_other"},
	{name: "change_parents", table: partitionedSSN + otherParent, ddl: `ALTER TABLE @ DETACH PARTITION @_odd; ALTER TABLE @_other ATTACH PARTITION @_odd DEFAULT`,
		after: secretColumns{"@": "ssn", "@_other": "ssn"}, stopped: "@_other"},
	{name: "new_parent", ddl: `CREATE TABLE @_all (LIKE @ INCLUDING ALL) PARTITION BY RANGE (id); ALTER TABLE @_all ATTACH PARTITION @ DEFAULT`,
		after: secretColumns{"@_all": "ssn"}, stopped: "@_all"},
	{name: "attach_and_back", table: withSSN + otherParent, ddl: `ALTER TABLE @_other ATTACH PARTITION @ DEFAULT; UPDATE @_other SET n = 5; ALTER TABLE @_other DETACH PARTITION @`,
		after: secretColumns{"@": "ssn", "@_other": ""}},

	// The column gets another name.
	{name: "rename_column", ddl: `ALTER TABLE @ RENAME ssn TO tax`, after: secretColumns{"@": "tax"}, stopped: "@"},
	{name: "column_of_root", table: partitionedSSN, ddl: `ALTER TABLE @ RENAME ssn TO tax`, after: secretColumns{"@": "tax"}, stopped: "@"},
	{name: "column_of_keyless", table: keylessSSN, ddl: `ALTER TABLE @ RENAME ssn TO tax; DELETE FROM @ WHERE id = 1`, after: secretColumns{"@": "tax"}, stopped: "@"},
	{name: "column_twice", ddl: `ALTER TABLE @ RENAME ssn TO tmp;` + touchRows + `ALTER TABLE @ RENAME tmp TO tax`, after: secretColumns{"@": "tax"}, stopped: "@"},
	{name: "rename_retype", ddl: `ALTER TABLE @ RENAME ssn TO tax; ALTER TABLE @ ALTER tax TYPE varchar(80)`, after: secretColumns{"@": "tax"}, stopped: "@"},
	{name: "rename_add", ddl: `ALTER TABLE @ RENAME ssn TO ssn_old; ALTER TABLE @ ADD ssn text; UPDATE @ SET ssn = ssn_old`,
		after: secretColumns{"@": "ssn_old ssn"}, stopped: "@"},
	{name: "swap_columns", ddl: swapSSNNote, after: secretColumns{"@": "note ssn"}, stopped: "@"},
	// The backlog has an update that left note out, so note is read from the table.
	{name: "swap_under_fill", table: withSSN + toastedNote, ddl: touchRows + swapSSNNote, after: secretColumns{"@": "note ssn"}, stopped: "@"},
	// The stream describes the table just as it would if ssn had been dropped.
	{name: "take_a_name", ddl: `ALTER TABLE @ DROP note; ALTER TABLE @ RENAME ssn TO note`, after: secretColumns{"@": "note"}, stopped: "@"},
	{name: "take_a_name_drop", ddl: `ALTER TABLE @ DROP note; ALTER TABLE @ RENAME ssn TO note;` + touchRows + `ALTER TABLE @ DROP note`, after: secretColumns{"@": ""}},
	{name: "column_and_back", ddl: `ALTER TABLE @ RENAME ssn TO tax;` + touchRows + `ALTER TABLE @ RENAME tax TO ssn`, after: secretColumns{"@": "ssn"}},
	{name: "root_and_back", table: partitionedSSN, ddl: `ALTER TABLE @ RENAME ssn TO tax;` + touchRows + `ALTER TABLE @ RENAME tax TO ssn`, after: secretColumns{"@": "ssn"}},
	{name: "swap_and_back", ddl: swapSSNNote + touchRows + swapSSNNote, after: secretColumns{"@": "ssn"}},
	{name: "rename_drop", ddl: `ALTER TABLE @ RENAME ssn TO tax;` + touchRows + `ALTER TABLE @ DROP tax`, after: secretColumns{"@": ""}},
	{name: "replace_column", ddl: `ALTER TABLE @ RENAME ssn TO ssn_old; ALTER TABLE @ ADD ssn text; UPDATE @ SET ssn = ssn_old; ALTER TABLE @ DROP ssn_old`,
		after: secretColumns{"@": "ssn"}},

	// The exclusion is not in doubt.
	{name: "drop_column", ddl: `ALTER TABLE @ DROP ssn`, after: secretColumns{"@": ""}, flows: true},
	{name: "drop_add", ddl: `ALTER TABLE @ DROP ssn, ADD ssn text DEFAULT 'canary of @'`, after: secretColumns{"@": "ssn"}, flows: true},
	{name: "add_another", ddl: `ALTER TABLE @ ADD extra text; UPDATE @ SET extra = 'plain'`, after: secretColumns{"@": "ssn"}, flows: true},
	{name: "rename_another", ddl: `ALTER TABLE @ RENAME note TO remark`, after: secretColumns{"@": "ssn"}, flows: true},
	{name: "drop_another", ddl: `ALTER TABLE @ DROP note`, after: secretColumns{"@": "ssn"}, flows: true},
	{name: "recreate", ddl: `DROP TABLE @; CREATE TABLE @ (ssn text DEFAULT 'canary of @', note text, n int, id int PRIMARY KEY);` + ssnRows,
		after: secretColumns{"@": "ssn"}, flows: true},
	{name: "new_partition", table: partitionedSSN, ddl: `CREATE TABLE @_new PARTITION OF @ DEFAULT; INSERT INTO @ (id) VALUES (31); ALTER TABLE @_low RENAME TO @_lower`,
		after: secretColumns{"@": "ssn"}, flows: true},
}

// blocks is the HCL that excludes the columns.
func (s secretColumns) blocks() string {
	var hcl strings.Builder
	for _, table := range slices.Sorted(maps.Keys(s)) {
		if s[table] != "" {
			fmt.Fprintf(&hcl, "table %q { exclude_columns = [\"%s\"] }\n", withSchema(table), strings.ReplaceAll(s[table], " ", `", "`))
		}
	}
	return hcl.String()
}

// queries select the other columns of each table.
func (s secretColumns) queries(e *harness.Env) map[string]string {
	e.T.Helper()
	return harness.Query[map[string]string](e, `SELECT json_object_agg(key, (SELECT format('SELECT %s FROM %s', string_agg(attname, ', '), key)
		FROM pg_attribute WHERE attrelid = key::regclass AND attnum > 0 AND NOT attisdropped AND attname <> ALL (string_to_array(secret, ' '))))
		FROM unnest($1::text[], $2::text[]) AS t (key, secret)`, slices.Sorted(maps.Keys(s)), s.inOrder())
}

func (s secretColumns) inOrder() (columns []string) {
	for _, table := range slices.Sorted(maps.Keys(s)) {
		columns = append(columns, s[table])
	}
	return columns
}

func (s secretColumns) write(e *harness.Env) {
	e.T.Helper()
	var sql strings.Builder
	for table := range s {
		sql.WriteString(harness.OnTable(table, touchRows))
	}
	e.Exec(sql.String())
}

// createExclusionCases returns the secret columns before and after the DDL.
func createExclusionCases(e *harness.Env) (before, after secretColumns) {
	e.T.Helper()
	before, after = secretColumns{}, secretColumns{}
	for _, c := range exclusionCases {
		e.Exec(harness.OnTable(c.name, cmp.Or(c.table, withSSN)))
		before[harness.OnTable(c.name, cmp.Or(c.before, "@"))] = "ssn"
		for table, columns := range c.after {
			after[harness.OnTable(c.name, table)] = columns
		}
	}
	e.Config.Tables, e.Config.Connector, e.Rebackfills = []string{"*.*"}, before.blocks(), 10
	return before, after
}

// migrateExclusionCases writes to each table under its old names, and then under its new ones.
func migrateExclusionCases(e *harness.Env, before, after secretColumns) {
	e.T.Helper()
	before.write(e)
	for _, c := range exclusionCases {
		e.Exec(harness.OnTable(c.name, c.ddl))
	}
	after.write(e)
}

// expectDeliveredWithoutSecrets expects each table to be delivered, and its topic to have
// all other columns, at the latest after the backfill that status asks for.
func expectDeliveredWithoutSecrets(e *harness.Env, secrets secretColumns) {
	e.T.Helper()
	var outdated []string
	for table, report := range e.ReadTableReports() {
		if report.Problem.Reason != "" {
			e.T.Errorf("%s is not delivered though the file is right: %+v", table, report.Problem)
			delete(secrets, table)
		} else if _, exists := secrets[table]; exists && report.NeedsBackfill != "" {
			outdated = append(outdated, table)
		}
	}
	backfillAndPrune(e, outdated)
	secrets.write(e)
	e.Drain()
	for table, err := range e.CompareAll(secrets.queries(e)) {
		e.T.Errorf("the topic of %s is wrong: %.400v", table, err)
	}
	e.ExpectNoSecretInAnyTopic("with the new file")
}

func TestHazardExclusionFollowsTheData(t *testing.T) {
	t.Parallel()
	for _, m := range harness.Sized([]migration{{live: true}, {allTables: true}, {upgrade: true}}, everyMigration) {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			before, after := createExclusionCases(e)
			m.firstRun(e)
			m.stopsTables = true
			m.run(e, func() { migrateExclusionCases(e, before, after) })
			after.write(e)
			e.DrainLeavesOut() // a restart forgets nothing
			e.ExpectNoSecretInAnyTopic("with the old file")

			reports := e.ReadTableReports()
			for _, c := range exclusionCases {
				if problem := reports[c.name].Problem; c.flows && problem.Reason != "" {
					t.Errorf("%s is not delivered: %+v", c.name, problem)
				}
				if c.stopped == "" {
					continue
				}
				table := harness.OnTable(c.name, c.stopped)
				columns := strings.Fields(c.after[c.stopped])
				if problem := reports[table].Problem; problem.Reason == "" {
					t.Errorf("status does not say that %s is not delivered", table)
				} else if !strings.Contains(problem.Remedy, withSchema(table)) || !strings.Contains(problem.Remedy, strconv.Quote(columns[0])) {
					t.Errorf("the advice for %s is %q", table, problem.Remedy)
				}
			}

			after.write(e)
			e.Config.Connector = after.blocks()
			e.Drain()
			expectDeliveredWithoutSecrets(e, after)
		})
	}
}

// The new file comes with the migration, so it no longer has the names that the backlog uses.
func TestHazardExclusionChangesWithTheMigration(t *testing.T) {
	t.Parallel()
	for _, m := range harness.Sized([]migration{{}}, []migration{{}, {allTables: true}, {upgrade: true}}) {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			before, after := createExclusionCases(e)
			m.firstRun(e)
			migrateExclusionCases(e, before, after)
			e.Config.Connector = after.blocks()
			e.Drain()
			expectDeliveredWithoutSecrets(e, after)
		})
	}
}

// Each DDL holds its lock until the next chunk, which selects columns by name, waits for it.
func TestHazardExclusionDuringTheBackfill(t *testing.T) {
	t.Parallel()
	for _, c := range exclusionCases {
		if !slices.Contains([]string{"swap_columns", "take_a_name", "rename_table"}, c.name) {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(harness.OnTable(c.name, withSSN+`INSERT INTO @ (id) SELECT generate_series(100, 900)`))
			e.Config.Connector, e.Rebackfills = secretColumns{c.name: "ssn"}.blocks()+harness.Paced(5, 20), 4
			p := e.Start()
			e.AwaitCopying(c.name)
			locker := e.OpenTransaction(`LOCK TABLE ` + c.name)
			e.AwaitSQL(`SELECT count(*) > 0 FROM pg_locks WHERE NOT granted AND relation = $1::regclass`, c.name)
			e.ExecOn(locker, harness.OnTable(c.name, c.ddl+`; COMMIT`))
			stopped := harness.OnTable(c.name, c.stopped)
			e.AwaitStatus("what became of "+stopped, func(s harness.ConnectorStatus) bool {
				return s.Table(stopped).Problem.Reason != "" || slices.ContainsFunc(e.Read(e.Topic(stopped)), harness.HasSecret)
			})
			p.Stop()
			e.ExpectNoSecretInAnyTopic("with the old file")

			after := secretColumns{stopped: c.after[c.stopped]}
			e.Config.Connector = after.blocks()
			e.Drain()
			expectDeliveredWithoutSecrets(e, after)
		})
	}
}

// A table that is named outright halts the connector instead, before the change is delivered.
func TestHazardExclusionOfANamedTable(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OnTable("users", withSSN))
	before, after := secretColumns{"users": "ssn"}, secretColumns{"users": "ssn ssn_old"}
	e.Config.Tables, e.Config.Connector, e.Rebackfills = []string{"public.users"}, before.blocks(), 2
	e.Drain()
	before.write(e)
	e.Exec(`ALTER TABLE users RENAME ssn TO ssn_old; ALTER TABLE users ADD ssn text; UPDATE users SET ssn = ssn_old`)
	harness.Says(t, fmt.Sprint(e.RunCheck(1).Errors), "ssn_old")
	for range 2 {
		e.DrainHalts("table_unsupported", "ssn_old")
	}
	for _, command := range [][]string{{"backfill", "public.users"}, {"recover", "--yes"}, {"run", "--drain"}} {
		e.Spawn(command...).Wait() // each may refuse
	}
	e.ExpectNoSecretInAnyTopic("with the old file")
	e.Config.Connector = after.blocks()
	e.Drain()
	expectDeliveredWithoutSecrets(e, after)
}

func TestHazardExclusionIsLiftedOnPurpose(t *testing.T) {
	t.Parallel()
	for _, m := range []migration{{}, {upgrade: true}} {
		t.Run(m.String(), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(harness.OnTable("no_block", withSSN) + harness.OnTable("shorter_list", withSSN) + harness.OnTable("parts", partitionedSSN))
			before := secretColumns{"no_block": "ssn", "shorter_list": "ssn note", "parts": "ssn"}
			e.Config.Connector, e.Rebackfills = before.blocks(), 1
			m.firstRun(e)
			before.write(e)
			after := secretColumns{"no_block": "", "shorter_list": "note", "parts": ""}
			e.Config.Connector = after.blocks()
			e.Run(0, "backfill", "public.*")
			e.Drain()

			// What was lifted does not follow the table either.
			e.Config.Tables = append(e.Config.Tables, "public.detached")
			e.Exec(`ALTER TABLE no_block RENAME TO renamed; ALTER TABLE parts DETACH PARTITION parts_odd; ALTER TABLE parts_odd RENAME TO detached`)
			e.Drain()
			for table, err := range e.CompareAll(secretColumns{"renamed": "", "shorter_list": "note", "detached": ""}.queries(e)) {
				t.Errorf("the topic of %s is wrong: %v", table, err)
			}
			e.ExpectFolds("no_block", "TABLE renamed")
		})
	}
}
