// Package versions tests upgrades from each release, and what needs a certain PostgreSQL: standbys, failover and pg_upgrade.
package versions

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
