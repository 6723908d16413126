package fault

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// sqlError is a server error with all but its code removed.
type sqlError struct{ code string }

func (e sqlError) Error() string {
	var name strings.Builder
	previous := 'A'
	for _, r := range pgerrcode.Name(e.code) {
		if r < 'a' && previous >= 'a' {
			name.WriteByte('_')
		}
		name.WriteRune(r)
		previous = r
	}
	return strings.TrimSpace("SQLSTATE " + e.code + " " + strings.ToLower(name.String()))
}

// Scrub reduces a server error to its SQLSTATE and condition name. Every error
// from a statement that touches rows passes through here, since the server's
// message can quote a value.
func Scrub(err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return sqlError{server.Code}
	}
	return err
}

// SQLState returns the code of the server error in err's chain, or "".
func SQLState(err error) string {
	if scrubbed, ok := errors.AsType[sqlError](Scrub(err)); ok {
		return scrubbed.code
	}
	return ""
}

// Refused reports whether PostgreSQL refused a statement for a reason that
// waiting does not cure. Outages, shortages and conflicts are not refusals.
func Refused(err error) bool {
	code := SQLState(err)
	return code != "" &&
		!pgerrcode.IsConnectionException(code) &&
		!pgerrcode.IsTransactionRollback(code) &&
		!pgerrcode.IsInsufficientResources(code) &&
		!pgerrcode.IsOperatorIntervention(code) &&
		code != pgerrcode.IOError &&
		code != pgerrcode.LockNotAvailable &&
		code != pgerrcode.ObjectInUse &&
		code != pgerrcode.IdleInTransactionSessionTimeout
}

// Untranslatable reports whether PostgreSQL met text that it cannot convert between
// the database's encoding and UTF-8.
func Untranslatable(err error) bool {
	code := SQLState(err)
	return code == pgerrcode.UntranslatableCharacter || code == pgerrcode.CharacterNotInRepertoire
}

// Guard runs work and turns a panic into a halt that names the place alone,
// since a panic's value and a stack trace's arguments can both hold row data.
func Guard(work func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = New(Internal, "panic at %s", callers()).Fix("restart pgsource, and report this message as a bug")
		}
	}()
	return work()
}

func callers() string {
	var places []string
	pcs := make([]uintptr, 8)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(4, pcs)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		places = append(places, fmt.Sprintf("%s:%d", frame.Function, frame.Line))
	}
	return strings.Join(places, " < ")
}
