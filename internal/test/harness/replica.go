package harness

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/testenv"
)

// Replica is a standby of a test's server. Its Env's queries go to the standby.
type Replica struct {
	*Env
	Primary *Env
}

// NewReplica starts one that cancels at once a query that is in the way of its replay.
func NewReplica(e *Env, slot string, settings ...string) Replica {
	settings = append([]string{"max_standby_streaming_delay = 0", "wal_retrieve_retry_interval = 200ms", "wal_receiver_status_interval = 1s"}, settings...)
	return Replica{e.QueriesOn(e.Postgres.NewStandby(e.T, slot, settings...)), e}
}

// QueriesOn returns an Env whose queries go to a copy of its server.
func (e *Env) QueriesOn(server *testenv.Postgres) *Env {
	other, db := *e, *e.DB
	db.URL, db.AdminURL = strings.Replace(db.URL, e.Postgres.Addr, server.Addr, 1), server.URL(db.Name)
	other.Postgres, other.DB = server, &db
	return &other
}

// Backfill is a backfill block that reads on the standby, with further settings.
func (r Replica) Backfill(settings ...string) string {
	return fmt.Sprintf("backfill {\nurl = %q\n%s\n}\n", r.DB.URL, strings.Join(settings, "\n"))
}

// Control runs a statement as the superuser, again if a conflict with recovery cancels
// it, and for as long as it yields false.
func (r Replica) Control(sql string, args ...any) {
	r.T.Helper()
	r.Eventually(func() error {
		ctx := r.T.Context()
		conn, err := pgx.Connect(ctx, r.DB.AdminURL+"&default_query_exec_mode=exec")
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		rows, _ := conn.Query(ctx, sql, args...) // CollectRows returns its error
		values, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) { return string(row.RawValues()[0]), nil })
		if err == nil && slices.Contains(values, "f") {
			return fmt.Errorf("still false: %s", sql)
		}
		return err
	})
}

// Pause stops the standby's replay.
func (r Replica) Pause() {
	r.Control("SELECT pg_wal_replay_pause()")
	r.Control("SELECT pg_get_wal_replay_pause_state() = 'paused'")
}

// Resume undoes Pause.
func (r Replica) Resume() { r.Control("SELECT pg_wal_replay_resume()") }

// Set changes a setting of the standby, and waits until it applies.
func (r Replica) Set(name, value string) {
	r.Control(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	r.Control("SELECT pg_reload_conf()")
	r.Control("SELECT current_setting($1) = $2", name, value)
}

// Delay makes the standby replay each commit that much later.
func (r Replica) Delay(d time.Duration) {
	r.Control(fmt.Sprintf("ALTER SYSTEM SET recovery_min_apply_delay = %d", d.Milliseconds()))
	r.Control("SELECT pg_reload_conf()")
}

// CatchUp waits until all that the primary has committed is visible.
func (r Replica) CatchUp() {
	r.Control("SELECT pg_last_wal_replay_lsn() >= $1::pg_lsn", Query[string](r.Primary, "SELECT pg_current_wal_flush_lsn()::text"))
}

// NewDecodingPrimary is the chosen version if its standbys can stream, and else a later one.
func NewDecodingPrimary(t *testing.T) *Env {
	if testenv.SharedPostgres(t).Major >= 16 {
		return NewPrivate(t)
	}
	return NewOn(t, Servers{Postgres: testenv.NewPrimary(t)})
}

// AwaitSlot gives a standby the activity that it needs to create a slot.
func (r Replica) AwaitSlot() {
	r.Primary.Await("the slot on the standby", func() bool {
		r.Primary.Admin("SELECT pg_log_standby_snapshot()")
		return Query[bool](r.Env, "SELECT count(confirmed_flush_lsn) > 0 FROM pg_replication_slots WHERE active")
	})
}
