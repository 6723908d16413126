// Package repair tests verify, audits and repairs, and the rows and tables that are set aside.
package repair

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
