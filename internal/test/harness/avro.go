package harness

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/sr"
)

// AvroRows folds a topic with a library that the product does not use, and
// returns its rows in Avro's JSON with the members sorted.
func (e *Env) AvroRows(registryURL, table string) []string {
	client, err := sr.NewClient(sr.URLs(registryURL))
	e.Must(err)
	rows := map[string]string{}
	for _, r := range e.Read(e.Topic(table)) {
		if delete(rows, string(r.Key)); r.Value == nil {
			continue
		}
		schema, err := client.SchemaByID(e.T.Context(), int(binary.BigEndian.Uint32(r.Value[1:])))
		e.Must(err)
		codec, err := goavro.NewCodec(schema.Schema)
		e.Must(err)
		decoded, _, err := codec.NativeFromBinary(r.Value[5:])
		e.Must(err)
		envelope := decoded.(map[string]any)
		if envelope["op"] == "t" {
			clear(rows)
		}
		after, _ := envelope["after"].(map[string]any)
		for _, row := range after {
			text, err := json.Marshal(row)
			e.Must(err)
			rows[string(r.Key)] = string(text)
		}
	}
	return slices.Sorted(maps.Values(rows))
}
