package importer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/command/report"
)

// Verdict says what became of a property.
type Verdict string

// The verdicts.
const (
	Translated  Verdict = "translated"
	NotNeeded   Verdict = "not needed"
	Unsupported Verdict = "unsupported"
)

// Finding accounts for one property. It never holds the property's value.
type Finding struct {
	Property string  `json:"property"`
	Worker   bool    `json:"worker,omitempty"`
	Verdict  Verdict `json:"verdict"`
	Reason   string  `json:"reason,omitempty"`
}

// Result is a configuration file, and how it came about.
type Result struct {
	// HCL does not load as it is if any finding is Unsupported.
	HCL      string    `json:"hcl"`
	Findings []Finding `json:"findings"`
	// Environment names the variables that the file reads.
	Environment []string `json:"environment"`
	// Checks are what the properties cannot settle, and a person must.
	Checks []string `json:"checks"`
}

// property is one setting. Its verdict is "" until something has dealt with it.
type property struct {
	Finding
	// name is what Kafka Connect calls it, and Property what the file does.
	name, value string
	// taken says that the translation has asked for it, and resolved that it has
	// allowed for the references to config providers in it.
	taken, resolved bool
}

// settings are the properties of one file.
type settings map[string]*property

type translator struct {
	connector, worker settings
	// server says that the file is Debezium Server's, which has all of a worker's settings.
	server     bool
	prefix     *property
	key, value converter
	// inherited is Kafka's OAuth client, if it has one.
	inherited *oauthClient

	// selection has the tables. excludedBy has the transforms that exclude some.
	selection  config.Connector
	excludedBy []*property
	streams    []*stream
	steps      []*step
	outboxes   []config.Pattern
	// namelessKey is a ValueToKey that has had an effect.
	namelessKey *property
	effort      int

	file        document
	blocks      tableBlocks
	environment []string
	checks      []string
	checked     map[string]bool
	// ignored has the properties that Debezium ignores, under each of the reasons.
	ignored map[string][]string
	reasons []string
	// variables are those that have a marker, which starts with markerStem.
	variables  []string
	markerStem string
}

const maxProperties = 2000

var errQuoted = errors.New("its connector.class is in quotes, which a .properties file takes as part of the value")

var postgresClasses = []string{"io.debezium.connector.postgresql.PostgresConnector", "PostgresConnector", "Postgres"}

// Translate returns the configuration that takes over a connector's slot,
// publication and topics. The worker's properties may be nil.
func Translate(connector, worker Properties) (*Result, error) {
	if len(connector)+len(worker) > maxProperties {
		return nil, fmt.Errorf("there are more than the limit of %d properties", maxProperties)
	}
	t := &translator{
		connector: newSettings(connector, false), worker: newSettings(worker, true), markerStem: unusedStem(connector, worker),
		file: document{}, blocks: tableBlocks{chosen: map[setting]map[config.Pattern]choice{}}, checked: map[string]bool{}, ignored: map[string][]string{},
	}
	if err := t.fromServer(); err != nil {
		return nil, err
	}
	if class := t.connector.take("connector.class"); class == nil {
		return nil, errors.New("it has no connector.class: give a connector's configuration, as JSON, .properties or YAML, with no other text around it")
	} else if strings.ContainsAny(class.value, `"'`) {
		return nil, errQuoted
	} else if !slices.Contains(postgresClasses, class.value) {
		return nil, errors.New("its connector.class is not io.debezium.connector.postgresql.PostgresConnector")
	}
	prefix := t.connector.take("topic.prefix")
	if prefix == nil {
		prefix = t.connector.take("database.server.name")
	}
	if prefix == nil {
		return nil, errors.New("it has no topic.prefix, so its topics cannot be named")
	}
	if t.prefix = prefix; !prefix.indirect() && !legalTopic.MatchString(prefix.value) {
		prefix.refuse("a topic's name has only ASCII letters, digits, dots, hyphens and underscores")
	}
	if prefix.name != "topic.prefix" {
		t.check(beforeDebezium2)
	}
	t.set(inTopics, "prefix", t.expression(prefix), prefix)
	t.kafka()
	t.topicCreation()
	t.postgres()
	t.backfill()
	writeTables := t.selectTables()
	t.shape()
	writeTables()
	t.tolerance()
	t.streamOnly()
	t.converterLeftovers(t.key)
	t.converterLeftovers(t.value)

	source := cmp.Or(t.connector.take("name"), prefix)
	if source.resolved = true; source.indirect() {
		t.check("A connector's name cannot come from a variable. Give the connector block a name of its own in each deployment.")
	}
	result := new(Result)
	for _, file := range []settings{t.connector, t.worker} {
		for _, name := range slices.Sorted(maps.Keys(file)) {
			// One property of Debezium Server may stand for two, or for a default.
			if f := t.judge(file[name]); !t.server || !slices.Contains(result.Findings, f) && !strings.HasPrefix(f.Property, "the default ") {
				result.Findings = append(result.Findings, f)
			}
		}
	}
	t.noteIgnored()
	result.Checks, result.Environment = t.checks, slices.Compact(slices.Sorted(slices.Values(t.environment)))
	result.HCL = t.file.text(connectorName(source.value), result)
	return result, nil
}

const beforeDebezium2 = "This configuration is from before Debezium 2, and pgsource writes the records of Debezium 3.7. " +
	"They have more fields in source and the envelope, more headers, and schema names that are not adjusted for Avro. " +
	"If keys hold their schema, compare one key with pgsource's before you take over."

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func connectorName(name string) string {
	name = strings.Trim(notInName.ReplaceAllString(name, "-"), "-_")
	return cmp.Or(name[:min(len(name), 54)], "debezium")
}

func newSettings(all Properties, worker bool) settings {
	s := settings{}
	for name, value := range all {
		s[name] = &property{Finding: Finding{Property: withoutSalt(name), Worker: worker}, name: name, value: strings.TrimSpace(value)}
	}
	return s
}

// salt is the secret in the name of a column.mask.hash property.
var salt = regexp.MustCompile(`(?is)(salt)[._].*`)

func withoutSalt(name string) string { return salt.ReplaceAllString(name, "$1...") }

// assumed is a property that is not set, with its default.
func assumed(name, value string) *property {
	return &property{Finding: Finding{Property: "the default " + name}, name: name, value: value}
}

// remaining returns the properties with a prefix that nothing has dealt with, in order.
func (s settings) remaining(prefix string) (all []*property) {
	for name, p := range s {
		if p.Verdict == "" && strings.HasPrefix(name, prefix) {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b *property) int { return strings.Compare(a.name, b.name) })
	return all
}

// take returns a property and counts it as translated, or nil if it is unset or empty.
func (s settings) take(name string) *property {
	p := s[name]
	if p == nil || p.value == "" {
		return nil
	}
	p.Verdict, p.taken = cmp.Or(p.Verdict, Translated), true
	return p
}

// dismiss gives a reason to the remaining properties with a prefix.
func (s settings) dismiss(prefix string, verdict Verdict, reason string) {
	for name, p := range s {
		if p.Verdict == "" && strings.HasPrefix(name, prefix) {
			p.Verdict, p.Reason = verdict, reason
		}
	}
}

// is compares as Debezium does, ignoring case. An unset property is nothing.
func (p *property) is(values ...string) bool {
	return p != nil && slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(v, p.value) })
}

// entries splits a list.
func (p *property) entries() (all []string) {
	if p == nil {
		return nil
	}
	for entry := range strings.SplitSeq(p.value, ",") {
		if entry = strings.TrimSpace(entry); entry != "" {
			all = append(all, entry)
		}
	}
	return all
}

func (p *property) refuse(format string, args ...any) {
	p.Verdict, p.Reason = Unsupported, fmt.Sprintf(format, args...)
}

// needless does nothing to an unset property.
func (p *property) needless(reason string) {
	if p != nil {
		p.Verdict, p.Reason = NotNeeded, reason
	}
}

func (t *translator) check(text string) {
	if !t.checked[text] {
		t.checks, t.checked[text] = append(t.checks, report.Text(text)), true
	}
}

// note is a check about one property.
func (t *translator) note(p *property, text string) { t.check(p.Property + ": " + text) }

// choose sets an attribute that takes the same words as the property.
func (t *translator) choose(in block, attribute string, p *property, words ...string) {
	if i := slices.IndexFunc(words, func(word string) bool { return p.is(word) }); i >= 0 {
		t.set(in, attribute, quote(words[i]), p)
	} else if p.indirect() {
		t.set(in, attribute, t.expression(p), p)
		t.check(fmt.Sprintf("The value of %s must be one of %s, spelled just so.", p.Property, strings.Join(words, ", ")))
	} else if p != nil {
		p.refuse("pgsource has %s", strings.Join(words, ", "))
	}
}

// flag is the expression for a boolean property whose default is true.
func (t *translator) flag(p *property) string {
	if p.indirect() {
		return t.expression(p)
	}
	return strconv.FormatBool(p.enabled())
}

// enabled reads a boolean property whose default is true.
func (p *property) enabled() bool {
	if p != nil && !p.is("true", "false") {
		p.refuse("write true or false")
	}
	return !p.is("false")
}

// on reads a boolean property whose default is false.
func (p *property) on() bool { return p != nil && p.enabled() }
