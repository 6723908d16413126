package compare

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres"
	"github.com/pgsource/pgsource/snapshot"
)

// Comparer compares one connector's tables, one at a time.
type Comparer struct {
	Progress Progress
	// Server is the postgres.ServerID of the server that it reads.
	Server string

	Options
	database string
	client   *kgo.Client
	reader   *snapshot.Reader
	chunks   chan *snapshot.Chunk
	// waitingFor is what Waiting has last heard.
	waitingFor string
}

// Open connects to both servers.
func Open(ctx context.Context, o Options) (*Comparer, error) {
	conn, err := postgres.Connect(ctx, o.Config)
	if err != nil {
		return nil, err
	}
	defer postgres.Close(conn)
	c := &Comparer{Options: o, database: conn.Config().Database, chunks: make(chan *snapshot.Chunk)}
	if c.Server, err = postgres.ServerID(ctx, conn); err != nil {
		return nil, err
	}
	if c.client, err = kafka.Connect(o.Kafka); err != nil {
		return nil, err
	}

	// The reader writes no nudge, and nothing is pending, so its gate is always open.
	readOnly, gate := *o.Config, make(chan struct{})
	readOnly.Postgres.ReadOnly = true
	close(gate)
	c.reader = snapshot.NewReader(&readOnly, c.Server, o.Log, gate, c.chunks)
	return c, nil
}

// Close closes the connections. Results stay valid.
func (c *Comparer) Close() {
	c.reader.Close()
	c.client.Close()
}

func (c *Comparer) waitFor(whom string) {
	if whom != c.waitingFor && c.Waiting != nil {
		c.Waiting(whom)
	}
	c.waitingFor = whom
}
