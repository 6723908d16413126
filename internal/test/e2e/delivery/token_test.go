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

// plant replaces the stored token by one that is at a bound in its first table, and returns its cursor.
func (p tokenPlanter) plant(bound []string, tables ...tableName) string {
	var position struct{ Token int }
	p.Must(json.Unmarshal(p.ReadStored()["position"].Data, &position))
	entries, err := json.Marshal(tables)
	p.Must(err)
	values, err := json.Marshal(bound)
	p.Must(err)
	plan := fmt.Sprintf(`{"id":%d,"began":"0/1","entries":%s}`, position.Token, entries)
	progress := fmt.Sprintf(`{"plan":%d,"done":0,"started":true,"bound":%s,"rows":1}`, position.Token, values)
	cursor := harness.FirstFormat("cursor", progress)
	p.WriteStored("plan", harness.FirstFormat("plan", plan))
	p.WriteStored("cursor", cursor)
	return cursor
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
	cursor := p.plant([]string{secret}, numbersTable)
	for _, value := range []string{
		cursor[:len(cursor)-3],
		`{"transaction_id":null,"lsn":"` + secret + `"}`,
		strings.Replace(cursor, `"version":1`, `"version":99`, 1),
		cursor, // sound, but its bound is no integer
	} {
		p.WriteStored("cursor", value)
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
