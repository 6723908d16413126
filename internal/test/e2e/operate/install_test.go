package operate

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// shell runs a script in the test's directory, where pgsource.hcl is, with $REPO set.
func shell(e *harness.Env, script string) string {
	e.T.Helper()
	repo, err := filepath.Abs("../../../..")
	e.Must(err)
	e.WriteFile("pgsource.hcl", e.HCL())
	cmd := exec.CommandContext(e.T.Context(), "bash", "-euc", script)
	cmd.Dir, cmd.Env = e.Dir, append(os.Environ(), "REPO="+repo, "PLATFORM="+runtime.GOOS+"/"+runtime.GOARCH)
	output, err := cmd.CombinedOutput()
	if err != nil {
		e.T.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func TestEachWayToInstallRunsTheMainJob(t *testing.T) {
	harness.OnlyIn(t, "test-long")
	t.Parallel()
	for name, c := range map[string]struct{ script, says string }{
		"archive": {`
			VERSION=v9.8.7 "$REPO/scripts/dist" dist "$PLATFORM"
			(cd dist && shasum -a 256 -c ./*checksums.txt)
			tar -xzf dist/*.tar.gz
			ls pgsource_v9.8.7_*/{examples/pgsource.{hcl,service},completions/pgsource.{bash,zsh,fish}}
			pgsource_v9.8.7_*/pgsource version
			pgsource_v9.8.7_*/pgsource run --drain`, "pgsource v9.8.7 "},
		"go install": {`
			git clone --quiet "file://$REPO" clone
			GOBIN=$PWD/bin go -C clone install ./cmd/pgsource
			rm -rf clone
			bin/pgsource run --drain`, "drained"},
		"embedded": {`
			go -C "$REPO" build -o "$PWD/embed" ./examples/embed
			./embed`, "records written: 3\n"},
	} {
		t.Run(name, func(t *testing.T) {
			e := harness.New(t)
			e.Exec(`CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1), (2), (3)`)
			if output := shell(e, c.script); !strings.Contains(output, c.says) {
				t.Errorf("no %q in:\n%s", c.says, output)
			}
			e.Converged("items")
		})
	}
}
