package importer

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/pgsource/pgsource/internal/command/report"
)

// block is the header of a block of the file. Each is written once.
type block string

const (
	inKafka     block = "kafka"
	inTLS       block = "tls"
	inSASL      block = "sasl"
	inConnector block = "connector"
	inPostgres  block = "postgres"
	inBackfill  block = "backfill"
	inTopics    block = "topics"
	inRecords   block = "records"
	inRegistry  block = "schema_registry"
	inMessages  block = "messages"
	inAudit     block = "audit"
	inOAuth     block = "oauth"
	// inRegistryOAuth has a space more than inOAuth, which formatting removes.
	inRegistryOAuth block = "oauth "
)

const (
	tablePrefix  = "table "
	outboxPrefix = "outbox "
)

func inOutbox(name string) block { return block(outboxPrefix + quote(name)) }

func inTable(name string) block { return block(tablePrefix + quote(name)) }

// document has the lines of each block.
type document map[block][]string

// set adds an attribute, with a comment that names the properties it comes from.
func (t *translator) set(in block, attribute, expression string, from ...*property) {
	var names []string
	for _, p := range from {
		if p != nil {
			names = append(names, report.Text(p.Property))
		}
	}
	if names != nil {
		t.file[in] = append(t.file[in], "# "+strings.Join(names, ", "))
	}
	t.file[in] = append(t.file[in], attribute+" = "+t.unmark(expression))
}

func quote(text string) string { return string(hclwrite.TokensForValue(cty.StringVal(text)).Bytes()) }

func quoteAll(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	if line := strings.Join(quoted, ", "); len(line) < 80 {
		return "[" + line + "]"
	}
	return "[\n" + strings.Join(quoted, ",\n") + ",\n]"
}

// object is a map from names to expressions.
func object(entries map[string]string) string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		lines.WriteString(quote(name) + " = " + entries[name] + "\n")
	}
	return "{\n" + lines.String() + "}"
}

// String is the finding as one line that is safe to print.
func (f Finding) String() string {
	name := f.Property
	if f.Worker {
		name += " (worker)"
	}
	return report.Text(name + ": " + f.Reason)
}

// With returns the findings with a verdict.
func (r *Result) With(verdict Verdict) []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Verdict != verdict })
}

func (d document) text(name string, r *Result) string {
	var out strings.Builder
	out.WriteString("# Takes over the slot, publication and topics of a Debezium connector.\n")
	comments(&out, "Set in the environment", r.Environment)
	comments(&out, "Check before the first run", r.Checks)
	if unsupported := r.With(Unsupported); len(unsupported) > 0 {
		comments(&out, "Unsupported", unsupported)
		out.WriteString("unsupported = \"This file does not load until you delete this line.\"\n")
	}
	var tables strings.Builder
	for _, b := range slices.Sorted(maps.Keys(d)) {
		if strings.HasPrefix(string(b), tablePrefix) || strings.HasPrefix(string(b), outboxPrefix) {
			tables.WriteString(d.block(b, ""))
		}
	}
	out.WriteString(d.block(inKafka, d.block(inTLS, "")+d.block(inSASL, d.block(inOAuth, ""))))
	fmt.Fprintf(&out, "\nconnector %s {\n%s\n%s}\n", quote(name), strings.Join(d[inConnector], "\n"),
		d.block(inPostgres, "")+d.block(inBackfill, "")+d.block(inTopics, "")+
			d.block(inRecords, d.block(inRegistry, d.block(inRegistryOAuth, "")))+d.block(inAudit, "")+
			tables.String()+d.block(inMessages, ""))
	comments(&out, "Not needed", r.With(NotNeeded))
	return string(hclwrite.Format([]byte(out.String())))
}

func (d document) block(b block, children string) string {
	lines, present := d[b]
	if !present {
		return ""
	}
	return "\n" + strings.Join(append([]string{string(b) + " {"}, lines...), "\n") + "\n" + children + "}\n"
}

func comments[T string | Finding](out *strings.Builder, title string, entries []T) {
	if len(entries) > 0 {
		fmt.Fprintf(out, "\n# %s:\n", title)
	}
	for _, entry := range entries {
		fmt.Fprintf(out, "# - %v\n", entry)
	}
}
