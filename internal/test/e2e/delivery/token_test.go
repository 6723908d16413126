package delivery

import (
	"bytes"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/offsets"
)

// tokenPlanter writes progress tokens as anyone with access to the offsets topic could.
type tokenPlanter struct {
	*harness.Env
	store *offsets.Store
}

func newTokenPlanter(t *testing.T, kafkaBlock string) tokenPlanter {
	e := harness.New(t)
	e.Exec(`CREATE TABLE words (word text PRIMARY KEY); INSERT INTO words VALUES ('a'), ('m'), ('z');
		CREATE TABLE numbers (n int PRIMARY KEY); INSERT INTO numbers VALUES (1), (2);
		CREATE SCHEMA private; CREATE TABLE private.canary AS SELECT 1 AS alive`)
	e.Config.Kafka = kafkaBlock
	e.Drain()
	store, err := offsets.NewStore(config.Kafka{Brokers: e.Config.Brokers, OffsetsTopic: e.OffsetsTopic()}, e.Name)
	e.Must(err)
	return tokenPlanter{e, store}
}

// token returns one in the place of the stored token, at a bound in its first table.
func (p tokenPlanter) token(bound []string, tables ...config.TableName) offsets.Token {
	state, err := p.store.Load(p.T.Context())
	p.Must(err)
	var entries []offsets.Entry
	for _, name := range tables {
		entries = append(entries, offsets.Entry{TableName: name})
	}
	return offsets.NewToken(state.Position.Token, 1, entries).Next().Advance(bound, 1)
}

func (p tokenPlanter) write(records ...*kgo.Record) {
	p.Must(p.Client().ProduceSync(p.T.Context(), records...).FirstErr())
}

func (p tokenPlanter) plant(token offsets.Token) { p.write(p.store.Plan(token), p.store.Cursor(token)) }

func (p tokenPlanter) haltsBare(secret string) {
	log := p.DrainHalts("snapshot_progress_invalid").Log()
	if strings.Contains(log, secret) || !strings.Contains(log, "halted: snapshot_progress_invalid: connector=") {
		p.T.Errorf("the halt says more than its reason:\n%s", log)
	}
}

var (
	wordsTable   = config.TableName{Schema: "public", Table: "words"}
	numbersTable = config.TableName{Schema: "public", Table: "numbers"}
)

func TestTokenWithHostileNamesRunsNoSQL(t *testing.T) {
	t.Parallel()
	p := newTokenPlanter(t, "")
	p.plant(p.token([]string{`m'); DROP TABLE private.canary; --`}, wordsTable,
		config.TableName{Schema: "public", Table: `words"; DROP TABLE private.canary; --`},
		config.TableName{Schema: `public.words; DROP TABLE private.canary; --`, Table: "x"},
		config.TableName{Schema: "private", Table: "canary"}))
	if log := p.Drain().Log(); strings.Contains(log, "canary") {
		t.Errorf("a name from the token was taken up:\n%s", log)
	}
	if ops := p.Ops("words"); ops != "rrrr" {
		t.Errorf("got %q: the bound is a value, which only z follows", ops)
	}
	if harness.Query[int](p.Env, `SELECT alive FROM private.canary`) != 1 {
		t.Error("the canary is dead")
	}

	p.plant(p.token([]string{"2", "too many"}, numbersTable))
	p.Drain()
	if ops := p.Ops("numbers"); ops != "rrrr" {
		t.Errorf("got %q: a bound of the wrong arity restarts its table", ops)
	}
}

func TestBadTokenHaltsWithTheBareReason(t *testing.T) {
	t.Parallel()
	const secret = "secret-bound"
	p := newTokenPlanter(t, "")
	token := p.token([]string{secret}, numbersTable)
	cursor := p.store.Cursor(token)
	for _, value := range [][]byte{
		cursor.Value[:len(cursor.Value)-3],
		[]byte(`{"transaction_id":null,"lsn":"` + secret + `"}`),
		bytes.Replace(cursor.Value, []byte(`"version":1`), []byte(`"version":99`), 1),
		cursor.Value, // sound, but its bound is no integer
	} {
		p.write(p.store.Plan(token), &kgo.Record{Topic: cursor.Topic, Key: cursor.Key, Value: value})
		p.haltsBare(secret)
	}
}

func TestSigningKeyRefusesAForgedBound(t *testing.T) {
	t.Parallel()
	p := newTokenPlanter(t, `offsets_signing_key = "a key that the forger does not have"`)
	p.Drain()
	p.plant(p.token([]string{"zzz"}, wordsTable))
	p.haltsBare("zzz")
}
