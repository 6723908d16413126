// Package records tests what records hold and where they go: formats, keys, filters, shared topics and events.
package records

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
