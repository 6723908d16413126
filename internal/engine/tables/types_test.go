package tables

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/offsets"
)

func labelHashes(t *sqltype.Type) (hashes []uint32) {
	for l := range labels([]sqltype.Column{{Type: t}}) {
		hashes = append(hashes, l.hash)
	}
	return hashes
}

func TestLabelsInARangeAreNoted(t *testing.T) {
	mood := &sqltype.Type{OID: 20001, Class: sqltype.Enum, Labels: []string{"sad"}, Versions: []uint32{1}}
	moods := &sqltype.Type{OID: 20002, Bound: mood, Delimiter: ','}
	list := &sqltype.Type{OID: 20003, Class: sqltype.Array, Elem: moods}
	stored := offsets.Table{Catalog: offsets.Fingerprint{Labels: labelHashes(list)}}
	enums := NewEnums([]sqltype.Column{{Name: "m", Type: list}}, nil)
	for text, want := range map[string]bool{`{"[sad,sad]",empty}`: false, `{"[sad,\"so so\")"}`: true} {
		if got := enums.Note(&stored, row.Tuple{{Kind: row.Text, Text: []byte(text)}}, 7); got != want {
			t.Errorf("%s: noted is %t", text, got)
		}
	}
}

func TestRecall(t *testing.T) {
	const arrayOID = 20003
	text := &sqltype.Type{OID: pgtype.TextOID}
	dropped := &sqltype.Type{OID: arrayOID, Class: sqltype.Array, Elem: text}
	for _, base := range []uint32{pgtype.Int4OID, pgtype.JSONBOID, pgtype.BoolArrayOID} {
		inner := &sqltype.Type{OID: 20001, Class: sqltype.Domain, Elem: &sqltype.Type{OID: base}}
		outer := &sqltype.Type{OID: 20002, Class: sqltype.Domain, Elem: inner}
		stored := offsets.Fingerprint{Labels: labelHashes(&sqltype.Type{OID: arrayOID, Class: sqltype.Array, Elem: outer})}
		got, _ := sqltype.Column{Type: Recall(dropped, stored).Elem}.Underlying()
		if got.OID != base || (got.Class == sqltype.Array) != (base == pgtype.BoolArrayOID) {
			t.Errorf("the elements of type %d are recalled as %+v", base, got)
		}
	}
	if got := Recall(dropped, offsets.Fingerprint{}); got != dropped {
		t.Errorf("with nothing stored: %+v", got)
	}
}
