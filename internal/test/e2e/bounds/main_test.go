// Package bounds tests the bounds on memory and time, on Linux.
package bounds

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
