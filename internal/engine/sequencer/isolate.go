package sequencer

import (
	"errors"
	"time"

	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/record"
)

// A table that was set aside is tried again after firstRetry, and then half as often
// each time, up to maxRetry.
const (
	firstRetry = 5 * time.Second
	maxRetry   = 5 * time.Minute
	// leftOutLogEvery spaces the log's lines on one table's rows. Each row has its notice.
	leftOutLogEvery = time.Minute
)

func backoff(failures int) time.Duration { return min(firstRetry<<min(failures, 10), maxRetry) }

// errSetAside says that a step has ended because its table was set aside.
var errSetAside = errors.New("the table was set aside")

// leaveOutRow takes the failure of an event. If only its row is at fault, and the file
// allows it, a notice goes out in its place. Otherwise it returns the failure.
func (ts *tableSet) leaveOutRow(t *table, encoder *record.Encoder, ev *record.Event, failure error) error {
	cause, ok := errors.AsType[*record.ValueError](failure)
	switch {
	case !ok:
		return failure
	case !ts.config.Isolate:
		return tables.SuggestIsolate(cause.Halt)
	}
	ts.out.put(encoder.Notice(tables.ErrorsTopic(ts.config).Name, ev, cause, ts.now))
	count := &t.stored.History.LeftOut
	count.Total, count.Open, count.Reason = count.Total+1, count.Open+1, cause.Reason
	ts.save(t)
	if ts.now.Sub(t.leftOutLogged) >= leftOutLogEvery {
		t.leftOutLogged = ts.now
		ts.log.Error("left out a row that cannot be delivered", "table", t.stored.Name, "reason", cause.Reason, "detail", cause.Detail,
			"remedy", cause.Remedy, "notices", tables.ErrorsTopic(ts.config).Name)
	}
	return nil
}

// setAside takes a failure that is one table's own. If it is a halt, and the file allows
// it, the table is retired for a while, and the result is errSetAside. When it comes
// back it is backfilled and pruned. Otherwise the result is the failure.
func (ts *tableSet) setAside(t *table, failure error) error {
	halt := fault.As(failure)
	switch {
	case halt == nil || halt.Reason == fault.Internal || halt.Reason == fault.SnapshotProgressInvalid:
		return failure
	case !ts.config.Isolate:
		return tables.SuggestIsolate(halt)
	}
	retry := &t.stored.History.Retry
	retry.At = ts.timestamp().Add(backoff(retry.Failures))
	retry.Failures, t.failedHere = retry.Failures+1, true
	ts.retire(t, halt, "")
	ts.save(t)
	return errSetAside
}

// resting reports whether a table that was set aside is not yet to be tried again. A
// start of the process tries it at once, since the operator may have fixed the cause.
func (ts *tableSet) resting(t *table) bool {
	retry := t.stored.History.Retry
	return ts.config.Isolate && t.stored.Idle && t.stored.Problem != nil && ts.now.Before(retry.At) && (t.failedHere || ts.reconnected)
}

// refuse sets aside the tables whose topic refused the last epoch's records.
func (ts *tableSet) refuse(halt *fault.Halt) {
	for _, t := range ts.inOrder() {
		if t.stored.Topic == halt.Topic && !t.stored.Idle && !t.route.Outbox { // each of its events gets a notice instead
			_ = ts.setAside(t, halt) // only a connector that isolates gets here
		}
	}
}

// handled is nil for errSetAside, and else err.
func handled(err error) error {
	if errors.Is(err, errSetAside) {
		return nil
	}
	return err
}
