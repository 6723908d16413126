package value

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pgsource/pgsource/internal/postgres/pgtext"
	"github.com/pgsource/pgsource/internal/record/schema"
)

// hstore returns the codec of an hstore as a map, in the server's order.
func (w Wire) hstore() Codec {
	item := schema.Of(schema.String).OrNull()
	var scanner pgtext.Hstore
	encode := func(dst, text []byte) (_ []byte, err error) {
		scanner.Reset(text)
		dst = append(dst, w.choose("{", "")...)
		for start, parts := len(dst), 0; err == nil; parts++ {
			token, item := scanner.Next()
			switch {
			case token == pgtext.End && w == Avro:
				return endBlock(dst, start, parts/2), nil
			case token == pgtext.End:
				return append(dst, '}'), nil
			case token == pgtext.Invalid:
				err = pgtext.ErrSyntax
			case token == pgtext.Null:
				dst = append(append(dst, w.choose(":", "")...), w.Null()...)
			case parts%2 == 1:
				dst, err = w.String(append(dst, w.choose(":", w.Present())...), item)
			case parts > 0:
				dst, err = w.String(append(dst, w.choose(",", "")...), item)
			default:
				dst, err = w.String(dst, item)
			}
		}
		return nil, err
	}
	return Codec{Schema: schema.Type{Kind: schema.Map, Elem: &item}, Encode: encode, Decode: decodeHstore}
}

// decodeHstore puts the pairs in the server's order, shorter keys first.
var decodeHstore = decoded(func(items map[string]*string) (string, error) {
	pairs := slices.SortedFunc(maps.Keys(items), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	for i, key := range pairs {
		if pairs[i] = quoted(key) + "=>NULL"; items[key] != nil {
			pairs[i] = quoted(key) + "=>" + quoted(*items[key])
		}
	}
	return strings.Join(pairs, ", "), nil
})
