package debezium

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/debezium"
	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/samples"
)

// Debezium cannot write some of these records, so no comparison with it vouches
// for them. Its consumers must still read them.
func TestDebeziumConsumersReadWhatOnlyWeWrite(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Config.Connector = "topics { partitions = 1 }\nrecords {\nprofile = \"debezium\"\nschemas = true\ntruncate = \"emit\"\n}"
	const readAsZero = `('-0|NaN|Infinity\)?)'::(float|point)` // by the converter, whoever wrote them
	cases := harness.Without(samples.Cases(e.Postgres.Major), pairings()["defaults with schemas"].halts, `2562047788:|^'(\[.*=)?\{\{`, readAsZero)
	e.Exec(samples.Setup + "CREATE TABLE wide (id int PRIMARY KEY, " + samples.Columns(cases, "") + ", late int); " +
		"INSERT INTO wide " + harness.SQLValues(samples.Rows(cases, 0)))
	e.Drain()
	e.Exec("DELETE FROM wide WHERE id = 0; TRUNCATE wide")
	e.Exec("INSERT INTO wide (id) VALUES (1); UPDATE wide SET late = 1; ALTER TABLE wide ALTER late SET NOT NULL")
	e.Drain()

	var input, errors bytes.Buffer
	var want []string
	for _, r := range e.Read(e.Topic("wide")) {
		if r.Value == nil {
			continue
		}
		fmt.Fprintf(&input, "%s\t%s\n", r.Key, r.Value)
		var value struct {
			Payload struct{ After json.RawMessage }
		}
		if e.Must(json.Unmarshal(r.Value, &value)); string(value.Payload.After) != "null" {
			want = append(want, string(value.Payload.After))
		}
	}
	classPath, err := debezium.ClassPath()
	e.Must(err)
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", classPath, "testdata/Unwrap.java")
	java.Stdin, java.Stderr = &input, &errors
	output, err := java.Output()
	rows := strings.Split(strings.TrimSpace(string(output)), "\n")
	if err != nil || len(rows) != len(want) {
		t.Fatalf("%d rows of %d: %v\n%s", len(rows), len(want), err, &errors)
	}
	for i, row := range rows {
		var got struct{ Payload json.RawMessage }
		e.Must(json.Unmarshal([]byte(row), &got))
		read, written := twin(leaves("/after", got.Payload)), leaves("/after", []byte(want[i]))
		for _, cell := range written {
			// The converter reorders maps.
			if text := read.at(cell.path); !reflect.DeepEqual(unordered(text), unordered(cell.text)) {
				t.Errorf("%s was written as %s, but is read as %s", cell.path, cell.text, text)
			}
		}
	}
}
