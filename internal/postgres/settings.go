package postgres

// The settings are joined with pg_settings, so that one which a version lacks is
// left out.
const (
	setStart = `SELECT pg_catalog.set_config('search_path', 'pg_catalog', false);
SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
	-- How values are printed and parsed.
	('TimeZone', 'UTC'), ('DateStyle', 'ISO, YMD'), ('IntervalStyle', 'postgres'),
	('extra_float_digits', '3'), ('bytea_output', 'hex'),
	('xmloption', 'content'), ('array_nulls', 'on'), ('quote_all_identifiers', 'off'),
	('standard_conforming_strings', 'on'),
	-- It says what a money value means, so it is kept. Setting it keeps a reload from changing it.
	('lc_monetary', current_setting('lc_monetary')),
	-- A policy must fail a read, not shorten it.
	('row_security', 'off'),
	('default_transaction_isolation', 'read committed'), ('default_transaction_read_only', 'off'),
	-- Our own commits never wait for a standby.
	('synchronous_commit', 'local'),
	('statement_timeout', '0'), ('transaction_timeout', '0'), ('idle_session_timeout', '0'),
	-- Chunks and TOAST values are found through the key's index.
	('enable_indexscan', 'on'), ('enable_nestloop', 'on'),
	('jit', 'off'), ('max_parallel_workers_per_gather', '0'),`
	setEnd = `
) wanted(name, value) USING (name)`

	// The server ends the session of a frozen or lost process, and its locks.
	querySettings = setStart + `
	('lock_timeout', '2s'), ('idle_in_transaction_session_timeout', '2min'), ('tcp_user_timeout', '90s')` + setEnd

	// Creating a slot waits for open transactions, and a stream for Kafka, as
	// long as they take. The slot of a lost process is free within 20 seconds.
	replicationSettings = setStart + `
	('lock_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('tcp_user_timeout', '0'),
	('wal_sender_timeout', (SELECT least(nullif(setting::int, 0), 20000)::text FROM pg_settings WHERE name = 'wal_sender_timeout'))` + setEnd
)
