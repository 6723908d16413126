package importer

import (
	"path"
	"slices"
	"strings"
)

// rule judges the properties that nothing translates.
type rule struct {
	// names are patterns of path.Match, apart by spaces.
	names   string
	verdict Verdict
	reason  string
	// harmless are the values, apart by spaces, that ask for what pgsource does anyway.
	harmless string
}

const nullStaysNull = "a NULL always stays NULL"

// rules are in order of precedence.
var rules = []rule{
	{"tasks.max tasks.max.enforce max.batch.size max.queue.size* poll.interval.ms poll.dispatch.interval.ms queue.provider.type query.fetch.size snapshot.fetch.size snapshot.max.threads* " +
		"legacy.snapshot.max.threads memory.management.* xmin.fetch.interval.ms status.update.interval.ms", NotNeeded, "pgsource paces itself", ""},
	{"snapshot.select.statement.overrides* snapshot.mode.* snapshot.query.mode.custom.name", Unsupported, "a backfill reads what the publication has; use its row filter", ""},
	{"snapshot.* incremental.snapshot.* streaming.delay.ms", NotNeeded, "the backfill has its own method and settings", ""},
	{"signal.* notification.*", NotNeeded, "use `pgsource backfill` and `pgsource status`", ""},
	{"heartbeat.* topic.heartbeat.*", NotNeeded, "the slot advances on an idle database; no heartbeat topic is written", ""},
	{"publication.autocreate.mode publish.via.partition.root", NotNeeded, "the publication is read as it is, and never altered", ""},
	{"replica.identity.autoset.values", NotNeeded, "the tables keep the identity that they have; set it by hand on new ones", ""},
	{"event.processing.failure.handling.mode event.converting.failure.handling.mode", NotNeeded, "on_error says what becomes of a row that cannot be delivered", ""},
	{"errors.* retriable.restart.connector.wait.ms slot.max.retries slot.retry.delay.ms lsn.flush.timeout.* database.tcpKeepAlive " +
		"database.query.timeout.ms connection.validation.timeout.ms executor.shutdown.timeout.ms", NotNeeded, "pgsource retries an outage for as long as it lasts", ""},
	{"exactly.once.* transaction.boundary* offsets.storage.topic offset.* lsn.flush.mode flush.lsn.source", NotNeeded, "delivery is always exactly once, with positions in pgsource's own topic", ""},
	{"custom.metric.tags custom.sanitize.pattern statistics.metrics.enabled guardrail.* internal.* config.action.reload *.plugin.version header.converter* " +
		"schema.refresh.mode table.ignore.builtin topic.cache.size topic.creation.enable", NotNeeded, "it concerns the workings of Kafka Connect or Debezium", ""},
	{"schema.history.* database.history* database.server.* database.include.list database.exclude.list include.schema.changes topic.transaction predicates*",
		NotNeeded, "it has no effect on the records of this connector", ""},
	{"*.converter.replace.null.with.default", NotNeeded, nullStaysNull, ""},
	{"*.converter.schemas.*", NotNeeded, "it has no effect on this converter's records", ""},
	{"include.unknown.datatypes", NotNeeded, "a column of an unknown type is always included", ""},
	{"extended.headers.enabled", NotNeeded, "the __debezium.context headers are always written", ""},
	{"producer.*ssl.*store.* producer.*ssl.key.*", Unsupported, "convert the store to PEM, and set ca, cert and key in the tls block", ""},
	{"producer.*ssl.endpoint.identification.algorithm", Unsupported, "the broker's name is always verified", "https"},
	{"producer.*partitioner.* producer.*interceptor.classes producer.*sasl.*.class", Unsupported, "pgsource runs no Java class, and partitions by key", ""},
	{"producer.*key.serializer producer.*value.serializer", Unsupported, "pgsource writes the converters' output as it is",
		"org.apache.kafka.common.serialization.StringSerializer org.apache.kafka.common.serialization.ByteArraySerializer"},
	{"spec.authentication.type", Unsupported, "write the tls and sasl blocks by hand", ""},
	{"producer.* consumer.* admin.*", NotNeeded, "pgsource sets up its own Kafka clients", ""},

	{"slot.drop.on.stop", Unsupported, "stopping Debezium would drop the slot; set it to false there first", "false"},
	{"skip.messages.without.change", Unsupported, "every update is written", "false"},
	{"message.prefix.exclude.list", NotNeeded, "only the logical messages that a messages block lists are written", ""},
	{"truncate.handling.mode", Unsupported, "write skip or include, or use skipped.operations alone", ""},
	{"slot.stream.params", Unsupported, "pgsource chooses the options of pgoutput itself", ""},
	{"database.initial.statements", Unsupported, "pgsource runs no SQL of yours; put settings in the url's options", ""},
	{"database.schema database.serverTimezone database.connectionTimeZone database.allowPublicKeyRetrieval", NotNeeded, "PostgreSQL's driver has no such setting", ""},
	{"database.* driver.*", Unsupported, "Debezium hands it to the JDBC driver; put the same setting in url, or remove it", ""},
	{"sourceinfo.struct.maker transaction.metadata.factory source.struct.version", Unsupported, "source and transaction have Debezium's usual fields", "v2"},
	{"column.propagate.source.type datatype.propagate.source.type include.schema.comments", Unsupported, "schemas carry no source types or comments", "false"},
	{"unavailable.value.placeholder toasted.value.placeholder", Unsupported, "the placeholder is fixed", "__debezium_unavailable_value"},
	{"schema.name.adjustment.mode field.name.adjustment.mode sanitize.field.names", Unsupported, "names are adjusted in Avro only", "none false"},
	{"topic.naming.strategy topic.delimiter", Unsupported, "give each table a `topic` in a table block", "io.debezium.schema.SchemaTopicNamingStrategy ."},
	{"money.fraction.digits", Unsupported, "money has two digits after the point, or as many as the currency needs", "2"},
	{"*.converter.decimal.format", Unsupported, `decimals are base64; or set decimal = "double" or "string"`, "BASE64"},
	{"*.converter.auto.register.schemas", Unsupported, "pgsource registers its schemas", "true"},
	{"*.converter.*.subject.name.strategy", Unsupported, "subjects are named after topics", "io.confluent.kafka.serializers.subject.TopicNameStrategy"},
	{"*.converter.*", Unsupported, "pgsource has no such setting of a converter", ""},
	{"openlineage.*", Unsupported, "no lineage is reported", "false"},
	{"converters post.processors", Unsupported, "pgsource runs no Java class", ""},
}

// judge has the last word on a property.
func (t *translator) judge(p *property) Finding {
	switch {
	case p.Verdict == "":
		if t.rule(p); p.Verdict == NotNeeded {
			t.caution(p)
		}
	case p.taken && p.Verdict != NotNeeded && p.indirect() && !p.resolved:
		p.refuseIndirect()
	}
	return p.Finding
}

// matches takes patterns of path.Match, apart by spaces.
func (p *property) matches(names string) bool {
	return slices.ContainsFunc(strings.Fields(names), func(pattern string) bool {
		matches, _ := path.Match(pattern, p.name)
		return matches
	})
}

// rule judges a property that nothing has dealt with.
func (t *translator) rule(p *property) {
	i := slices.IndexFunc(rules, func(r rule) bool { return p.matches(r.names) })
	switch {
	case p.value == "":
		p.needless("it is empty")
	case comment.MatchString(p.name):
		t.ignore(p, "it is a comment")
	case i >= 0 && p.is(strings.Fields(rules[i].harmless)...):
		p.needless("pgsource does the same")
	case !p.Worker && misspelled(p.name, i) != "":
		p.refuse(nearMiss, misspelled(p.name, i))
	case i >= 0:
		p.Verdict, p.Reason = rules[i].verdict, rules[i].reason
	case p.Worker:
		p.needless("it concerns the worker itself")
	case guarded.MatchString(p.name):
		p.refuse("Debezium ignores it, but it looks like a setting of columns, transforms or converters; correct it or remove it")
	default:
		t.ignore(p, "neither Debezium 3.7 nor Kafka Connect has such a property")
	}
}

// misspelled returns the property that a name is a near miss of. rule is the one that it matches, or -1.
func misspelled(name string, rule int) string {
	switch {
	case rule < 0:
		return nearest(name, slices.Concat(knownProperties, ruleNames))
	case slices.Contains(ruleNames, name) || slices.Contains(knownProperties, name):
		return ""
	}
	// A rule's wildcard must not swallow snapshot.mod, but snapshot.mode.custom.name is real.
	return nearest(name, slices.DeleteFunc(slices.Clone(knownProperties), func(known string) bool {
		return strings.Count(known, ".") != strings.Count(name, ".")
	}))
}

// ruleNames are the names that the rules spell out.
var ruleNames = func() (names []string) {
	for _, r := range rules {
		names = append(names, strings.Fields(r.names)...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, "*") })
}()
