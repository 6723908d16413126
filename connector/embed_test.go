package connector_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/connector"
	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestSettingsBuiltByHand(t *testing.T) {
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2)`)
	tables, err := config.ParsePattern("public.*")
	e.Must(err)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	c := connector.New(config.Kafka{Brokers: e.Kafka.Brokers, OffsetsTopic: e.OffsetsTopic()}, &config.Connector{
		Name: e.Name, Postgres: config.Postgres{URL: config.NewSecret(e.DB.URL)}, Tables: []config.Pattern{tables},
	}, nil)

	e.Must(c.Drain(ctx))
	e.Exec(`TRUNCATE items; INSERT INTO items VALUES (3)`)
	e.Must(c.Drain(ctx))
	if ops := e.Ops("items"); ops != "rrcd-d-" {
		t.Errorf("the topic has %q, want a backfill and deletes for the truncated rows", ops)
	}
	e.Converged("items")

	e.AwaitSQL(`SELECT NOT active FROM pg_replication_slots WHERE slot_name = $1`, e.Slot())
	e.Admin(`SELECT pg_drop_replication_slot($1)`, e.Slot())
	var halt *connector.Halt
	if err := c.Drain(ctx); !errors.As(err, &halt) || halt.Reason != "slot_lost" || !strings.Contains(halt.Remedy, "recover") {
		t.Errorf("got %#v", err)
	}
}
