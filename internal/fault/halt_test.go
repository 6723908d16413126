package fault

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestEveryReasonIsInTheRunbook(t *testing.T) {
	source, err := os.ReadFile("halt.go")
	if err != nil {
		t.Fatal(err)
	}
	runbook, err := os.ReadFile("../../docs/operations.md")
	if err != nil {
		t.Fatal(err)
	}
	reasons := regexp.MustCompile(`Reason = "(\w+)"`).FindAllSubmatch(source, -1)
	for _, reason := range reasons {
		if !strings.Contains(string(runbook), "\n| `"+string(reason[1])+"` |") {
			t.Errorf("%s has no row in docs/operations.md", reason[1])
		}
	}
	if len(reasons) == 0 {
		t.Error("found no reason")
	}
}
