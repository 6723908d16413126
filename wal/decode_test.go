package wal

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/postgres/row"
)

const (
	header = "w" + "\x00\x00\x00\x00\x00\x00\x00\x05" + "----------------"
	oid    = "\x00\x00\x40\x01"
	tuple  = "\x00\x03" + "t\x00\x00\x00\x02hi" + "n" + "u"
	eight  = "\x00\x00\x00\x01\x00\x00\x00\x08"
)

var samples = map[string]Message{
	"k" + eight + "--------\x01":                                     {Kind: Keepalive, LSN: 1<<32 + 8, replyWanted: true},
	header + "B" + eight + strings.Repeat("\x00", 8) + oid:           {Kind: Begin, LSN: 1<<32 + 8, XID: 16385, Time: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).Local()},
	header + "C" + "\x00--------" + eight + "--------":               {Kind: Commit, LSN: 1<<32 + 8},
	header + "I" + oid + "N" + tuple:                                 {Kind: Insert, LSN: 5, Table: 16385, New: row.Packed(tuple)},
	header + "U" + oid + "N" + tuple:                                 {Kind: Update, LSN: 5, Table: 16385, New: row.Packed(tuple)},
	header + "U" + oid + "O" + tuple + "N\x00\x00":                   {Kind: Update, LSN: 5, Table: 16385, Old: row.Packed(tuple), New: row.Packed("\x00\x00")},
	header + "D" + oid + "K" + tuple:                                 {Kind: Delete, LSN: 5, Table: 16385, Old: row.Packed(tuple), OldIsKey: true},
	header + "T" + "\x00\x00\x00\x02\x00" + oid + "\x00\x00\x00\x07": {Kind: Truncate, LSN: 5, Tables: []uint32{16385, 7}},
	header + "Y" + oid + "s\x00mood\x00":                             {Kind: Ignored, LSN: 5, Type: &TypeName{OID: 16385, Schema: "s", Name: "mood"}},
	header + "O" + eight + "origin\x00":                              {Kind: Ignored, LSN: 5},
	header + "M\x01" + eight + "prefix\x00" + "\x00\x00\x00\x02hi":   {Kind: Ignored, LSN: 5, Logical: &LogicalMessage{true, 1<<32 + 8, "prefix", []byte("hi"), 2}},
	header + "M\x01" + eight + "pgsource\x00" + "\x00\x00\x00\x00":   {Kind: Ignored, LSN: 5},
	header + "R" + oid + "s\x00t\x00f" + "\x00\x01" + "\x01id\x00" + "\x00\x00\x00\x17\xff\xff\xff\xff": {
		Kind: Describe, LSN: 5,
		Relation: &Relation{OID: 16385, Schema: "s", Name: "t", Full: true, Columns: []Column{{Name: "id", Type: 23, Modifier: -1, Identity: true}}},
	},
}

func TestDecodeTakesWholeMessagesOnly(t *testing.T) {
	for data, want := range samples {
		var got Message
		if err := Decode([]byte(data), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %+v, %v", data, got, err)
		}
		for n := range len(data) {
			if err := Decode([]byte(data[:n]), &got); !errors.Is(err, errMalformed) {
				t.Errorf("%q: %v", data[:n], err)
			}
		}
		if err := Decode([]byte(data+"x"), &got); !errors.Is(err, errMalformed) {
			t.Errorf("%q with a byte more: %v", data, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for data := range samples {
		f.Add([]byte(data))
	}
	f.Add([]byte(header + "T\xff\xff\xff\xff\x00"))
	f.Add([]byte(header + "I" + oid + "N\x00\x01t\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var m Message
		if err := Decode(data, &m); err != nil && err.Error() != errMalformed.Error() {
			t.Fatal(err)
		}
		for _, packed := range []row.Packed{m.Old, m.New} {
			if packed != nil && len(packed.Unpack(nil)) != packed.Len() {
				t.Fatal("a row does not unpack")
			}
		}
	})
}

func TestNamesStandby(t *testing.T) {
	for setting, want := range map[string]bool{
		``: false, `absent`: false, `ANY 1 (a, pgsource_shop2)`: false, `"a, pgsource_shop"`: false,
		`*`: true, `"*"`: true, `FIRST 2 (a,*)`: true, `a, PGSOURCE_shop`: true, `2 ("x""y", "pgsource_shop")`: true,
	} {
		if got := namesStandby(setting, "pgsource_shop"); got != want {
			t.Errorf("%s: %t", setting, got)
		}
	}
}
