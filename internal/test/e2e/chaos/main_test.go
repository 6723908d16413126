// Package chaos tests a connector and a cluster under random faults.
package chaos

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
