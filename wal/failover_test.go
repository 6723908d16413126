package wal

import (
	"maps"
	"testing"

	"github.com/pgsource/pgsource/internal/fault"
)

func TestParseHistory(t *testing.T) {
	forks, err := parseHistory("1\t0/3000158\tno recovery target specified\n\n# by hand\n  3\t1A/8\tat restore point \"a b\"")
	if want := map[int32]LSN{1: 0x3000158, 3: 0x1A_00000008}; err != nil || !maps.Equal(forks, want) {
		t.Errorf("got %v, %v; want %v", forks, err, want)
	}
	for _, file := range []string{"1", "1\t3000158", "one\t0/1", "4294967297\t0/1"} {
		if _, err := parseHistory(file); !fault.Is(err, fault.SourceUnsuitable) {
			t.Errorf("%q gave %v", file, err)
		}
	}
}
