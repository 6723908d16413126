package catalog

import "testing"

func TestMissesJoins(t *testing.T) {
	for version, want := range map[int]string{
		140000: "14.18", 140017: "14.18", 140018: "", 150012: "15.13", 150013: "", 160008: "16.9", 160009: "",
		170004: "17.5", 170005: "", 180000: "", 190000: "",
	} {
		if got := (&Catalog{Version: version}).MissesJoins(); got != want {
			t.Errorf("%d: got %q, want %q", version, got, want)
		}
	}
}
