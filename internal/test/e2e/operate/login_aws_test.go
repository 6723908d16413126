package operate

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/awsgate"
	"github.com/pgsource/pgsource/internal/test/harness"
)

// TestAWSLogins puts both servers behind gates that check Signature Version 4. The SDK has
// fixed credentials in a file, and so asks no server.
func TestAWSLogins(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	authority := harness.NewIdentity(t, "authority", nil)
	server := harness.NewIdentity(t, "server", authority)
	e.WriteFile("ca.pem", authority.CertPEM)
	account := awsgate.New(t, "eu-west-1", server.CertPEM+server.KeyPEM)
	save := func(key awsgate.Key) {
		e.WriteFile("credentials", fmt.Sprintf("[default]\naws_access_key_id = %s\naws_secret_access_key = %s\naws_session_token = %s\n", key.ID, key.Secret, key.Session))
	}
	first, second := awsgate.Key{ID: "FIRST", Secret: "first/" + harness.SecretMark, Session: "a+b=" + harness.SecretMark}, awsgate.Key{ID: "SECOND", Secret: "second-" + harness.SecretMark}
	account.Accept(first)
	e.Environ = []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_SHARED_CREDENTIALS_FILE=credentials", "AWS_REGION=eu-west-1"}
	unexpected := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("the SDK asked for %s", r.URL.Path) }))
	t.Cleanup(unexpected.Close)
	for _, name := range []string{"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "AWS_EC2_METADATA_SERVICE_ENDPOINT"} {
		e.Environ = append(e.Environ, name+"="+unexpected.URL)
	}

	host, port, err := net.SplitHostPort(account.RDS(e.DB.URL))
	e.Must(err)
	e.Config.URL = fmt.Sprintf("host=%s port=%s dbname=%s user=%[3]s sslmode=verify-full sslrootcert=ca.pem", host, port, e.DB.Name)
	e.Config.Postgres = `auth = "aws_iam"`
	e.Config.Brokers, e.Config.Kafka = []string{account.MSK(e.Kafka.Brokers[0])}, harness.TrustCA+`sasl { mechanism = "AWS_MSK_IAM" }`

	harness.IsRefused(t, e, "access_denied", "there are none in the environment")
	save(awsgate.Key{ID: first.ID, Secret: "wrong-" + harness.SecretMark, Session: first.Session})
	harness.Says(t, e.Run(1, "check").Stdout(), "GRANT rds_iam", "kafka-cluster:Connect")
	save(first)
	e.Config.Postgres += "\naws_region = \"us-east-1\""
	harness.Says(t, e.Run(1, "check").Stdout(), "access_denied", "GRANT rds_iam")
	e.Config.Postgres = `auth = "aws_iam"`
	account.RefuseReplication.Store(true)
	harness.IsRefused(t, e, "access_denied", "rds.iam_auth_for_replication")
	account.RefuseReplication.Store(false)
	harness.Says(t, e.Run(0, "check").Stdout())

	// Only after a login, with a token for that endpoint, can check tell that this is no standby.
	_, otherPort, err := net.SplitHostPort(account.RDS(e.DB.URL))
	e.Must(err)
	e.Config.Connector = fmt.Sprintf("backfill { url = %q }", strings.Replace(e.Config.URL, "port="+port, "port="+otherPort, 1))
	harness.Says(t, e.Run(0, "check").Stdout(), "backfill.url reaches the primary")
	e.Config.Connector = ""

	// Each connection is signed anew, so a running process follows a change of keys.
	p := e.Start()
	e.AwaitBackfill("items", "done")
	save(second)
	account.Accept(second)
	e.Admin("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots WHERE slot_name = $1", e.Slot())
	e.Exec("INSERT INTO items VALUES (2)")
	e.AwaitConverged("items")
	e.Await("both gates to see the new key", func() bool {
		return slices.Contains(account.Logins(), "rds-db SECOND") && slices.Contains(account.Logins(), "kafka-cluster SECOND")
	})
	p.Stop()
	if harness.Says(t, p.Log()); strings.Contains(p.Log(), "X-Amz") {
		t.Errorf("a token is printed:\n%s", p.Log())
	}
}
