package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

var (
	commandList = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  .*?(\(\$\w+\))? ?(\(default [^ ]+\))?$`)
)

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	e := withoutServers(t)
	expectKept(e, "commands.txt", describeCommand(e))
}

// describeCommand returns what the binary's help says of a command and those below it.
func describeCommand(e *harness.Env, words ...string) []string {
	help := e.Run(0, slices.Concat(words, []string{"--help"})...).Stdout()
	command := strings.TrimSpace("pgsource " + strings.Join(words, " "))
	facts := []string{command}
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		short, flag, takesValue, variable, fallback := match[1], command+" "+match[2], match[3] != "", match[4], match[5]
		if takesValue {
			flag += " VALUE"
		}
		if short != "" {
			short = "(" + short + ")"
		}
		for _, detail := range []string{"", short, variable, fallback} {
			facts = append(facts, strings.TrimSpace(flag+" "+detail))
		}
	}
	if list := commandList.FindStringSubmatch(help); list != nil {
		for line := range strings.Lines(list[1]) {
			facts = append(facts, describeCommand(e, slices.Concat(words, strings.Fields(line)[:1])...)...)
		}
	}
	return facts
}
