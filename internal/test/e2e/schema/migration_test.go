package schema

import (
	"fmt"
	"strings"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// migration is the circumstances in which a test's DDL runs.
type migration struct {
	// live says that the connector runs meanwhile.
	live bool
	// allTables says that the publication is FOR ALL TABLES, and so partitions stream under their own names.
	allTables bool
	// viaRoot has them stream under their root's name all the same.
	viaRoot bool
	// upgrade says that the last run before the DDL was one of the released binary.
	upgrade bool
	// stopsTables says that the DDL leaves some table undelivered.
	stopsTables bool
}

func (m migration) String() string {
	name := "stopped"
	if m.live {
		name = "running"
	}
	if m.allTables {
		name += " on all tables"
	}
	if m.upgrade {
		name += " after the release"
	}
	return name
}

var everyMigration = []migration{
	{}, {live: true}, {allTables: true}, {live: true, allTables: true},
	{upgrade: true, live: true}, {upgrade: true}, {upgrade: true, allTables: true},
}

// firstRun delivers the tables as they are before the DDL.
func (m migration) firstRun(e *harness.Env) {
	e.T.Helper()
	if m.allTables {
		e.Admin(fmt.Sprintf(`CREATE PUBLICATION %s FOR ALL TABLES WITH (publish_via_partition_root = %t)`, e.Slot(), m.viaRoot))
	}
	e.UseRelease(m.upgrade)
	e.Drain()
	e.UseRelease(false)
}

// run calls ddl, and then drains the connector.
func (m migration) run(e *harness.Env, ddl func()) {
	e.T.Helper()
	if m.live {
		p := e.Start()
		p.AwaitLog("streaming")
		ddl()
		e.AwaitCatalogPoll()
		p.Stop()
	} else {
		ddl()
	}
	if m.stopsTables {
		e.DrainLeavesOut()
	} else {
		e.Drain()
	}
}

// withSchema is the name that the file and the commands take.
func withSchema(table string) string {
	if strings.Contains(table, ".") {
		return table
	}
	return "public." + table
}

// backfillAndPrune repairs the tables' topics, and returns the reports after that.
func backfillAndPrune(e *harness.Env, tables []string) map[string]harness.TableReport {
	e.T.Helper()
	if len(tables) > 0 {
		args := []string{"backfill", "--prune"}
		for _, table := range tables {
			args = append(args, withSchema(table))
		}
		e.Run(0, args...)
		e.Drain()
	}
	return e.ReadTableReports()
}
