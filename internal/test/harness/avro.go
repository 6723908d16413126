package harness

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/sr"
)

// AvroRows decodes the last values of a topic with a library that the product does not use, and
// returns its rows in Avro's JSON with the members sorted.
func (e *Env) AvroRows(registryURL, table string) []string {
	client, err := sr.NewClient(sr.URLs(registryURL))
	e.Must(err)
	var rows []string
	for _, r := range e.LastValues(e.Topic(table)) {
		schema, err := client.SchemaByID(e.T.Context(), int(binary.BigEndian.Uint32(r.Value[1:])))
		e.Must(err)
		codec, err := goavro.NewCodec(schema.Schema)
		e.Must(err)
		decoded, _, err := codec.NativeFromBinary(r.Value[5:])
		e.Must(err)
		after, _ := decoded.(map[string]any)["after"].(map[string]any)
		if len(after) == 0 {
			rows = append(rows, "null")
		}
		for _, row := range after {
			text, err := json.Marshal(row)
			e.Must(err)
			rows = append(rows, string(text))
		}
	}
	slices.Sort(rows)
	return rows
}
