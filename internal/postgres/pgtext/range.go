package pgtext

import (
	"bytes"
	"iter"
)

// Bounds yields the text of each bound of a range such as [a,"b c"), or of a multirange.
// Each is valid until the next. An infinite bound and an empty range have none.
func Bounds(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var u unquoter
		// A bound that holds one of these characters is in quotes.
		const punctuation = "[](),"
		rest := text
		for {
			start := bytes.IndexAny(rest, "[(")
			if start < 0 {
				return
			}
			rest = rest[start:]
			for range 2 {
				rest = rest[1:]
				end := bytes.IndexAny(rest, punctuation)
				if end < 0 {
					return
				}
				bound, after := rest[:end], rest[end:]
				if rest[0] == '"' {
					bound, after, _ = u.unquote(rest)
				}
				if len(after) == 0 || end > 0 && !yield(bound) {
					return
				}
				rest = after
			}
		}
	}
}
