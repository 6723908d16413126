package operate

import (
	"fmt"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// testNoOwnersTopic has a user whose ACLs leave out the topic of the claims.
func testNoOwnersTopic(t *testing.T, k *harness.SecureKafka) {
	limited := func() *harness.Env {
		e := k.Env(t, "LOGIN", harness.SASLLogin("PLAIN", "limited"))
		for _, operation := range []string{"Create", "Write", "DescribeConfigs", "Read"} {
			harness.ACL{Resource: "Data topics", Operation: operation}.Grant(e)
			harness.ACL{Resource: "Offsets topic", Operation: operation}.Grant(e)
		}
		harness.ACL{Resource: "Transactional id", Operation: "Write"}.Grant(e)
		return e
	}
	first, second := limited(), limited()
	harness.Says(t, first.Run(0, "check").Stdout(), "on topic pgsource-owners")
	first.Drain()

	second.Config.Connector = fmt.Sprintf("topics { prefix = %q }", first.Name)
	harness.IsRefused(t, second, "topic_taken", "records of another writer")

	first.Run(0, "teardown", "--yes")
	first.Drain()
	first.FoldsToTable("items")
}
