package replay

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Record is a Kafka record with its change envelope decoded.
type Record struct {
	*kgo.Record `json:"-"`
	// Op is "" for a tombstone.
	Op     string          `json:"op"`
	Before json.RawMessage `json:"before"`
	After  json.RawMessage `json:"after"`
	Source Position        `json:"source"`
}

// Position is a record's place in the stream.
type Position struct {
	CommitLSN uint64 `json:"commit_lsn"`
	Seq       uint64 `json:"seq"`
}

// Compare orders positions.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.CommitLSN, q.CommitLSN), cmp.Compare(p.Seq, q.Seq))
}

// Decode decodes a record in the default format.
func Decode(raw *kgo.Record) (Record, error) {
	r := Record{Record: raw}
	if raw.Value == nil {
		return r, nil
	}
	if err := json.Unmarshal(raw.Value, &r); err != nil {
		return r, fmt.Errorf("decode %v: %w", r, err)
	}
	return r, nil
}

// Header returns the value of a header, or "".
func (r Record) Header(key string) string {
	for _, header := range r.Headers {
		if header.Key == key {
			return string(header.Value)
		}
	}
	return ""
}

func (r Record) String() string {
	return fmt.Sprintf("%s[%d]@%d %.100s %.500s", r.Topic, r.Partition, r.Offset, r.Key, r.Value)
}

// DecodeFlat decodes a record in the flat envelope, as JSON without schemas.
func DecodeFlat(raw *kgo.Record) (Record, error) {
	r := Record{Record: raw}
	if raw.Value == nil && raw.Key != nil {
		return r, nil
	}
	r.Op, r.Before, r.After = r.Header("pgsource.op"), []byte(r.Header("pgsource.before")), raw.Value
	position := r.Header("pgsource.commit_lsn") + " " + r.Header("pgsource.seq")
	if _, err := fmt.Sscan(position, &r.Source.CommitLSN, &r.Source.Seq); err != nil {
		return r, fmt.Errorf("decode the position of %v: %w", r, err)
	}
	return r, nil
}
