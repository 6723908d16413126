package postgres

const (
	// ReplayedSQL is an expression for how far a standby has replayed. It is NULL on a primary.
	ReplayedSQL = `CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() END`
	// FlushedSQL is an expression for how far the server can stream.
	FlushedSQL = `coalesce(` + ReplayedSQL + `, pg_current_wal_flush_lsn())`
	// ReplayingSQL is ReplayedSQL for a position above every commit that is visible. A commit
	// shows before the replay position moves past it, so unless the standby has nothing left
	// to replay, this lies within the next record.
	ReplayingSQL = `CASE WHEN pg_is_in_recovery() THEN
		(SELECT lsn + (lsn IS DISTINCT FROM pg_last_wal_receive_lsn())::int::numeric FROM pg_last_wal_replay_lsn() lsn) END`
)
