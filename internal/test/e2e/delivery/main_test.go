// Package delivery tests that each row and change arrives once, through faults of the slot, the servers and the process.
package delivery

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
