// Package operate tests the commands, remedies, logins, workers and examples that an operator uses.
package operate

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
