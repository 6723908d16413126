package compat

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

var (
	blockLabels  = map[string]string{"connector": `"Shop-1"`, "table": `"public.items"`, "outbox": `"public.items"`}
	allowedNames = regexp.MustCompile(`Use one of: ([\w, ]+)\.`)
	quotedWord   = regexp.MustCompile(`"[\w-]+"`)
)

// TestHCL learns the blocks, attributes and choices from what validate says about mistakes.
func TestHCL(t *testing.T) {
	t.Parallel()
	e := withoutServers(t)
	expectKept(e, "hcl.txt", describeBlock(e))
}

func describeBlock(e *harness.Env, path ...string) (facts []string) {
	match := allowedNames.FindStringSubmatch(mistakesIn(e, path, "zzzzzzzz = 1"))
	if match == nil {
		e.T.Fatalf("validate does not list what the block %v may hold", path)
	}
	for name := range strings.SplitSeq(match[1], ", ") {
		below := slices.Concat(path, []string{name})
		full := strings.Join(below, ".")
		// No attribute takes this value, so one that is really read is reported.
		mistakes := mistakesIn(e, path, name+" = [[]]")
		if strings.Contains(mistakes, "Unsupported argument") {
			facts = slices.Concat(facts, []string{full + " {}"}, describeBlock(e, below...))
			continue
		}
		if strings.Join(path, ".") == "connector.records" {
			mistakes += mistakesIn(e, path, name+" = [[]]\nprofile = \"debezium\"")
		}
		if strings.Contains(mistakes, "Invalid "+name+": Set it to") {
			facts = append(facts, full)
		}
		if choices := regexp.MustCompile(`Invalid ` + name + `: Set it to ("[\w-]+"( or "[\w-]+")+)`).FindStringSubmatch(mistakes); choices != nil {
			for _, choice := range quotedWord.FindAllString(choices[1], -1) {
				facts = append(facts, full+" = "+choice)
			}
		}
	}
	return facts
}

// mistakesIn validates a file that has little but this text, inside the nested blocks.
func mistakesIn(e *harness.Env, blocks []string, text string) string {
	// These blocks are read only beside a setting.
	needs := map[string]string{"schema_registry in records": `format = "avro"`, "oauth in sasl": `mechanism = "OAUTHBEARER"`, "tls in oauth": `token_url = "https://login"`}
	for _, block := range slices.Backward(blocks) {
		inner, _, _ := strings.Cut(text, " ")
		text += "\n" + needs[inner+" in "+block]
		text = fmt.Sprintf("%s %s {\n%s\n}", block, blockLabels[block], text)
	}
	cmd := exec.Command(e.Binary(), "validate", "--json", "--config", e.WriteFile("probe.hcl", text+"\n"))
	out, _ := cmd.Output() // it exits 2
	var report struct {
		Mistakes []struct{ Summary, Fix string }
	}
	e.Must(json.Unmarshal(out, &report))
	var mistakes strings.Builder
	for _, m := range report.Mistakes {
		fmt.Fprintf(&mistakes, "%s: %s\n", m.Summary, m.Fix)
	}
	return mistakes.String()
}
