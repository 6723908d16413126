package status

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/command/report"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/run/cluster"
)

// groupWatch asks Kafka who the workers are.
type groupWatch struct {
	file   *config.File
	client *kgo.Client
	latest *cluster.Group
}

func (g *groupWatch) read(ctx context.Context) (err error) {
	if g.client == nil {
		if g.client, err = kafka.Connect(g.file.Kafka); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	g.latest, err = cluster.Describe(ctx, g.client, g.file)
	return err
}

func (g *groupWatch) close() {
	if g.client != nil {
		g.client.Close()
	}
}

// Cluster returns the workers as of the last Observe. It is nil outside a cluster,
// and if Kafka did not answer.
func (m *Monitor) Cluster() *cluster.Group {
	if m.group == nil {
		return nil
	}
	return m.group.latest
}

// WriteCluster prints the workers for a person.
func WriteCluster(w io.Writer, g *cluster.Group) {
	headline := report.Count(len(g.Workers), "worker")
	if g.Rebalancing {
		headline += ", rebalancing"
	}
	fmt.Fprintf(w, "group %s: %s\n", g.Name, headline)
	var rows [][]string
	for _, worker := range g.Workers {
		rows = append(rows, []string{worker.Name, cmp.Or(strings.Join(worker.Connectors, ", "), "-")})
	}
	report.Table(w, rows)
	fmt.Fprintln(w)
}
