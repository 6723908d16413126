// Package schema tests DDL, and the columns that must stay hidden through it.
package schema

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
