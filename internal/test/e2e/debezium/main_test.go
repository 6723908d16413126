// Package debezium tests pgsource beside the real Debezium.
package debezium

import (
	"testing"

	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
