package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/pgsource/pgsource/internal/run/wait"
)

// MSK limits the IAM logins to a broker, to four a second on a small one. It refuses the
// rest as it does wrong credentials, but with these words.
const tooManyConnects = "Too many connects"

const (
	// After a refusal a broker gets no connection for loginPause, and then one in each
	// loginSpacing, until it has refused none for loginMemory.
	loginPause   = time.Second
	loginSpacing = time.Second / 3
	loginMemory  = time.Minute
)

// busyError is that refusal. The client retries most requests after a temporary error.
type busyError struct{}

func (busyError) Error() string   { return "the broker takes no more logins for the moment" }
func (busyError) Temporary() bool { return true }

// whileBusy repeats a request of a kind that the client does not retry.
func whileBusy(request func() error) error {
	for {
		if err := request(); !errors.Is(err, busyError{}) {
			return err
		}
	}
}

// admissions has an *admission for each broker's address. The limit is on all our clients together.
var admissions sync.Map

// admission spaces the connections to one broker.
type admission struct {
	mu sync.Mutex // guards the rest
	// next is the earliest time for another connection.
	refusedAt, next time.Time
}

func (a *admission) refused(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refusedAt, a.next = now, now.Add(loginPause)
}

// take uses up a turn and returns 0, or else returns the time until the next one.
func (a *admission) take(now time.Time) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Before(a.next) {
		return a.next.Sub(now)
	}
	if now.Sub(a.refusedAt) < loginMemory {
		a.next = now.Add(loginSpacing)
	}
	return 0
}

func (a *admission) await(ctx context.Context, address string) error {
	pause := a.take(time.Now())
	if pause == 0 {
		return nil
	}
	defer wait.Begin(ctx, wait.Wait{For: wait.Kafka, Detail: "the broker at " + address + " to take more logins"}).End()
	for ; pause > 0; pause = a.take(time.Now()) {
		if !wait.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	return nil
}

// admitted returns a dialer whose connections keep to the brokers' limit on logins.
func admitted(dial dialFunc) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		entry, _ := admissions.LoadOrStore(address, new(admission))
		broker := entry.(*admission)
		if err := broker.await(ctx, address); err != nil {
			return nil, err
		}
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &loginConn{Conn: conn, broker: broker}, nil
	}
}

// loginConn turns the refusal into a busyError before the client sees it. The client would
// fail every request and record that waits for the connection, and so end the epoch.
type loginConn struct {
	net.Conn
	broker *admission
	// loggingIn says that the last request was a login.
	loggingIn atomic.Bool
}

// Write takes a whole request, which starts with its length and its key.
func (c *loginConn) Write(request []byte) (int, error) {
	c.loggingIn.Store(len(request) >= 6 && kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.SASLAuthenticate)
	return c.Conn.Write(request)
}

func (c *loginConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if c.loggingIn.Load() && bytes.Contains(buffer[:n], []byte(tooManyConnects)) {
		c.broker.refused(time.Now())
		return 0, busyError{}
	}
	return n, err
}
