package source

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/pgsource/pgsource/internal/engine/ask"
	"github.com/pgsource/pgsource/internal/postgres"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// join is when a table was first seen to be in the publication as it is now.
type join struct {
	membership string
	// next was the next transaction id.
	next uint64
}

// replayed returns how far a standby has replayed, and 0 for a primary.
func (s *Source) replayed(ctx context.Context, conn *pgx.Conn) (lsn wal.LSN, err error) {
	if !s.config.Postgres.Standby {
		return 0, nil
	}
	if err := conn.QueryRow(ctx, `SELECT `+postgres.ReplayedSQL).Scan(&lsn); err != nil {
		return 0, fmt.Errorf("read how far the standby has replayed: %w", err)
	}
	return lsn, nil
}

// nextXIDSQL goes by age(), which counts from the next transaction id. A snapshot's xmax is
// not that id: transactions that are open can lie above it.
const nextXIDSQL = `SELECT xmax::text::bigint + age(xmax::xid) FROM pg_snapshot_xmax(pg_current_snapshot()) xmax`

// placeOnStandby completes a poll that was begun when a standby had replayed up to before.
// Such a server shows neither the primary's open transactions nor their locks.
func (s *Source) placeOnStandby(ctx context.Context, conn *pgx.Conn, poll *ask.Poll, before wal.LSN) (err error) {
	if before == 0 {
		return nil
	}
	if poll.Horizon, err = snapshot.Parse(poll.Snapshot, before, poll.At); err != nil {
		return err
	}
	var next uint64
	if err := conn.QueryRow(ctx, nextXIDSQL).Scan(&next); err != nil {
		return fmt.Errorf("read the next transaction id: %w", err)
	}
	joins := make(map[uint32]join, len(poll.Tables))
	for _, def := range poll.Tables {
		j, known := s.polls.joins[def.OID]
		if !known || j.membership != def.Membership {
			j = join{def.Membership, next}
		}
		joins[def.OID], def.Joined = j, j.next
		if poll.Writers != nil && poll.Horizon.Replay.Xmin < j.next {
			for _, leaf := range def.Leaves {
				poll.Writers[leaf.OID] = []string{"any transaction that was open when the table joined"}
			}
		}
	}
	s.polls.joins = joins
	return nil
}
