package repair

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// differingKeys returns the sorted lines that differs has left in a file.
func differingKeys(e *harness.Env) (lines []string) {
	e.T.Helper()
	data, err := os.ReadFile(filepath.Join(e.Dir, "keys.jsonl"))
	e.Must(err)
	for line := range bytes.Lines(data) {
		var d struct {
			Difference string
			Key        struct{ ID string }
			RawKey     []byte `json:"raw_key"`
		}
		e.Must(json.Unmarshal(line, &d))
		lines = append(lines, d.Difference+" "+d.Key.ID+string(d.RawKey))
	}
	slices.Sort(lines)
	return lines
}

// forged returns a record in the default format, on its key's partition. The row "" is a tombstone.
func forged(key, row string, partitions int) *kgo.Record {
	r := &kgo.Record{Key: []byte(key)}
	if row != "" {
		r.Value = []byte(`{"before":null,"after":` + row + `,"op":"u"}`)
	}
	r.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(r, partitions))
	return r
}
