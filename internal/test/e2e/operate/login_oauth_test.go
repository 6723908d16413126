package operate

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// bearerToken is an unsigned JWT of the broker's super user.
func bearerToken(expires time.Time) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":"admin","exp":%.3f}`, float64(expires.UnixMilli())/1000)
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

// tokenServer gives tokens for the client credentials grant.
type tokenServer struct {
	*httptest.Server
	down atomic.Bool

	mu sync.Mutex
	// issued has each token's expiry.
	issued map[string]time.Time
	// early counts the tokens that were asked for while the last one was still good.
	early atomic.Int64
	last  time.Time
}

func newTokenServer(t *testing.T, life time.Duration) *tokenServer {
	s := &tokenServer{issued: map[string]time.Time{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch id, secret, _ := r.BasicAuth(); {
		case s.down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case id != "pgsource" || secret != harness.KafkaPassword || r.FormValue("grant_type") != "client_credentials":
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":%q}`, secret)
		default:
			s.mu.Lock()
			defer s.mu.Unlock()
			if time.Now().Before(s.last) {
				s.early.Add(1)
			}
			expires := time.Now().Add(life)
			s.issued[bearerToken(expires)], s.last = expires, expires
			fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":%.0f}`, bearerToken(expires), life.Seconds())
		}
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *tokenServer) block() string {
	return fmt.Sprintf("oauth {\ntoken_url = %q\nclient_id = \"pgsource\"\nclient_secret = file(\"password\")\n}", s.URL)
}

// expired counts the tokens that have run out.
func (s *tokenServer) expired() (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, expires := range s.issued {
		if time.Now().After(expires) {
			n++
		}
	}
	return n
}

func (s *tokenServer) valid(token string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.issued[token])
}

func bearerLogin(oauth string) string {
	return harness.TrustCA + "sasl {\nmechanism = \"OAUTHBEARER\"\nextensions = { logicalCluster = \"lkc-1\" }\n" + oauth + "\n}"
}

func testOAuth(t *testing.T, k *harness.SecureKafka) {
	t.Run("tokens expire under load", func(t *testing.T) {
		t.Parallel()
		tokens := newTokenServer(t, 6*time.Second)
		e := k.Env(t, "LOGIN", bearerLogin(tokens.block()))
		e.Config.Connector = `on_error = "isolate"`
		p := e.Start()
		e.AwaitBackfill("items", "done")
		load := e.Load(2, 20*time.Millisecond, func(r *rand.Rand) string {
			return fmt.Sprintf("INSERT INTO items VALUES (%d, 'new') ON CONFLICT (id) DO UPDATE SET note = '%d'", r.IntN(50), r.Int())
		})
		// The producer's first token is among these.
		before := tokens.expired()
		tokens.early.Store(0) // each run of status has asked for one
		e.Await("tokens to be renewed in time, and then expire", func() bool { return tokens.early.Load() > 0 && tokens.expired() >= before+harness.Sized(2, 10) })
		e.AwaitRecords("items", int(load.Commits()))
		if strings.Contains(p.Log(), "OAuth token") {
			t.Errorf("a renewal has failed:\n%s", p.Log())
		}

		tokens.down.Store(true)
		p.AwaitLog("get an OAuth token from " + tokens.Listener.Addr().String() + ": it answered 503")
		tokens.down.Store(false)
		load.Await(10)
		load.Stop()
		e.AwaitConverged("items")
		p.Stop()
		if log := p.Log(); strings.Contains(log, "eyJ") || strings.Contains(log, "set aside") {
			t.Errorf("a token is printed, or a table is blamed:\n%s", log)
		}
	})

	t.Run("client and registry", func(t *testing.T) {
		t.Parallel()
		tokens, registry := newTokenServer(t, time.Hour), srfake.New()
		t.Cleanup(registry.Close)
		registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			refused := !tokens.valid(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) ||
				r.Header.Get("Target-Sr-Cluster") != "lsrc-1" || r.Header.Get("Confluent-Identity-Pool-Id") != "pool-1"
			if refused {
				w.WriteHeader(http.StatusUnauthorized)
			}
			return refused
		})
		e := k.Env(t, "LOGIN", bearerLogin(tokens.block()))
		avro := func(oauth string) {
			e.Config.Connector = fmt.Sprintf("records {\nformat = \"avro\"\nschema_registry {\nurl = %q\nlogical_cluster = \"lsrc-1\"\nidentity_pool = \"pool-1\"\n%s\n}\n}", registry.URL(), oauth)
		}
		avro(`oauth { token = "wrong-` + harness.SecretMark + `" }`)
		harness.Says(t, e.Run(1, "check").Stdout(), "access_denied", "registry answered 401", "oauth block")
		avro(tokens.block())
		harness.Says(t, e.Drain().Log())
		if n := len(e.Read(e.Topic("items"))); n != 1 {
			t.Errorf("the topic has %d records, want 1", n)
		}

		tokens.down.Store(true)
		harness.Says(t, e.Run(1, "check").Stdout(), "it answered 503", "token server")
		tokens.down.Store(false)
		e.WriteFile("password", "wrong-"+harness.SecretMark)
		harness.IsRefused(t, e, "access_denied", "401 invalid_client", "client_secret")
	})

	t.Run("worker", func(t *testing.T) {
		t.Parallel()
		tokens := newTokenServer(t, time.Hour)
		e := k.Env(t, "LOGIN", bearerLogin(tokens.block()))
		joinGroup(e)
		e.WriteFile("password", "wrong-"+harness.SecretMark)
		harness.Says(t, e.Start().Halts("access_denied", "invalid_client").Log())
		e.WriteFile("password", harness.KafkaPassword)
		tokens.down.Store(true)
		p := e.Start()
		p.AwaitLog("it answered 503")
		tokens.down.Store(false)
		e.AwaitConverged("items")
	})

	t.Run("token file", func(t *testing.T) {
		t.Parallel()
		e := k.Env(t, "LOGIN", bearerLogin(`oauth { token = file("token") }`))
		e.WriteFile("token", bearerToken(time.Now().Add(-time.Hour)))
		harness.IsRefused(t, e, "access_denied", "refused the OAuth token")

		e.WriteFile("token", "\ufeff"+bearerToken(time.Now().Add(time.Hour))+" \r\n")
		p := e.Start()
		e.AwaitBackfill("items", "done")
		e.WriteFile("token", bearerToken(time.Now().Add(-time.Hour)))
		e.Admin("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1", e.Slot())
		p.AwaitLog("access denied; retrying")
		e.WriteFile("token", bearerToken(time.Now().Add(time.Hour)))
		e.Exec("INSERT INTO items VALUES (2)")
		e.AwaitConverged("items")
	})
}
