package delivery

import (
	"bytes"
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

func TestBackfillUnderWritesAndKills(t *testing.T) {
	t.Parallel()
	const rows = 200_000
	e := harness.New(t)
	table := harness.NewAccounts(e, "accounts", rows)
	e.Config.Connector = `
		topics { partitions = 3 }
		backfill {
			chunk_rows          = 2000
			max_rows_per_second = 20000
		}`
	p := e.Start()
	e.AwaitStreaming()
	load := e.Load(3, 5*time.Millisecond, table.Transaction)

	for i, written := range []int64{1, 40_000, 80_000, 120_000, 160_000} {
		load.Await(20)
		e.AwaitWritten("accounts", written)
		p.Kill()
		if i == 1 {
			if copied := strings.Count(e.Ops("accounts"), "r"); copied > rows*9/10 {
				t.Errorf("%d rows were copied before the second kill, so it tests little", copied)
			}
		}
		p = e.Start()
	}
	p.Kill()
	e.Drain()

	// Once more in the stream alone.
	p = e.Start()
	e.AwaitStreaming()
	load.Await(100)
	p.Kill()
	load.Stop()
	e.Drain()
	table.Check()
}

func TestPgbenchConvergesAndKcatReadsIt(t *testing.T) {
	harness.Slow(t)
	t.Parallel()
	e := harness.New(t)
	pgbench := func(args ...string) {
		if out, err := e.Postgres.Command("pgbench", append(args, e.DB.URL)...).CombinedOutput(); err != nil {
			t.Errorf("pgbench: %v\n%s", err, out)
		}
	}
	pgbench("--initialize", "--quiet")
	e.Exec(`ALTER TABLE pgbench_history REPLICA IDENTITY FULL`)

	p := e.Start()
	e.AwaitStreaming()
	pgbench("--client=2", "--transactions=1000")
	p.Stop()
	e.Drain()
	e.Converged("pgbench_accounts")

	for _, table := range []string{"pgbench_branches", "pgbench_tellers", "pgbench_history"} {
		out, err := exec.CommandContext(t.Context(), "kcat", "-C", "-e", "-J", "-b", e.Kafka.Brokers[0], "-t", e.Topic(table)).Output()
		e.Must(err)
		var fold replay.Fold
		for line := range bytes.Lines(out) {
			var message struct {
				Key     *string
				Payload string
			}
			e.Must(json.Unmarshal(line, &message))
			raw := &kgo.Record{Value: []byte(message.Payload)}
			if message.Key != nil {
				raw.Key = []byte(*message.Key)
			}
			record, err := replay.Decode(raw)
			e.Must(err)
			fold.Apply(record)
		}
		e.Must(fold.Err())
		e.Must(replay.Diff(t.Context(), e.DB.URL, fold.Rows(), "TABLE "+table))
	}
}
