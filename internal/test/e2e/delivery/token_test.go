package delivery

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// tokenPlanter writes progress tokens as anyone with access to the offsets topic could.
type tokenPlanter struct{ *harness.Env }

func newTokenPlanter(t *testing.T, kafkaBlock string) tokenPlanter {
	e := harness.New(t)
	e.Exec(`CREATE TABLE words (word text PRIMARY KEY); INSERT INTO words VALUES ('a'), ('m'), ('z');
		CREATE TABLE numbers (n int PRIMARY KEY); INSERT INTO numbers VALUES (1), (2);
		CREATE SCHEMA private; CREATE TABLE private.canary AS SELECT 1 AS alive`)
	e.Config.Kafka = kafkaBlock
	e.Drain()
	return tokenPlanter{e}
}

type tableName struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
}

// firstJob is the key of the job for the first table that plant is given.
const firstJob = "job/100"

// plant stores a token that scans the tables, the first from a bound. It returns the value of firstJob.
func (p tokenPlanter) plant(bound []string, tables ...tableName) (first string) {
	store := func(kind, key, data string) string {
		value := fmt.Sprintf(`{"pgsource":%q,"version":3,"data":%s}`, kind, data)
		p.WriteStored(key, value)
		return value
	}
	asJSON := func(value any) []byte {
		text, err := json.Marshal(value)
		p.Must(err)
		return text
	}
	var position map[string]json.RawMessage
	p.Must(json.Unmarshal(p.ReadStored()["position"].Data, &position))
	position["progress"] = fmt.Appendf(nil, `{"jobs":%d,"incomplete":true}`, len(tables))
	store("position", "position", string(asJSON(position)))

	const scan = `{"id":%d,"table":%s,"select":"scan","send":1,"origin":"request"%s}`
	for i, table := range tables[1:] {
		store("job", fmt.Sprint("job/", 101+i), fmt.Sprintf(scan, 101+i, asJSON(table), ""))
	}
	cursor := fmt.Sprintf(`,"begun":true,"cursor":{"ranges":[{"after":%s}],"rows":1}`, asJSON(bound))
	return store("job", firstJob, fmt.Sprintf(scan, 100, asJSON(tables[0]), cursor))
}

func (p tokenPlanter) haltsBare(secret string) {
	log := p.DrainHalts("snapshot_progress_invalid").Log()
	if strings.Contains(log, secret) || !strings.Contains(log, "halted: snapshot_progress_invalid: connector=") {
		p.T.Errorf("the halt says more than its reason:\n%s", log)
	}
}

var (
	wordsTable   = tableName{Schema: "public", Table: "words"}
	numbersTable = tableName{Schema: "public", Table: "numbers"}
)

func TestTokenWithHostileNamesRunsNoSQL(t *testing.T) {
	t.Parallel()
	p := newTokenPlanter(t, "")
	p.plant([]string{`m'); DROP TABLE private.canary; --`}, wordsTable,
		tableName{Schema: "public", Table: `words"; DROP TABLE private.canary; --`},
		tableName{Schema: `public.words; DROP TABLE private.canary; --`, Table: "x"},
		tableName{Schema: "private", Table: "canary"})
	if log := p.Drain().Log(); strings.Contains(log, "canary") {
		t.Errorf("a name from the token was taken up:\n%s", log)
	}
	if ops := p.Ops("words"); ops != "rrrr" {
		t.Errorf("got %q: the bound is a value, which only z follows", ops)
	}
	if harness.Query[int](p.Env, `SELECT alive FROM private.canary`) != 1 {
		t.Error("the canary is dead")
	}

	p.plant([]string{"2", "too many"}, numbersTable)
	p.Drain()
	if ops := p.Ops("numbers"); ops != "rrrr" {
		t.Errorf("got %q: a bound of the wrong arity restarts its table", ops)
	}
}

func TestBadTokenHaltsWithTheBareReason(t *testing.T) {
	t.Parallel()
	const secret = "secret-bound"
	p := newTokenPlanter(t, "")
	job := p.plant([]string{secret}, numbersTable)
	for _, value := range []string{
		job[:len(job)-3],
		`{"transaction_id":null,"lsn":"` + secret + `"}`,
		strings.Replace(job, `"version":3`, `"version":99`, 1),
		job, // sound, but its bound is no integer
	} {
		p.WriteStored(firstJob, value)
		p.haltsBare(secret)
	}
}

func TestSigningKeyRefusesAForgedBound(t *testing.T) {
	t.Parallel()
	p := newTokenPlanter(t, `offsets_signing_key = "a key that the forger does not have"`)
	p.Drain()
	p.plant([]string{"zzz"}, wordsTable)
	p.haltsBare("zzz")
}
