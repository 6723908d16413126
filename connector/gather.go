package connector

import (
	"time"

	"github.com/pgsource/pgsource/internal/engine/sequencer"
)

// gatherTime is the longest that a batch of small tables waits for more of them.
const gatherTime = 500 * time.Millisecond

// gather holds one batch back while the sequencer is Gathering.
type gather struct {
	over    <-chan time.Time
	expired bool
}

func (g *gather) holds(seq *sequencer.Sequencer) bool {
	if g.expired || !seq.Gathering() {
		return false
	}
	if g.over == nil {
		g.over = time.After(gatherTime)
	}
	return true
}
