// Package keyrange says which keys of a table a backfill has yet to read. It never
// compares two keys: only the server knows their order.
package keyrange

// Range is the keys after one and up to another, as the server prints them. They are row data.
type Range struct {
	// After is nil for the table's start.
	After []string `json:"after,omitempty"`
	// End is the range's last key. It is nil for the table's end.
	End []string `json:"end,omitempty"`
}

// Fits reports whether the range could be of a key with that many columns.
func (r Range) Fits(columns int) bool {
	return (r.After == nil || len(r.After) == columns) && (r.End == nil || len(r.End) == columns)
}

// Cut returns the ranges that end at each of some keys, and then the rest. The keys are
// inside r, and in order.
func (r Range) Cut(keys [][]string) []Range {
	parts := make([]Range, 0, len(keys)+1)
	for _, key := range keys {
		parts, r.After = append(parts, Range{r.After, key}), key
	}
	return append(parts, r)
}

const (
	// Every range is stored again with each chunk, so their number and size are limited.
	maxRanges   = 64
	maxKeyBytes = 8 << 10
	maxRounds   = 4
)

// Choose picks from an ordered sample the keys at which to cut a range for some readers.
// The range has about that many chunks.
//
// Each reader gets a range in each of several rounds, and a round is half as large as
// the one before. So few ranges end with a short chunk, and yet the readers finish together.
func Choose(sample [][]string, readers int, chunks float64) (keys [][]string) {
	size := 0
	for _, key := range sample {
		for _, text := range key {
			size += len(text)
		}
	}
	if readers = min(readers, int(chunks)); readers < 2 || len(sample) == 0 {
		return nil
	}
	most := min(maxRanges, maxKeyBytes*len(sample)/max(size, 1))
	rounds := 1
	for rounds < maxRounds && (rounds+1)*readers <= most && chunks >= float64(readers<<(rounds+1)) {
		rounds++
	}
	share, done, last := 1/float64(readers), 0.0, -1
	for i := range rounds*readers - 1 {
		if i%readers == 0 && i/readers < rounds-1 {
			share /= 2
		}
		done += share
		if at := int(done*float64(len(sample))+0.5) - 1; at > last && at < len(sample)-1 {
			keys, last = append(keys, sample[at]), at
		}
	}
	return keys
}
