package check

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTempDirIsTried(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	var c checker
	c.checkTempDir()
	left, err := os.ReadDir(dir)
	if err != nil || len(c.Errors) > 0 || len(left) > 0 {
		t.Fatalf("a good directory gave %v, and holds %v (%v)", c.Errors, left, err)
	}

	absent := filepath.Join(dir, "absent")
	t.Setenv("TMPDIR", absent)
	c.checkTempDir()
	if len(c.Errors) != 1 || !strings.Contains(c.Errors[0].Detail, absent) {
		t.Errorf("a missing directory gave %v", c.Errors)
	}
}
