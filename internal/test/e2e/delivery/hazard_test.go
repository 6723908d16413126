package delivery

import (
	"github.com/pgsource/pgsource/internal/test/harness"
)

func slotPosition(e *harness.Env) int64 {
	e.T.Helper()
	return harness.Query[int64](e, `SELECT (confirmed_flush_lsn - '0/0')::int8 FROM pg_replication_slots WHERE slot_name = $1`, e.Slot())
}
