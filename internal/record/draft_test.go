package record

import (
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/postgres/row"
)

func TestStampedDraftEqualsTheRecordInEveryEncoding(t *testing.T) {
	_, registry := newRegistry(t)
	for name, encoding := range encodings(registry) {
		t.Run(name, func(t *testing.T) {
			format, table := NewFormat(connector(encoding), "db"), items(1, col("id", int4Type), col("body", textType))
			own, forked := must(format.Encoder(t.Context(), table))(t), must(format.Fork().Encoder(t.Context(), table))(t)
			encode := func(e *Encoder, id, body string, lsn uint64, now time.Time) *kgo.Record {
				ev := Event{Op: Read, After: row.Pack(nil, [][]byte{[]byte(id), []byte(body)}).Unpack(nil), CommitLSN: lsn, Time: time.Unix(5, 0), Now: now}
				ev.Key = must(e.AppendKey(nil, ev.After))(t)
				var out Buffer
				must(0, e.Append(&out, &ev))(t)
				return out.Records[0]
			}
			// The position stays, changes a digit, or grows.
			for _, lsn := range []uint64{990, 991, 1 << 40} {
				read, now := time.Unix(5, 0), time.Unix(6, int64(lsn%990))
				stamp := NewStamp(encode(forked, "1", "a", 990, read), encode(own, "1", "a", lsn, now))
				draft, next := encode(forked, "22", "longer 990", 990, read), encode(forked, "3", "c", 990, read)
				for got, want := range map[*kgo.Record]*kgo.Record{draft: encode(own, "22", "longer 990", lsn, now), next: encode(own, "3", "c", lsn, now)} {
					if !stamp.Apply(got) || !reflect.DeepEqual(got, want) {
						t.Errorf("at %d: got %q %q, want %q %q", lsn, got.Value, got.Headers, want.Value, want.Headers)
					}
				}
			}
		})
	}
}

func TestStampRefusesADraftWhosePositionIsElsewhere(t *testing.T) {
	stamp := NewStamp(&kgo.Record{Value: []byte(`{"lsn":1,"id":1}`)}, &kgo.Record{Value: []byte(`{"lsn":2,"id":1}`)})
	if other := (&kgo.Record{Value: []byte(`{"lsn":1,"id":7}`)}); stamp.Apply(other) || string(other.Value) != `{"lsn":1,"id":7}` {
		t.Errorf("it has become %s", other.Value)
	}
}
