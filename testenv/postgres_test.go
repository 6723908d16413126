package testenv

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestMain(m *testing.M) { Main(m) }

func query[T any](t *testing.T, url, sql string) T {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	var value T
	must(t, conn.QueryRow(t.Context(), sql).Scan(&value))
	return value
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	p := NewPostgres(t, "work_mem = 5MB")
	db := p.NewDatabase(t)
	for _, fact := range []string{
		"(SELECT rolreplication AND NOT rolsuper FROM pg_roles WHERE rolname = current_user)",
		"pg_current_xact_id()::text::bigint >> 32 > 0",
		"current_setting('work_mem') = '5MB'",
		"timestamptz '2020-01-01 Asia/Tokyo' < '2020-01-01'",
		"pg_create_logical_replication_slot('s', 'pgoutput') IS NOT NULL",
	} {
		if !query[bool](t, db.URL, "SELECT "+fact) {
			t.Errorf("not so: %s", fact)
		}
	}

	const identifier = "SELECT system_identifier FROM pg_control_system()"
	before := query[int64](t, db.AdminURL, identifier)
	p.Crash()
	must(t, p.Start())
	must(t, p.Restart())
	if slots := query[int](t, db.URL, "SELECT count(*) FROM pg_replication_slots"); slots != 1 {
		t.Errorf("%d slots after a crash and a restart, want 1", slots)
	}
	must(t, p.Replace())
	if query[int64](t, p.URL("postgres"), identifier) == before {
		t.Error("a replaced cluster kept its system identifier")
	}
}
