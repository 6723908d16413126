package replay

import (
	"cmp"
	"errors"
	"fmt"
)

// Fold builds a table from its topic: as Consumer does if it has a key, and else by applying
// each change. It checks the history on the way: no change twice, no key back in time or on two
// partitions, a tombstone after each delete, and no more backfill rows per key than backfills.
// The zero value is ready.
type Fold struct {
	// Rebackfills is the number of backfills after the first that a key may have had. If it is not
	// zero, a key may also be created while it is present, as it is after a TRUNCATE.
	Rebackfills int
	// Compacted allows for records that compaction has removed.
	Compacted bool

	consumer Consumer
	// rows holds the row in each key's last record.
	rows    map[placedKey]string
	keys    map[string]*keyState
	keyless keylessState
	faults  []error
}

type keyState struct {
	partition    int32
	position     Position
	backfillRows int
	lastOp       string
}

// keylessState covers the records since the last truncate.
type keylessState struct {
	rows     map[string]int
	position Position
	faults   []error
}

const maxFaults = 10

func note(faults *[]error, r Record, problem string) {
	if len(*faults) < maxFaults {
		*faults = append(*faults, fmt.Errorf("%s: %v", problem, r))
	}
}

// Apply takes the next record of a partition.
func (f *Fold) Apply(r Record) {
	switch {
	case r.Key != nil:
		f.applyKeyed(r)
	case r.Op == "t" && r.Partition != 0:
	case r.Op == "t": // the table has no key now, whatever it had
		f.consumer, f.keys, f.keyless = Consumer{}, nil, keylessState{}
	default:
		f.keyless.apply(r)
	}
}

func (f *Fold) applyKeyed(r Record) {
	f.consumer.Take(r.Record)
	if f.keys == nil {
		f.keys, f.rows = map[string]*keyState{}, map[placedKey]string{}
	}
	f.rows[placedKey{r.Partition, string(r.Key)}] = cmp.Or(string(r.After), "null")
	if r.Op == "t" && r.Partition == 0 {
		f.keyless = keylessState{} // from before the table had a key
	}
	if string(r.Key) == "{}" { // that of truncate records, which has no history
		return
	}
	key := f.keys[string(r.Key)]
	if key == nil {
		key = &keyState{partition: r.Partition}
		f.keys[string(r.Key)] = key
	}
	if problem := f.judge(key, r); problem != "" {
		note(&f.faults, r, problem)
	}
	key.lastOp = r.Op
	if r.Op == "r" {
		key.backfillRows++
	}
	if r.Op != "" {
		key.position = r.Source
	}
}

// judge says what is wrong with r as the key's next record, or "".
func (f *Fold) judge(key *keyState, r Record) string {
	switch order := r.Source.Compare(key.position); {
	case r.Partition != key.partition:
		return "key on a second partition"
	case (r.Op == "") != (key.lastOp == "d") && !f.Compacted:
		return "delete and tombstone are not a pair"
	case r.Op == "":
		return ""
	case order < 0:
		return "key went back in time"
	case order == 0 && r.Op != "r":
		return "change repeated"
	case r.Op == "r" && key.backfillRows > f.Rebackfills:
		return "backfill row repeated"
	case r.Op == "c" && key.lastOp != "" && f.Rebackfills == 0 && !f.Compacted:
		return "key created while present"
	}
	return ""
}

func (k *keylessState) apply(r Record) {
	if k.rows == nil {
		k.rows = map[string]int{}
	}
	if r.Partition != 0 {
		note(&k.faults, r, "record without a key off partition 0")
	}
	if r.Op != "r" {
		if r.Source.Compare(k.position) <= 0 {
			note(&k.faults, r, "change repeated or out of order")
		}
		k.position = r.Source
	}
	if r.Op == "u" || r.Op == "d" {
		if k.rows[string(r.Before)] == 0 {
			note(&k.faults, r, "change to an absent row")
			return
		}
		k.rows[string(r.Before)]--
	}
	if r.Op != "d" {
		k.rows[string(r.After)]++
	}
}

// Rows returns the table's rows as JSON, in no order. A key whose last value is no row, such as
// a delete without its tombstone, gives null.
func (f *Fold) Rows() []string {
	rows := []string{}
	for _, r := range f.consumer.Last() {
		rows = append(rows, f.rows[placedKey{r.Partition, string(r.Key)}])
	}
	for row, count := range f.keyless.rows {
		for range count {
			rows = append(rows, row)
		}
	}
	return rows
}

// Err returns the first faults in the history, or nil.
func (f *Fold) Err() error {
	return errors.Join(errors.Join(f.faults...), errors.Join(f.keyless.faults...))
}
