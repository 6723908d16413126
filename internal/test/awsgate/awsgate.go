// Package awsgate stands in for the logins of RDS and MSK, on loopback. Each gate checks a
// client's signature, and then passes the connection on to a real server. It computes
// Signature Version 4 by itself, so that a test does not compare a signer with itself.
// The entry point is New.
package awsgate

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Key is a set of AWS credentials.
type Key struct{ ID, Secret, Session string }

// Account has the one key that its gates accept.
type Account struct {
	// RefuseReplication is rds.iam_auth_for_replication = 0.
	RefuseReplication atomic.Bool
	// LoginsPerSecond, unless it is 0, limits the logins to MSK. Throttled counts those over the limit.
	LoginsPerSecond, Throttled atomic.Int32

	tb     testing.TB
	region string
	tls    *tls.Config

	mu     sync.Mutex
	key    Key
	logins []string
	// recent has the times of the last second's logins to MSK.
	recent []time.Time
}

// New returns an account whose gates show a certificate, given with its key as PEM text.
func New(tb testing.TB, region, identity string) *Account {
	tb.Helper()
	certificate, err := tls.X509KeyPair([]byte(identity), []byte(identity))
	if err != nil {
		tb.Fatal(err)
	}
	return &Account{tb: tb, region: region, tls: &tls.Config{Certificates: []tls.Certificate{certificate}}}
}

// Accept replaces the key.
func (a *Account) Accept(key Key) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.key = key
}

// Logins returns "SERVICE KEY_ID" for each login that was accepted.
func (a *Account) Logins() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.logins)
}

// listen serves each connection until the test ends, and returns the address.
func (a *Account) listen(serve func(net.Conn)) string {
	a.tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		a.tb.Fatal(err)
	}
	a.tb.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

// admits checks the query of a presigned GET of / on a host.
func (a *Account) admits(service, host string, query url.Values) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	given, stamp := query.Get("X-Amz-Signature"), query.Get("X-Amz-Date")
	signed, err := time.Parse("20060102T150405Z", stamp)
	if err != nil || time.Since(signed).Abs() > 15*time.Minute {
		return false
	}
	scope := []string{stamp[:8], a.region, service, "aws4_request"}
	if query.Get("X-Amz-Credential") != a.key.ID+"/"+strings.Join(scope, "/") || query.Get("X-Amz-Security-Token") != a.key.Session {
		return false
	}
	query.Del("X-Amz-Signature")
	request := fmt.Sprintf("GET\n/\n%s\nhost:%s\n\nhost\n%x", strings.ReplaceAll(query.Encode(), "+", "%20"), host, sha256.Sum256(nil))
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, strings.Join(scope, "/"), sha256.Sum256([]byte(request)))
	sum := []byte("AWS4" + a.key.Secret)
	for _, part := range append(scope, text) {
		mac := hmac.New(sha256.New, sum)
		mac.Write([]byte(part))
		sum = mac.Sum(nil)
	}
	if hex.EncodeToString(sum) != given {
		return false
	}
	a.logins = append(a.logins, service+" "+a.key.ID)
	return true
}
