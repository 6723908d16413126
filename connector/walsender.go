package connector

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/run/wait"
)

// senderCheckEvery spaces the checks of a walsender that was idle at the last one.
const senderCheckEvery = 3 * time.Second

// senderWatch names the waits that are inside the server, where no step of ours is
// under way: the walsender has WAL before it, and sends nothing to commit.
type senderWatch struct {
	*epoch
	commits uint64
	checked time.Time
	waiting *wait.Entry
}

// check is to be called every second. It asks the server only while nothing is committed.
func (s *senderWatch) check(ctx context.Context, conn *pgx.Conn) error {
	if commits := s.Status().Commits; commits != s.commits {
		s.commits, s.checked = commits, time.Time{}
		s.end()
		return nil
	}
	if s.waiting == nil && time.Since(s.checked) < senderCheckEvery {
		return nil
	}
	s.checked = time.Now()
	query, cancel := context.WithTimeout(ctx, controlTimeout)
	defer cancel()
	var event string
	err := conn.QueryRow(query, `SELECT coalesce(min(coalesce(wait_event, 'running')), '') FROM pg_stat_activity
		WHERE pid = $1 AND usename = session_user`, s.stream.PID).Scan(&event)
	if err != nil && !fault.Refused(err) { // a role may be denied the view
		return fmt.Errorf("read what the walsender is doing: %w", err)
	}
	detail := senderWait(event)
	if detail == "" {
		s.end()
		return nil
	}
	if s.waiting == nil {
		s.waiting = wait.Begin(ctx, wait.Wait{})
	}
	s.waiting.Explain(wait.Postgres, detail)
	return nil
}

func (s *senderWatch) end() {
	s.waiting.End()
	s.waiting = nil
}

// senderWait returns "" for a walsender that has caught up, or that waits for us to read.
func senderWait(event string) string {
	switch {
	case event == "" || strings.HasPrefix(event, "WalSender"):
		return ""
	case event == "WaitForStandbyConfirmation":
		return "the standbys in synchronized_standby_slots to confirm the changes"
	case event == "relation":
		return "PostgreSQL to decode its WAL, which is blocked by a lock on a system catalog"
	}
	return "PostgreSQL to decode its WAL, which takes time for a large transaction or after a restart"
}
