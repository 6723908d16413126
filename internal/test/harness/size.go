package harness

import (
	"flag"
	"slices"
	"testing"
)

var (
	// Long asks for tests at full size.
	Long     = flag.Bool("long", false, "run tests at full size")
	withSlow = flag.Bool("slow", false, "also run the slow tests")
)

// Sized picks a test's size: short as a rule, and full with -long.
func Sized[T any](short, full T) T {
	if *Long {
		return full
	}
	return short
}

// Slow leaves a test, or a case of one, out of make test, which has ten minutes on two cores.
func Slow(t *testing.T) {
	t.Helper()
	if !*withSlow && !*Long {
		t.Skip("make test-all runs it")
	}
}

// SlowUnless is Slow for all the cases of a test but those named.
func SlowUnless(t *testing.T, name string, everyday ...string) {
	t.Helper()
	if !slices.Contains(everyday, name) {
		Slow(t)
	}
}

// OnlyIn leaves a long test to the make target that passes -long to it.
func OnlyIn(t *testing.T, target string) {
	t.Helper()
	if !*Long {
		t.Skipf("make %s runs it", target)
	}
}
