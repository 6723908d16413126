package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
)

const twoConnectors = `kafka { brokers = ["localhost:9092"] }
connector "a" {
  postgres { url = "host=localhost" }
  tables = ["public.*"]
}
connector "b" {
  postgres { url = "host=localhost" }
  tables = ["public.*"]
}
`

func commandLine(t *testing.T, line string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	code = execute(t.Context(), strings.Fields(line), &out, &errs)
	return code, out.String(), errs.String()
}

func inDirWithFiles(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"pgsource.hcl": twoConnectors, "bad.hcl": strings.ReplaceAll(twoConnectors, "public.*", "orders")} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// TestCommandLines covers what is decided before any server is asked.
func TestCommandLines(t *testing.T) {
	inDirWithFiles(t)
	for _, c := range []struct {
		line           string
		code           int
		stdout, stderr string
	}{
		{"--help", 0, "Available Commands", ""},
		{"version", 0, "pgsource ", ""},
		{"completion bash", 0, "__start_pgsource", ""},
		{"validate", 0, "pgsource.hcl is valid. Connectors: a, b", ""},
		{"--connector b validate", 0, "Connectors: b", ""},
		{"--config bad.hcl validate", 2, "", "bad.hcl:8: Invalid entry in tables. Name the schema too, as in public.orders."},
		{"run -c bad.hcl", 2, "", "bad.hcl:4: "},
		{"check -c bad.hcl --json", 2, `"line": 4`, ""},
		{"run -c absent.hcl", 2, "", "--config"},
		{"run shop.hcl", 2, "", "pgsource run --help"},
		{"stauts", 2, "", "status"},
		{"status --wach", 2, "", "unknown flag"},
		{"status --connector c", 2, "", `no connector "c"; it has a, b`},
		{"run --log-level loud", 2, "", "use debug, info"},
		{"run --log-format xml", 2, "", "use text or json"},
		{"teardown", 2, "", "choose one of a, b with --connector"},
		{"backfill", 2, "", "name the tables"},
	} {
		code, stdout, stderr := commandLine(t, c.line)
		if code != c.code || !strings.Contains(stdout, c.stdout) || !strings.Contains(stderr, c.stderr) || (stdout == "") != (c.stdout == "") {
			t.Errorf("pgsource %s: exit %d\nstdout: %s\nstderr: %s", c.line, code, stdout, stderr)
		}
	}
}

func TestConfigFromTheEnvironment(t *testing.T) {
	inDirWithFiles(t)
	t.Setenv("PGSOURCE_CONFIG", "bad.hcl")
	code, stdout, _ := commandLine(t, "validate --json")
	var report validation
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || code != 2 || report.Valid || len(report.Mistakes) != 2 {
		t.Errorf("exit %d, %v: %s", code, err, stdout)
	}
}

func TestEveryExampleInTheHelpParses(t *testing.T) {
	for _, cmd := range newRoot(&app{}).Commands() {
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.Name())
		}
		for line := range strings.Lines(cmd.Example) {
			_, command, _ := strings.Cut(line, "pgsource ") // it may end a pipeline
			found, args, err := newRoot(&app{stdout: io.Discard, stderr: io.Discard}).Find(strings.Fields(command))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}

func TestFrameFitsTheScreen(t *testing.T) {
	got := strings.NewReplacer("\x1b[H", "", "\x1b[K", "", "\x1b[J", "").Replace(frame("███░░░ 注文注文注文注文 wraps\n\nc\nd\ne\n", 20, 5, false))
	if want := "███░░░ 注文注文注文\n注文 wraps\n\n  and 3 more lines\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
