package standby

import (
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/postgres"
	"github.com/pgsource/pgsource/testenv"
	"github.com/pgsource/pgsource/wal"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, server *testenv.Postgres, statements ...string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), server.URL("postgres"))
	must(t, err)
	t.Cleanup(func() { postgres.Close(conn) })
	for _, sql := range statements {
		_, err := conn.Exec(t.Context(), sql)
		must(t, err)
	}
	return conn
}

func TestNoSessionWhileAStandbyIsBehindWhatItHasShown(t *testing.T) {
	ctx, primary := t.Context(), testenv.NewPostgres(t)
	replica := primary.NewStandby(t, "standby", "bgwriter_lru_maxpages = 0")
	source := connect(t, primary, "CREATE TABLE a ()", "CREATE TABLE b ()")
	written, err := wal.Flushed(ctx, source)
	must(t, err)
	server, err := postgres.ServerID(ctx, source)
	must(t, err)
	link := NewLink(&config.Connector{
		Postgres: config.Postgres{URL: config.NewSecret(primary.URL("postgres"))},
		Backfill: config.Backfill{URL: new(config.NewSecret(replica.URL("postgres")))},
	}, server, hclog.NewNullLogger())
	defer link.Close()
	session := link.Session()
	defer session.Close()
	conn, err := session.Conn(ctx)
	must(t, err)
	replay, err := Await(ctx, conn, written, "")
	must(t, err)
	must(t, link.Vouch(ctx, replay.Replayed))

	connect(t, replica, "ALTER SYSTEM SET recovery_min_apply_delay = '1h'")
	replica.Crash()
	must(t, replica.Start())
	session.Close()
	if _, err := session.Conn(ctx); err == nil || !strings.Contains(err.Error(), "has restarted") {
		t.Fatalf("a standby that has gone back gave: %v", err)
	}

	_, err = Await(ctx, connect(t, replica, "ALTER SYSTEM RESET recovery_min_apply_delay", "SELECT pg_reload_conf()"), replay.Replayed, "")
	must(t, err)
	_, err = session.Conn(ctx)
	must(t, err)
}

func TestMismatch(t *testing.T) {
	source := wal.Source{System: "1", Database: "shop", Timeline: 2}
	if halt := mismatch(source, source); halt != nil {
		t.Errorf("the same history gave: %v", halt)
	}
	for want, found := range map[string]wal.Source{
		"reaches cluster 9":        {System: "9", Database: "shop", Timeline: 2},
		`reaches database "other"`: {System: "1", Database: "other", Timeline: 2},
		"has been promoted":        {System: "1", Database: "shop", Timeline: 3},
		"has stayed on timeline 1": {System: "1", Database: "shop", Timeline: 1},
	} {
		if halt := mismatch(found, source); halt == nil || !strings.Contains(halt.Detail, want) {
			t.Errorf("%+v gave %v, want %q", found, halt, want)
		}
	}
}
