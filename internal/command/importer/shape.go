package importer

import (
	"slices"
	"strings"

	"github.com/pgsource/pgsource/config"
)

// shape translates all that decides which records are written, where to, and in what form.
func (t *translator) shape() {
	t.set(inRecords, "profile", `"debezium"`)
	t.key, t.value = t.converter("key.converter"), t.converter("value.converter")
	for _, p := range t.selection.Tables {
		if !slices.ContainsFunc(t.selection.ExcludeTables, func(excluded config.Pattern) bool { return contains(excluded, p) }) {
			t.streams = append(t.streams, t.newStream(p))
		}
	}
	writeTransactions, writeMessages := t.transactions(), t.messages()
	t.chain()

	var rows []*stream
	for _, s := range t.streams {
		switch {
		case s.rows():
			rows = append(rows, s)
		case s.ofTables() && s.droppedBy != nil:
			t.drop(s)
		case s.ofTables():
			t.writeOutbox(s)
		}
	}
	if len(rows) > 0 || len(t.outboxes) == 0 {
		t.formats(rows)
	}
	t.modes()
	t.operations(rows, t.envelope(rows))
	t.nameTopics(rows)
	t.assignStreams(rows)
	t.columns()
	t.keys()
	t.writeTables()
	writeTransactions()
	writeMessages()
}

// drop excludes the tables whose records a Filter drops.
func (t *translator) drop(s *stream) {
	if slices.ContainsFunc(t.streams, func(other *stream) bool {
		return other.ofTables() && other.droppedBy == nil && contains(s.tables, other.tables)
	}) {
		s.droppedBy.refuse("it keeps only some tables of %s; name those in table.include.list, and import again", s.tables)
		return
	}
	t.selection.ExcludeTables, t.excludedBy = append(t.selection.ExcludeTables, s.tables), append(t.excludedBy, s.droppedBy)
}

// operations translates skipped.operations.
func (t *translator) operations(rows []*stream, flat bool) {
	skipped := t.connector.take("skipped.operations")
	if skipped == nil {
		old := t.connector["truncate.handling.mode"]
		if old.is("include", "skip") {
			t.truncates(old.is("include") && !flat, t.connector.take("truncate.handling.mode"))
		} else if len(rows) > 0 {
			t.truncates(false, assumed("skipped.operations", "t"))
		}
		return
	}
	sent := map[string]config.Operation{"c": config.OperationInsert, "u": config.OperationUpdate, "d": config.OperationDelete, "t": config.OperationTruncate}
	for _, code := range skipped.entries() {
		if !slices.Contains([]string{"c", "u", "d", "t", "none"}, code) {
			skipped.refuse("write none, or some of c, u, d and t")
		}
		delete(sent, code)
	}
	// ExtractNewRecordState drops a truncate.
	if flat {
		delete(sent, "t")
	}
	t.truncates(sent["t"] != "", skipped)
	var names []string
	for code := range strings.FieldsSeq("c u d t") {
		if sent[code] != "" {
			names = append(names, string(sent[code]))
		}
	}
	switch {
	case names == nil || sent["c"] == "" && len(t.outboxes) > 0:
		skipped.refuse("it leaves a table nothing to send")
	case sent["c"] == "" || sent["u"] == "" || sent["d"] == "":
		for _, s := range rows {
			s.choices[setting{attribute: "operations"}] = choice{quoteAll(names), skipped}
			t.note(skipped, "with operations left out, the topics hold events, and `verify` cannot compare them with the tables.")
		}
	}
}

// transactions adds the stream of transaction records, and returns what writes its setting after the transforms.
func (t *translator) transactions() (write func()) {
	p := t.connector.take("provide.transaction.metadata")
	if !p.on() {
		return func() {}
	}
	suffix := "transaction"
	if name := t.connector.take("topic.transaction"); name != nil && name.value != suffix {
		name.refuse("transaction records always go to <prefix>.transaction")
	}
	s := t.sideStream(suffix)
	return func() {
		t.set(inRecords, "transactions", "true", p)
		t.note(p, "all transaction records go to the first partition, and data_collections is in the order of each table's first event.")
		if s.droppedBy != nil {
			t.note(p, "the transaction records, which a Filter dropped, are now written to <prefix>.transaction.")
		} else if s.topic.text != s.original.text {
			s.routedBy.refuse("it also renames the topic <prefix>.transaction, whose name is fixed in pgsource")
		}
		t.noteSideFormat(p)
	}
}

// messages does for logical messages what transactions does.
func (t *translator) messages() (write func()) {
	list := t.connector.take("message.prefix.include.list")
	var prefixes []string
	for i, entry := range list.entries() {
		globs := expand(entry)
		if globs == nil || slices.ContainsFunc(globs, func(glob string) bool { return glob == "" || strings.Contains(glob, "*") }) {
			list.refuse("entry %d is not a whole prefix; list each prefix to deliver", i+1)
			continue
		}
		for _, glob := range globs {
			prefixes = append(prefixes, strings.ReplaceAll(glob, "?", "."))
		}
	}
	if prefixes == nil {
		return func() {}
	}
	s := t.sideStream("message")
	return func() {
		if s.droppedBy != nil {
			return
		}
		t.set(inMessages, "prefixes", quoteAll(prefixes), list)
		t.note(list, "a prefix must now match letter for letter, and case counts.")
		if s.routedBy != nil && !s.topic.legal() {
			s.routedBy.refuse("it gives the logical messages a topic whose name Kafka does not allow")
		} else if s.routedBy != nil {
			t.set(inMessages, "topic", quote(s.topic.text), s.routedBy)
		}
		t.noteSideFormat(list)
	}
}

func (t *translator) noteSideFormat(p *property) {
	if !slices.ContainsFunc(t.streams, (*stream).rows) {
		t.note(p, "these records are JSON without schemas, whatever the converters. For schemas, set schemas = true in the records block.")
	}
}
