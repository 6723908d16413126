package harness

import (
	"flag"
	"os"
	"slices"
	"testing"
)

// Long asks for every test and case, at full size.
var Long = flag.Bool("long", false, "run every test and case, at full size")

// Sized picks a test's size: short as a rule, and full with -long.
func Sized[T any](short, full T) T {
	if *Long {
		return full
	}
	return short
}

// Slow leaves a test out of make test, which should stay quick. CI runs it.
func Slow(t *testing.T) {
	t.Helper()
	if os.Getenv("PGSOURCE_TEST_SLOW") == "" && !*Long {
		t.Skip("make test-all runs it, and so does PGSOURCE_TEST_SLOW=1")
	}
}

// LongUnless leaves all the cases of a test but those named to -long.
func LongUnless(t *testing.T, name string, everyday ...string) {
	t.Helper()
	if !slices.Contains(everyday, name) {
		OnlyIn(t, "test-long")
	}
}

// OnlyIn leaves a test to the make target that passes -long to it. CI does not run it.
func OnlyIn(t *testing.T, target string) {
	t.Helper()
	if !*Long {
		t.Skipf("make %s runs it", target)
	}
}
