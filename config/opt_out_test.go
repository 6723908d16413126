package config

import (
	"strings"
	"testing"
)

func TestAuditsCanBeTurnedOff(t *testing.T) {
	for blocks, want := range map[string]bool{
		``:                          true,
		`audit { enabled = true }`:  true,
		`audit { enabled = false }`: false,
		`audit {; enabled = false; repair = true; }`: false,
	} {
		if got := !mustLoad(t, withBlocks(blocks)).Connectors[0].Audit.Disabled; got != want {
			t.Errorf("%s: audits are on: %t", blocks, got)
		}
	}
}

func TestKeepRemovedRowsComesFromAnyBlockOfTheTable(t *testing.T) {
	for blocks, want := range map[string]bool{
		`table "a.t" { keep_removed_rows = true }`:                              true,
		`table "a.t" { topic = "x" }; table "a.*" { keep_removed_rows = true }`: true,
		`table "b.*" { keep_removed_rows = true }`:                              false,
	} {
		if got := mustLoad(t, withBlocks(blocks)).Connectors[0].Table(TableName{"a", "t"}).KeepRemovedRows; got != want {
			t.Errorf("%s: got %t", blocks, got)
		}
	}
	_, err := load(t, withBlocks(`table "a.t" { keep_removed_rows = false }; table "a.*" { keep_removed_rows = true }`))
	if err == nil || !strings.Contains(err.Error(), "another value for keep_removed_rows") {
		t.Errorf("blocks that disagree: got %v", err)
	}
}
