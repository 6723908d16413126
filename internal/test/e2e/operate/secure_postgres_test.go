package operate

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestSecurePostgres(t *testing.T) {
	t.Parallel()
	e := harness.NewPrivate(t)
	e.Exec(harness.OneItem)
	authority := harness.NewIdentity(t, "authority", nil)
	server, client := harness.NewIdentity(t, "server", authority), harness.NewIdentity(t, "by_cert", authority)
	stranger := harness.NewIdentity(t, "by_cert", harness.NewIdentity(t, "authority", nil))
	e.WriteFile("ca.pem", authority.CertPEM)
	e.WriteFile("client.pem", client.CertPEM+client.KeyPEM)
	e.WriteFile("stranger.pem", stranger.CertPEM+stranger.KeyPEM)
	const verify = "sslmode=verify-full sslrootcert=ca.pem "

	e.Admin(fmt.Sprintf(`SET password_encryption = 'scram-sha-256';
		CREATE ROLE by_scram LOGIN REPLICATION PASSWORD 'right-%s' IN ROLE %s;
		CREATE ROLE by_cert LOGIN REPLICATION IN ROLE %[2]s`, harness.SecretMark, e.DB.Name))
	e.Config.URL = e.KeywordURL("by_scram", verify+"password=right-"+harness.SecretMark)
	harness.IsRefused(t, e, "access_denied", "refused TLS")

	for name, text := range map[string]string{
		"server.crt": server.CertPEM, "server.key": server.KeyPEM, "root.crt": authority.CertPEM,
		// TLS 1.3 refuses a client's certificate after the handshake, where a reset can overtake the reason.
		"postgresql.auto.conf": "ssl = on\nssl_ca_file = 'root.crt'\nssl_max_protocol_version = 'TLSv1.2'\n",
		"pg_hba.conf": `hostssl all by_cert 127.0.0.1/32 cert
			hostssl all by_scram 127.0.0.1/32 scram-sha-256
			host all by_cert,by_scram 127.0.0.1/32 reject
			host all all 127.0.0.1/32 md5
		`,
	} {
		e.Must(e.Postgres.WriteFile(name, []byte(text)))
	}
	e.Must(e.Postgres.Restart())

	for _, wrong := range []struct{ user, more, want string }{
		{"by_scram", verify + "password=wrong-" + harness.SecretMark, "password authentication failed"},
		{"by_scram", "sslmode=disable password=right-" + harness.SecretMark, "pg_hba.conf rejects"},
		{"by_scram", "sslmode=verify-full sslrootcert=stranger.pem password=right-" + harness.SecretMark, "unknown authority"},
		{"by_scram", verify + "host=localhost password=right-" + harness.SecretMark, "localhost"},
		{"by_cert", verify, "client certificate"},
		{"by_cert", verify + "sslcert=stranger.pem sslkey=stranger.pem", "tls:"},
	} {
		e.Config.URL = e.KeywordURL(wrong.user, wrong.more)
		harness.IsRefused(t, e, "access_denied", wrong.want)
	}
	e.Admin("ALTER SYSTEM RESET ssl_max_protocol_version")
	e.Admin("SELECT pg_reload_conf()")
	e.Config.URL = e.KeywordURL("by_scram", verify+"password=right-"+harness.SecretMark)
	delivers(t, e)
	e.Admin("GRANT by_scram TO by_cert") // for the publication
	e.Config.URL = e.KeywordURL("by_cert", verify+"sslcert=client.pem sslkey=client.pem")
	delivers(t, e)
}

func TestRotatedPostgresPassword(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	role := e.Name + "_rotated"
	e.Admin(fmt.Sprintf("CREATE ROLE %s LOGIN REPLICATION PASSWORD 'first' IN ROLE %s", role, e.DB.Name))
	e.Config.URL = e.KeywordURL(role, "password=PASSWORD")
	e.Config.File = strings.Replace(e.HCL(), "PASSWORD", `${file("password")}`, 1)
	e.WriteFile("password", "first\n")
	e.Drain()
	p := e.Start()
	e.AwaitStreaming()
	e.Exec("INSERT INTO items VALUES (2)")
	e.AwaitConverged("items")

	// The file lags behind the server, and a backfill needs a new session.
	e.Admin("ALTER ROLE " + role + " PASSWORD 'second'")
	e.Exec("CREATE TABLE other (id int PRIMARY KEY)")
	p.AwaitLog("access denied; retrying")
	e.WriteFile("password", "second\n")
	e.Exec("INSERT INTO items VALUES (3)")
	e.AwaitConverged("items")
}

// TestLeastGrants runs the two set-ups of docs/setup.md as they stand there.
func TestLeastGrants(t *testing.T) {
	t.Parallel()
	for i, hcl := range []string{"read_only = true", ""} {
		t.Run(fmt.Sprint("set-up ", i+1), func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(harness.OneItem)
			role := e.Name + "_least"
			scripts := regexp.MustCompile("(?s)```sql\n(CREATE ROLE pgsource .*?)```").FindAllStringSubmatch(e.RepoFile("docs/setup.md"), -1)
			e.Admin(fmt.Sprintf("REVOKE ALL ON DATABASE %s FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC; GRANT ALL ON SCHEMA public TO %[1]s", e.DB.Name))
			e.Admin(strings.NewReplacer("pgsource_shop", e.Slot(), "pgsource", role, "shop_owner", e.DB.Name, "shop", e.DB.Name,
				"public.orders, public.customers", "public.items", "...", harness.SecretMark).Replace(scripts[i][1]))
			e.Config.URL, e.Config.Postgres = e.KeywordURL(role, "password="+harness.SecretMark), hcl
			delivers(t, e)
			e.Run(0, "status")
			e.Run(0, "teardown", "--yes")
		})
	}
}
