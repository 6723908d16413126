package diff

import (
	"encoding/binary"
	"hash/maphash"

	"github.com/pgsource/pgsource/internal/record"
)

// Digest is a word for each column of a row, and a last one for any fields that the
// table lacks. Columns are kept apart because a filled value may be newer than its record.
type Digest []byte

const wordSize = 4

// A word is one of these, or a hash that is none of them.
const (
	// null is also what a field that is left out counts as: a record that is older
	// than its table's last column needs no change.
	null = iota
	unavailable
	firstHash

	// filled is a bit beside the hash. Such a value may be newer than its record.
	filled = 1 << 31
)

func (d Digest) word(at int) uint32 { return binary.LittleEndian.Uint32(d[at:]) }

func (d Digest) set(at int, word uint32) { binary.LittleEndian.PutUint32(d[at:], word) }

// Hasher makes the digests of one table. Any goroutine may use it. Its seed is
// random, so a collision of two values, at odds of 1 in 2^31, does not recur.
type Hasher struct {
	seed    maphash.Seed
	columns []string
	index   map[string]int
}

// NewHasher returns a hasher for rows with these columns.
func NewHasher(columns []string) *Hasher {
	h := &Hasher{seed: maphash.MakeSeed(), columns: columns, index: make(map[string]int, len(columns))}
	for i, name := range columns {
		h.index[name] = i
	}
	return h
}

// Digest returns that of a row, in dst's memory.
func (h *Hasher) Digest(dst Digest, image record.Image) Digest {
	dst = append(dst[:0], make(Digest, (len(h.columns)+1)*wordSize)...)
	for i, cell := range image {
		if known := i < len(h.columns) && h.columns[i] == cell.Name; !known {
			if i, known = h.index[cell.Name]; !known {
				dst.set(len(dst)-wordSize, firstHash)
				continue
			}
		}
		word := uint32(null)
		if cell.Unavailable {
			word = unavailable
		} else if string(cell.Value) != "null" {
			word = max(uint32(maphash.Bytes(h.seed, cell.Value))&^filled, firstHash)
		}
		if cell.Filled {
			word |= filled
		}
		dst.set(i*wordSize, word)
	}
	return dst
}

// Undeliverable returns, in dst's memory, a digest that no record has, readable or not.
func (h *Hasher) Undeliverable(dst Digest) Digest {
	dst = h.Digest(dst, nil)
	dst.set(len(dst)-wordSize, firstHash+1)
	return dst
}

// Unreadable returns, in dst's memory, a digest that no row has.
func (h *Hasher) Unreadable(dst Digest) Digest {
	dst = h.Digest(dst, nil)
	dst.set(len(dst)-wordSize, firstHash)
	return dst
}
