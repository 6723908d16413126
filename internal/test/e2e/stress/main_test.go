// Package stress tests pgsource under random faults, and its bounds on memory and time.
package stress

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
