package operate

import (
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/awsgate"
	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestMSKLimitsLogins(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(harness.OneItem)
	authority := harness.NewIdentity(t, "authority", nil)
	server := harness.NewIdentity(t, "server", authority)
	e.WriteFile("ca.pem", authority.CertPEM)
	account := awsgate.New(t, "eu-west-1", server.CertPEM+server.KeyPEM)
	account.Accept(awsgate.Key{ID: "KEY", Secret: "secret"})
	account.LoginsPerSecond.Store(4)
	e.Environ = []string{"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=KEY", "AWS_SECRET_ACCESS_KEY=secret", "AWS_REGION=eu-west-1"}
	e.Config.Brokers, e.Config.Kafka = []string{account.MSK(e.Kafka.Brokers[0])}, harness.TrustCA+`sasl { mechanism = "AWS_MSK_IAM" }`

	e.Run(0, "check")
	before := len(account.Logins())
	if log := e.Drain().Log(); strings.Contains(log, "retrying") {
		t.Errorf("the limit ended an epoch:\n%s", log)
	}
	t.Logf("a first run logged in %d times", len(account.Logins())-before)
	e.Converged("items")
	e.Run(0, "verify")
	if account.Throttled.Load() == 0 {
		t.Error("no login was over the limit")
	}
}
