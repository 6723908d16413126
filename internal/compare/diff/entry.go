// Package diff decides where a topic differs from its table. It does no I/O: a
// Hasher reduces rows to digests, and a Fold takes those of any share of the keys
// and yields the keys that differ.
package diff

import "encoding/binary"

// Entry is what the table, or a record, or a whole topic says of one key.
type Entry struct {
	// Subject tells the tables of a shared topic apart.
	Subject int
	// Partition is where the record is, or where the row belongs. A key on two
	// partitions is two keys.
	Partition int32
	// Key stands for the Kafka key. A row of a table without one is its own key.
	Key    []byte
	Digest Digest
	// Count is the number of rows with the key. In a record of a table without a
	// key it is what the record adds: 1 or -1.
	Count int64
	// Era counts the truncates of the partition before the record, in a table without a key.
	Era int64
	// Recent marks a record of a change that the table's read may not have seen.
	Recent bool

	// Text is what finds the row in the table again, if the table had it.
	Text []byte
	// Want is the table's Count, in an entry that a Fold yields.
	Want int64
}

// Missing is the number of rows that the topic lacks.
func (e Entry) Missing() int64 { return max(e.Want-e.Count, 0) }

// Ghosts is the number of rows that only the topic has.
func (e Entry) Ghosts() int64 { return max(e.Count-e.Want, 0) }

// Stale reports whether both have the row, with other values.
func (e Entry) Stale() bool { return e.Want == e.Count && e.Want > 0 }

// The flag shares a number with the era.
const recentFlag, flagBits = 1, 1

// Append appends the entry's encoding.
func (e Entry) Append(dst []byte) []byte {
	era := e.Era << flagBits
	if e.Recent {
		era |= recentFlag
	}
	for _, n := range [...]int64{int64(e.Subject), int64(e.Partition), e.Count, e.Want, era} {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	dst = append(binary.AppendUvarint(dst, uint64(len(e.Key))), e.Key...)
	dst = append(binary.AppendUvarint(dst, uint64(len(e.Digest))), e.Digest...)
	return append(dst, e.Text...)
}

// Decode reverses Append. The result borrows data.
func Decode(data []byte) (e Entry) {
	number := func() int64 {
		n, size := binary.Uvarint(data)
		data = data[size:]
		return int64(n)
	}
	field := func() (value []byte) {
		size := number()
		value, data = data[:size:size], data[size:]
		return value
	}
	e.Subject, e.Partition, e.Count, e.Want, e.Era = int(number()), int32(number()), number(), number(), number()
	e.Era, e.Recent = e.Era>>flagBits, e.Era&recentFlag != 0
	e.Key, e.Digest = field(), field()
	e.Text = data
	return e
}
