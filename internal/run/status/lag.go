package status

import (
	"math"
	"slices"
	"time"

	"github.com/pgsource/pgsource/wal"
)

// maxSamples bounds a history. Past it, every other sample is dropped.
const maxSamples = 1024

// sample says how far the WAL was flushed at a time of the server's clock.
type sample struct {
	at      time.Time
	flushed wal.LSN
}

// history turns a position into an age, which PostgreSQL does not record. Once
// the position has reached a sample, no undelivered change is older than that
// sample; nor is any older than the last delivered commit.
type history struct {
	ahead     []sample // oldest first
	delivered time.Time
}

// lag notes the sample, and returns the seconds that position is behind at most.
func (h *history) lag(now sample, position wal.LSN, lastCommit time.Time) *float64 {
	if len(h.ahead) >= maxSamples {
		drop := true
		h.ahead = slices.DeleteFunc(h.ahead, func(sample) bool { drop = !drop; return drop })
	}
	h.ahead = append(h.ahead, now)
	for len(h.ahead) > 0 && h.ahead[0].flushed <= position {
		h.delivered, h.ahead = h.ahead[0].at, h.ahead[1:]
	}
	if lastCommit.After(h.delivered) {
		h.delivered = lastCommit
	}
	if h.delivered.IsZero() {
		return nil
	}
	return seconds(max(now.at.Sub(h.delivered), 0).Seconds())
}

func seconds(exact float64) *float64 { return new(math.Round(exact*10) / 10) }
