package bounds

import (
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// Narrow rows have the most records per byte, and wide ones the largest reads.
func TestBoundMemoryWithEightReaders(t *testing.T) {
	harness.OnlyIn(t, "bounds")
	const narrow, wide = 600_000, 500
	e := harness.NewPrivate(t)
	e.Exec(`CREATE TABLE narrow (id int PRIMARY KEY, name text); CREATE TABLE wide (id int PRIMARY KEY, body text); ALTER TABLE wide ALTER body SET STORAGE EXTERNAL`)
	e.Exec(`INSERT INTO narrow SELECT n, md5(n::text) FROM generate_series(1, $1::int) n`, narrow)
	e.Exec(`INSERT INTO wide SELECT id, `+noise(600_000)+` FROM generate_series(1, $1::int) id`, wide)
	e.Config.Connector = "backfill { readers = 8 }"
	kafka := e.ProxyKafka()
	p := e.Start()
	for _, table := range []string{"narrow", "wide"} {
		e.AwaitWritten(table, 20)
		kafka.Stall()
		time.Sleep(5 * time.Second) // the length of the outage, in which every reader fills its share
		kafka.Resume()
	}
	awaitCount(e, "narrow", narrow)
	awaitCount(e, "wide", wide)
	expectBoundedMemory(e, p)
}
