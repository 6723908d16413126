package debezium

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	eventRouter = `
		transforms=outbox
		transforms.outbox.type=io.debezium.transforms.outbox.EventRouter
		transforms.outbox.route.topic.replacement=@.events.${routedByValue}
		transforms.outbox.table.fields.additional.placement=n:header,o:header,p:header,q:header,r:header,s:header,t:header
	`
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
)

// outboxTwin is an outbox whose key and payload have the given types, and are written as the
// converters and formats say. key and payload are two values of each.
func outboxTwin(converters, formats, keyType, payloadType string, keys, payloads [2]string) twinCase {
	const insert = "INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ('%s', %s, %s);"
	return twinCase{
		properties: eventRouter + converters,
		hcl: `
			records { profile = "debezium" }
			outbox "public.outbox" {
				topic    = "@.events.{aggregatetype}"
				key      = "aggregateid"
				payload  = "payload"
				headers  = { id = "id", n = "n", o = "o", p = "p", q = "q", r = "r", s = "s", t = "t" }
				backfill = true
				` + formats + `
			}`,
		setup: fmt.Sprintf(`CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype text NOT NULL, aggregateid %s NOT NULL, payload %s,
			n bool DEFAULT true, o bytea DEFAULT '\x00ff', p timestamp DEFAULT now(), q timestamptz DEFAULT now(), r numeric(5,2) DEFAULT 1.5, s float8 DEFAULT 1e10, t text);`+insert,
			keyType, payloadType, "old", keys[0], payloads[0]),
		changes: []string{
			fmt.Sprintf(insert+"DELETE FROM outbox WHERE aggregatetype = 'a'", "a", keys[0], payloads[0]),
			fmt.Sprintf(insert+insert, "a", keys[1], payloads[1], "b", keys[0], "NULL"),
			"UPDATE outbox SET t = 'changed'",
			fmt.Sprintf(insert, "last", keys[1], payloads[0]),
		},
		finished: func(theirs []*kgo.Record) bool {
			return slices.ContainsFunc(theirs, func(r *kgo.Record) bool { return strings.Contains(r.Topic, ".events.last") })
		},
	}
}

func TestDebeziumOutbox(t *testing.T) {
	texts, documents := [2]string{`'é "😀"'`, `''`}, [2]string{`'{"a": "😀", "b": [1.0, null]}'`, `'"text"'`}
	const schemaless = "key.converter.schemas.enable=false\nvalue.converter.schemas.enable=false"
	both := func(format string) string { return fmt.Sprintf("key_format = %q\npayload_format = %[1]q", format) }
	compareWithDebezium(t, map[string]twinCase{
		"json with schemas": outboxTwin("", both("json_with_schema"), "text", "jsonb", texts, documents),
		"json":              outboxTwin(schemaless, both("json"), "bigint", "text", [2]string{"1", "-2"}, texts),
		"strings":           outboxTwin("key.converter="+stringConverter+"\nvalue.converter="+stringConverter, "", "text", "jsonb", texts, documents),
		"bytes": outboxTwin("key.converter="+stringConverter+"\nvalue.converter=org.apache.kafka.connect.converters.ByteArrayConverter", "", "uuid", "bytea",
			[2]string{"gen_random_uuid()", "gen_random_uuid()"}, [2]string{`'\x00ff80'`, `''`}),
	})
}

var (
	// Debezium counts each message apart, under the name of a Java object.
	messageObject = regexp.MustCompile(`io\.debezium\.[\w.$]+LogicalDecodingMessageId@\w+`)
	oneCount      = regexp.MustCompile(`\{[^{}]*\}`)
)

// sameCounts compares two lists of counts in any order.
func sameCounts(theirs, ours string) bool {
	counts := func(list string) []string { return slices.Sorted(slices.Values(oneCount.FindAllString(list, -1))) }
	return slices.Equal(counts(messageObject.ReplaceAllString(theirs, "messages")), counts(ours))
}

func TestDebeziumMessagesAndTransactions(t *testing.T) {
	twin := func(properties, records string) twinCase {
		return twinCase{
			properties: "provide.transaction.metadata=true\nskipped.operations=none\n" + properties,
			hcl:        "messages { prefixes = [\"p\", \"é😀\"] }\nrecords {\nprofile = \"debezium\"\ntransactions = true\ntruncate = \"emit\"\n" + records + "\n}",
			setup:      "CREATE TABLE a (id int PRIMARY KEY, note text); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (0)",
			changes: []string{
				`INSERT INTO b VALUES (1); INSERT INTO a VALUES (1), (2); SELECT pg_logical_emit_message(true, 'p', 'hi');
				UPDATE a SET id = 5 WHERE id = 1; DELETE FROM a WHERE id = 2; TRUNCATE b`,
				`SELECT pg_logical_emit_message(false, 'é😀', '\x00ff'::bytea)`,
				`SELECT pg_logical_emit_message(true, 'p', '')`,
				"INSERT INTO a VALUES (9, '" + theEnd + "')",
			},
			finished: func(theirs []*kgo.Record) bool {
				return len(slices.DeleteFunc(theirs, func(r *kgo.Record) bool { return !bytes.Contains(r.Value, []byte(`"status":"END"`)) })) == 3
			},
			excused: func(path, theirs, ours string, _ bool) bool {
				switch path {
				case "/after/data_collections":
					return sameCounts(theirs, ours)
				case "partition": // all transaction records go to the first
					return ours == "0"
				}
				// A message outside a transaction has no time, and Debezium gives it that of the last commit.
				return varying(`/source/ts_.s`, "")(path, theirs, ours, false)
			},
		}
	}
	compareWithDebezium(t, map[string]twinCase{
		"schemas": twin("", "schemas = true"),
		"hex":     twin("key.converter.schemas.enable=false\nvalue.converter.schemas.enable=false\nbinary.handling.mode=hex", `binary = "hex"`),
	})
}
