package operate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// refusing replaces a built-in function by one that fails while a condition holds.
func refusing(function, condition string) string {
	return fmt.Sprintf(`SET allow_system_table_mods = on; ALTER FUNCTION %s RENAME TO real_%[1]s;
		CREATE FUNCTION pg_catalog.%[1]s() RETURNS pg_lsn LANGUAGE plpgsql AS $$ BEGIN
			IF %s THEN RAISE feature_not_supported; END IF; RETURN real_%[1]s(); END $$;`, function, condition)
}

// imitations have the settings by which each provider is known, and the fixes that its manual gives.
var imitations = []struct {
	name, setting, sql   string
	logical, replication string
}{
	{"Amazon RDS", "rds.logical_replication", "", "rds.logical_replication to 1 in the instance's parameter group", "GRANT rds_replication TO"},
	{
		"Amazon Aurora", "rds.logical_replication",
		`CREATE FUNCTION aurora_version() RETURNS text RETURN '15.4.0';` + refusing("pg_current_wal_flush_lsn", "current_setting('wal_level') <> 'logical'"),
		"rds.logical_replication to 1 in the DB cluster parameter group", "GRANT rds_replication TO",
	},
	{"Cloud SQL", "cloudsql.logical_decoding", "", "flag cloudsql.logical_decoding to on", " REPLICATION;"},
	{"Azure", "azure.extensions", "", "server parameter wal_level to logical", " REPLICATION;"},
	{"Supabase", "supautils.reserved_roles", "", "ask Supabase's support", " REPLICATION;"},
	{"Neon", "neon.timeline_id", "", "enable logical replication", "create a role in the Neon Console"},
}

func TestFixesSuitTheProvider(t *testing.T) {
	t.Parallel()
	// Roles belong to the server and the settings to a database, so one server can imitate them all.
	plain := harness.NewPrivate(t, "wal_level = replica", "max_replication_slots = 0")
	plain.Admin(`CREATE ROLE rds_superuser; CREATE ROLE rds_replication; CREATE ROLE cloudsqlsuperuser; CREATE ROLE azure_pg_admin;
		CREATE ROLE supabase_admin; CREATE ROLE neon_superuser`)
	plain.Exec(harness.OneItem)
	services := make([]*harness.Env, len(imitations))
	for i, p := range imitations {
		e := harness.NewOn(t, harness.Servers{Postgres: plain.Postgres})
		e.Exec(harness.OneItem)
		e.Admin(fmt.Sprintf("ALTER DATABASE %s SET %s = 'off'; %s", e.Name, p.setting, p.sql))
		services[i] = e
		useBareRole(e, "_bare", "")
		text, script := e.Run(1, "check").Stdout(), e.Run(1, "check", "--sql").Stdout()
		harness.Says(t, text, "PostgreSQL runs on "+p.name, p.logical, p.replication, "no replication slot is free")
		harness.Says(t, script, p.logical, p.replication, "CREATE PUBLICATION")
		if strings.Contains(text+script, "ALTER SYSTEM") || strings.Contains(text, "does not tell") {
			t.Errorf("%s:\n%s\n%s", p.name, text, script)
		}
		e.DrainHalts("source_unsuitable", p.logical)
	}

	// The roles alone, as after the restore of a dump, make no provider. Here the script sets all that is needed.
	harness.Says(t, runScript(plain, 0), "ALTER SYSTEM SET wal_level = logical;", "Restart PostgreSQL")
	plain.Must(plain.Postgres.Restart())
	plain.RunCheck(0)

	for i, e := range services {
		e.DrainHalts("access_denied", imitations[i].replication)
	}

	// Aurora's master user is no superuser. What rds_replication does there, the attribute does here.
	aurora := services[1]
	aurora.Admin("GRANT rds_replication TO " + aurora.Name + " WITH ADMIN OPTION")
	if out, err := psql(aurora, aurora.DB.URL, aurora.Run(0, "check", "--sql").Stdout()); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	aurora.AwaitSQL("pg_has_role($1::name, 'rds_replication', 'MEMBER')", aurora.Name+"_bare")
	aurora.Admin("ALTER ROLE " + aurora.Name + "_bare REPLICATION")
	aurora.RunCheck(0)
	aurora.Drain()
	aurora.Converged("items")

	aurora.Admin(refusing("pg_current_wal_insert_lsn", "true") + "REVOKE ALL ON pg_locks FROM PUBLIC")
	harness.Says(t, aurora.Run(1, "check").Stdout(), "does not tell its WAL position", "ask the support of Amazon Aurora to run: GRANT SELECT ON pg_locks")
}
