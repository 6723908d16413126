package row

// blockSize is small enough that one live row pins little, and large enough
// that allocation does not show in a profile.
const blockSize = 128 << 10

// Arena hands out byte slices from shared blocks, so that a row costs no
// allocation of its own. Memory is never reused: the collector frees a block
// with its last slice. The zero value is ready.
//
// Blocks start small and double, so that an arena with a few rows pins little.
type Arena struct {
	free []byte
	// block is the size of the last one.
	block int
}

// Take returns an empty slice with room for exactly size bytes.
func (a *Arena) Take(size int) []byte {
	if size > blockSize/4 {
		return make([]byte, 0, size)
	}
	if size > len(a.free) || a.free == nil {
		a.block = min(max(2*a.block, 4*size), blockSize)
		a.free = make([]byte, a.block)
	}
	b := a.free[:0:size]
	a.free = a.free[size:]
	return b
}

// Clone copies b into the arena. Nil stays nil.
func (a *Arena) Clone(b []byte) []byte {
	if b == nil {
		return nil
	}
	return append(a.Take(len(b)), b...)
}
