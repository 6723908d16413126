package simulation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/sequencer"
	"github.com/pgsource/pgsource/snapshot"
)

// fields is a row by column name, whatever its columns are. NULL is the same as no column.
type fields map[string]string

func (f *fields) UnmarshalJSON(text []byte) error {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(text, &raw); err != nil || raw == nil {
		return err
	}
	*f = fields{}
	for name, v := range raw {
		if string(v) != "null" {
			(*f)[name] = strings.Trim(string(v), `"`)
		}
	}
	return nil
}

// folded is a topic as a consumer has it who knows nothing of the table's schema.
type folded struct {
	// rows are by key. Those of a table without one are by their own text, and a count.
	rows map[string]fields
	// partitions has each key that a record had and no delete has followed, also if a
	// truncate record has voided it.
	partitions map[string]int32
	// newest is the highest version of each id, and last the position of the last change.
	newest map[string]int
	last   event
}

func newFolded() *folded {
	return &folded{rows: map[string]fields{}, partitions: map[string]int32{}, newest: map[string]int{}}
}

func (f *folded) add(r *kgo.Record, records config.Records) error {
	var e struct {
		envelope
		Before, After fields
	}
	if err := json.Unmarshal(r.Value, &e); err != nil {
		return err
	}
	key := string(r.Key)
	switch {
	case e.Op == "t" && r.Topic == topics[keyed] && records.Truncate == config.TruncateDelete:
		return errors.New(`a table with a key has a truncate record in spite of truncate = "delete"`)
	case e.Op == "t":
		maps.DeleteFunc(f.rows, func(key string, _ fields) bool { return f.partitions[key] == r.Partition })
	case r.Key == nil:
		if e.Before != nil {
			f.removeOne(e.Before)
		}
		if e.After != nil {
			f.rows[f.nthCopy(e.After, f.copies(e.After))] = e.After
		}
	case e.After == nil:
		delete(f.rows, key)
		delete(f.partitions, key)
	default:
		for name, v := range e.After {
			if earlier, ok := f.rows[key][name]; ok && records.Toast == config.ToastPlaceholder && strings.Contains(v, "unavailable") {
				e.After[name] = earlier
			}
		}
		f.rows[key], f.partitions[key] = e.After, r.Partition
		return f.checkOrder(e.envelope, e.After)
	}
	return nil
}

func (f *folded) checkOrder(e envelope, after fields) error {
	id := after["id"]
	version, _ := strconv.Atoi(after["version"])
	if version < f.newest[id] {
		return fmt.Errorf("key %s goes back in time, from version %d to %d", id, f.newest[id], version)
	}
	if f.newest[id] = version; e.Op == "r" {
		return nil
	}
	now := e.position()
	if cmp.Or(cmp.Compare(now.commit, f.last.commit), now.seq-f.last.seq) <= 0 {
		return fmt.Errorf("a change is repeated or out of order: %+v after %+v", now, f.last)
	}
	f.last = now
	return nil
}

func (*folded) nthCopy(row fields, n int) string { return fmt.Sprint(row, n) }

func (f *folded) copies(row fields) (n int) {
	for f.rows[f.nthCopy(row, n)] != nil {
		n++
	}
	return n
}

func (f *folded) removeOne(row fields) { delete(f.rows, f.nthCopy(row, f.copies(row)-1)) }

// differences returns the keys at which the topic is not these rows.
func (f *folded) differences(want map[string]fields) (keys []string) {
	for key, row := range want {
		if !maps.Equal(row, f.rows[key]) {
			keys = append(keys, key)
		}
	}
	for key := range f.rows {
		if want[key] == nil {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// leak finds an excluded value in any record, those of the offsets topic too.
func (w *world) leak(r *kgo.Record) error {
	for _, text := range [][]byte{r.Key, r.Value} {
		if _, rest, found := bytes.Cut(text, []byte(secret)); found && !w.unprotected[string(rest[:5])] {
			return fmt.Errorf("an excluded value is in a record: %s", text)
		}
	}
	return nil
}

func (s *schema) messageKey(t tuple) string { return `{"` + s.key + `":` + s.keyOf(t) + `}` }

// wanted returns what a table's topic should fold to.
func (s *server) wanted(table uint32) map[string]fields {
	schema, want := s.schemas[table], newFolded()
	for _, t := range s.visible[table] {
		row := fields{}
		for _, c := range schema.live() {
			if v := c.value(t); v != nil && c.name != excluded {
				row[c.name] = string(v)
			}
		}
		if schema.key == "" {
			want.rows[want.nthCopy(row, 0)] = row
		} else {
			want.rows[schema.messageKey(t)] = row
		}
	}
	return want.rows
}

// compare models package compare. It reads the table, waits until the topic has all
// that it saw, and returns the keys that differ. settled says that no later change can be the cause.
func (r *reader) compare() (differing []string, settled, ok bool) {
	table := r.table()
	if !r.awaitStandby() || !r.lock() {
		return nil, false, false
	}
	want, seen, high := r.rows().wanted(table), r.snapshot(), r.high()
	r.pollByTimer()
	if !r.await(func() bool { return r.seq.Durable() >= high }) {
		return nil, false, false
	}
	settled = !slices.ContainsFunc(r.server.log, func(t *transaction) bool {
		return !seen.SeesCommit(uint32(t.xid), t.commit) && slices.ContainsFunc(t.writes, func(w write) bool { return w.table == table })
	})
	return r.folds[table].differences(want), settled, true
}

func (r *reader) check(c *sequencer.Check) {
	if c.Audit {
		r.seen["an audit began"]++
	}
	for {
		differing, settled, ok := r.compare()
		if !ok {
			return
		}
		if equal := len(differing) == 0; equal || settled {
			switch {
			case !r.await(nil):
			case r.rand.IntN(6) == 0:
				r.seen["a comparison failed"]++
				r.fail(r.jobFailure())
			default:
				r.seen["a comparison found the table equal: "+strconv.FormatBool(equal)]++
				r.seq.Checked(c, sequencer.Differences{Stale: int64(len(differing))}, nil)
			}
			return
		}
	}
}

// repair reads again the keys that differ, and those that only a truncate record has voided.
func (r *reader) repair() {
	suspects, _, ok := r.compare()
	listed := maps.Clone(r.folds[keyed].partitions)
	for _, key := range slices.Sorted(maps.Keys(listed)) {
		if r.folds[keyed].rows[key] == nil && !slices.Contains(suspects, key) {
			suspects = append(suspects, key)
		}
	}
	for ok = ok && r.barrier(); ok; {
		var found []tuple
		if found, ok = r.read(); !ok {
			return
		}
		n := min(len(suspects), r.config.Backfill.ChunkRows)
		chunk := snapshot.Chunk{Kind: snapshot.Rows, Snapshot: r.snapshot(), Last: n == len(suspects)}
		schema := r.schema()
		for _, key := range suspects[:n] {
			at := slices.IndexFunc(found, func(t tuple) bool { return schema.messageKey(t) == key })
			if partition, isListed := listed[key]; at >= 0 {
				r.seen["a repair read a row again"]++
				chunk.Rows = append(chunk.Rows, r.pack(found[at:at+1])...)
			} else if isListed {
				r.seen["a repair found a ghost"]++
				chunk.Ghosts = append(chunk.Ghosts, snapshot.Ghost{Key: []byte(key), Partition: partition})
			}
		}
		if suspects = suspects[n:]; !r.await(nil) {
			return
		}
		chunk.High = r.high()
		ok = r.deliver(chunk) && !chunk.Last
	}
}
