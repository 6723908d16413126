package harness

import (
	"encoding/json"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Stored is the value of a record of the offsets topic.
type Stored struct {
	Kind    string          `json:"pgsource"`
	Version int             `json:"version"`
	Data    json.RawMessage `json:"data"`
}

// ReadStored returns the latest value of each of the connector's keys in the offsets
// topic, such as "position" and "table/public.items".
func (e *Env) ReadStored() map[string]Stored {
	e.T.Helper()
	values := map[string]Stored{}
	e.Scan(e.OffsetsTopic(), func(r *kgo.Record) {
		key, ours := strings.CutPrefix(string(r.Key), e.Name+"/")
		if !ours {
			return
		}
		if r.Value == nil {
			delete(values, key)
			return
		}
		var value Stored
		e.Must(json.Unmarshal(r.Value, &value))
		values[key] = value
	})
	return values
}

// WriteStored writes one of the connector's keys, as anyone with access to the offsets topic could.
func (e *Env) WriteStored(key, value string) {
	e.T.Helper()
	record := &kgo.Record{Topic: e.OffsetsTopic(), Key: []byte(e.Name + "/" + key), Value: []byte(value)}
	e.Must(e.Client().ProduceSync(e.T.Context(), record).FirstErr())
}

// FirstFormat returns a stored value as the first release wrote it, which every version reads.
func FirstFormat(kind, data string) string {
	return `{"pgsource":"` + kind + `","version":1,"data":` + data + `}`
}
