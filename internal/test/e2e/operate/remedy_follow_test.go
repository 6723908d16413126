package operate

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// printedHalt is a halt as the log shows it. Its methods act as an operator who
// copies from the message, and fail the test if there is nothing to copy.
type printedHalt struct {
	*harness.Env `json:"-"`
	Message      string `json:"@message"`
	Reason       string `json:"reason"`
	Remedy       string `json:"remedy"`
}

// haltInLog finds the halt in a log in JSON.
func haltInLog(e *harness.Env, log string) printedHalt {
	e.T.Helper()
	for line := range strings.Lines(log) {
		if h := (printedHalt{Env: e}); json.Unmarshal([]byte(line), &h) == nil && strings.HasPrefix(h.Message, "halted: ") {
			return h
		}
	}
	e.T.Fatalf("the log has no halt:\n%s", log)
	return printedHalt{}
}

// find returns the groups of the pattern's first match in text.
func (h printedHalt) find(text, pattern string) []string {
	h.T.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		h.T.Fatalf("this cannot be followed, as it has nothing like %s: %s", pattern, text)
	}
	return match[1:]
}

// runSQL runs each statement as a superuser, and restarts the server if told to.
func (h printedHalt) runSQL() {
	h.T.Helper()
	const statement = `\b(?:ALTER|GRANT|CREATE|SELECT) [^;]*;`
	h.find(h.Remedy, statement)
	for _, sql := range regexp.MustCompile(statement).FindAllString(h.Remedy, -1) {
		h.Admin(sql)
	}
	if strings.Contains(h.Remedy, "restart PostgreSQL") {
		h.Must(h.Postgres.Restart())
	}
}

func (h printedHalt) runPgsource() {
	h.T.Helper()
	h.Run(0, strings.Fields(h.find(h.Remedy, "`pgsource ([^`]+)`")[0])...)
}

// runKafkaConfigs sends the request that kafka-configs.sh would, to the brokers that it names.
func (h printedHalt) runKafkaConfigs() {
	h.T.Helper()
	words := h.find(h.Remedy, "kafka-configs.sh --bootstrap-server (\\S+) --alter --entity-type topics --entity-name (\\S+) --add-config ([\\w.=,-]+)(?:[`; ]|$)")
	if brokers := strings.Split(words[0], ","); !slices.Equal(brokers, h.Kafka.Brokers) {
		h.T.Fatalf("the command names the brokers %v", brokers)
	}
	h.AlterTopic(words[1], strings.Split(words[2], ",")...)
}

// editFile makes the remedy's first setting: "set records.toast = V", "in the records
// block, set numeric = V", or "set toast = V in the records block".
func (h printedHalt) editFile() {
	h.T.Helper()
	setting := h.find(h.Remedy, `(?:in the (\w+) block, )?set (?:(\w+)\.)?(\w+) (?:=|to) ("[^"]*"|\d+)(?: in the (\w+) block)?`)
	kind, name, value := setting[0]+setting[1]+setting[4], setting[2], setting[3]
	file, diags := hclwrite.ParseConfig([]byte(h.HCL()), "pgsource.hcl", hcl.InitialPos)
	if diags.HasErrors() {
		h.T.Fatal(diags)
	}
	block := file.Body().FirstMatchingBlock(kind, nil)
	if connector := file.Body().FirstMatchingBlock("connector", []string{h.Name}).Body(); block == nil {
		if block = connector.FirstMatchingBlock(kind, nil); block == nil {
			block = connector.AppendNewBlock(kind, nil)
		}
	}
	block.Body().SetAttributeRaw(name, hclwrite.Tokens{{Bytes: []byte(value)}})
	h.Config.File = string(file.Bytes())
}
