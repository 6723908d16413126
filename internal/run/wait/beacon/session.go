package beacon

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/postgres"
	"github.com/pgsource/pgsource/internal/run/wait"
)

// maxQueryBytes is what pg_stat_activity shows of a query by default.
const maxQueryBytes = 1023

// session sends a notice as a comment in a query, which the same role can read in
// pg_stat_activity. It writes nothing, so it also works with read_only.
type session struct{ postgres.Session }

func newSession(c *config.Connector) *session { return &session{postgres.Session{Connector: c}} }

func (s *session) send(ctx context.Context, n wait.Notice) error {
	query, err := encodeQuery(s.Connector.Postgres.Slot, n)
	if err != nil {
		return err
	}
	conn, err := s.Conn(ctx)
	if err != nil {
		return err
	}
	return conn.PgConn().Exec(ctx, query).Close()
}

func (s *session) withdraw(context.Context) { s.Close() }

func queryPrefix(slot string) string {
	return fmt.Sprintf("SELECT -- pgsource waits %08x ", crc32.ChecksumIEEE([]byte(slot)))
}

// encodeQuery shortens the notice until it fits. Base64 keeps any text from ending
// the comment, and suits every database encoding.
func encodeQuery(slot string, n wait.Notice) (string, error) {
	for waits, characters := min(len(n.Waits), 3), maxCharacters; ; characters = characters * 9 / 10 {
		if characters < 100 && waits > 1 {
			waits, characters = waits-1, maxCharacters
		}
		data, err := json.Marshal(n.Clipped(waits, characters))
		if err != nil {
			return "", fmt.Errorf("encode the waits: %w", err)
		}
		if query := queryPrefix(slot) + base64.StdEncoding.EncodeToString(data); len(query) <= maxQueryBytes {
			return query, nil
		}
	}
}

func decodeQuery(slot, query string) (n wait.Notice, ok bool) {
	data, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(query, queryPrefix(slot)))
	if err != nil || json.Unmarshal(data, &n) != nil {
		return wait.Notice{}, false
	}
	return n.Clipped(maxWaits, maxCharacters), true
}

// ReadSessions returns the notices that sessions of our own role are renewing.
func ReadSessions(ctx context.Context, conn *pgx.Conn, slot string) (notices []wait.Notice, err error) {
	rows, _ := conn.Query(ctx, `
		SELECT query FROM pg_stat_activity
		WHERE datname = current_database() AND usename = session_user AND starts_with(query, $1)
			AND query_start > clock_timestamp() - make_interval(secs => $2)
		LIMIT $3`, queryPrefix(slot), lifetime.Seconds(), maxProcesses) // CollectRows returns the error
	queries, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return nil, fmt.Errorf("read pg_stat_activity: %w", err)
	}
	for _, query := range queries {
		if n, ok := decodeQuery(slot, query); ok {
			notices = append(notices, n)
		}
	}
	return notices, nil
}
