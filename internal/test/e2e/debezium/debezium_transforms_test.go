package debezium

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/debezium"
	"github.com/pgsource/pgsource/internal/test/harness"
)

// shop has two tables with keys, one of which sends whole old rows.
func shop(c twinCase) twinCase {
	c.properties = "table.include.list=public.users,public.orders\n" + c.properties
	c.setup = `
CREATE TABLE users (id int PRIMARY KEY, email text NOT NULL, name varchar(40), age int, score numeric(5,2), active bool NOT NULL);
CREATE TABLE orders (code text PRIMARY KEY, note text, total bigint NOT NULL);
ALTER TABLE orders REPLICA IDENTITY FULL;
INSERT INTO users VALUES (1, 'one', 'Zoë 😀 of the long name', 30, 1.5, true), (2, 'two', NULL, NULL, NULL, false);
INSERT INTO orders VALUES ('a', 'first', 5), ('é"😀', NULL, 6)`
	c.changes = []string{
		`INSERT INTO users VALUES (3, 'three', '', 0, 0, true); INSERT INTO orders VALUES ('c', 'third', 7)`,
		`UPDATE users SET age = 31 WHERE id = 1; UPDATE orders SET note = 'changed' WHERE code = 'a'`,
		`UPDATE users SET id = 4 WHERE id = 2; UPDATE orders SET code = 'b' WHERE total = 6`,
		`DELETE FROM users WHERE id = 3; DELETE FROM orders WHERE code = 'c'`,
		`INSERT INTO orders VALUES ('z', '` + theEnd + `', 0)`,
	}
	return c
}

const (
	unwrap = `
		transforms=unwrap
		transforms.unwrap.type=io.debezium.transforms.ExtractNewRecordState`
	unwrapToTombstones = unwrap + `
		transforms.unwrap.delete.tombstone.handling.mode=delete-to-tombstone`
	noSchemas = `
		key.converter.schemas.enable=false
		value.converter.schemas.enable=false`
	stringKeys = `
		key.converter=org.apache.kafka.connect.storage.StringConverter
		value.converter.schemas.enable=false`
	extractKey = `
		transforms=key
		transforms.key.type=org.apache.kafka.connect.transforms.ExtractField$Key
		transforms.key.field=id`
	everyPart = "op,ts_ms,ts_us,ts_ns,version,connector,name,db,schema,table,source.ts_ms,source.ts_us,source.ts_ns," +
		"snapshot,sequence,txId,lsn,xmin,transaction.id"
)

// The excuses in this file are the differences that docs/debezium.md lists for transforms.

// nullForTombstone excuses the text null, which Debezium writes for a delete in some modes.
func nullForTombstone(path, theirs, ours string, _ bool) bool {
	return path == "" && theirs == "null" && ours == ""
}

func TestDebeziumFlattening(t *testing.T) {
	clocks := varying(`(/after/)?__(ts_.s|version|sequence)`, `(/after/)?__(source_ts_.s|snapshot|txId|lsn)`)
	compareWithDebezium(t, map[string]twinCase{
		"defaults": shop(twinCase{properties: unwrap + noSchemas, excused: nullForTombstone}),
		"headers on a tombstone": shop(twinCase{properties: unwrapToTombstones + noSchemas + `
			transforms.unwrap.add.headers=op,table`}),
		"drop": shop(twinCase{properties: unwrap + noSchemas + `
			transforms.unwrap.delete.tombstone.handling.mode=drop`}),
		"rewrite with every part": shop(twinCase{
			properties: unwrap + `
			transforms.unwrap.delete.tombstone.handling.mode=rewrite
			transforms.unwrap.add.fields=` + everyPart + `
			transforms.unwrap.add.headers=` + everyPart,
			excused: func(path, theirs, ours string, read bool) bool {
				if !read && strings.HasSuffix(path, "__snapshot") {
					return strings.Trim(theirs, "()") == "null" && strings.Trim(ours, `"`) == "false"
				}
				return clocks(path, theirs, ours, read)
			},
		}),
		"the order in a transaction": shop(twinCase{
			properties: unwrapToTombstones + noSchemas + `
			provide.transaction.metadata=true
			transforms.unwrap.add.fields=id,total_order,transaction.data_collection_order`,
			finished: func(theirs []*kgo.Record) bool {
				ends := slices.DeleteFunc(theirs, func(r *kgo.Record) bool { return !bytes.Contains(r.Value, []byte(`"status":"END"`)) })
				return len(ends) == len(shop(twinCase{}).changes)
			},
			excused: func(path, _, ours string, _ bool) bool { // the transaction records have a test of their own
				return path == "/after/data_collections" || path == "partition" && ours == "0"
			},
		}),
		"rewrite with a tombstone and other names": shop(twinCase{properties: unwrap + noSchemas + `
			transforms.unwrap.delete.tombstone.handling.mode=rewrite-with-tombstone
			transforms.unwrap.add.fields=op:operation,source.table
			transforms.unwrap.add.fields.prefix=cdc_
			transforms.unwrap.add.headers=db,op:o
			transforms.unwrap.add.headers.prefix=`}),
	})
}

func TestDebeziumFlatteningWithOlderOptions(t *testing.T) {
	older := func(options ...string) twinCase {
		c := twinCase{release: debezium.Older, properties: unwrap + noSchemas, excused: func(path, theirs, ours string, read bool) bool {
			return theirs == "" && strings.HasPrefix(path, "__debezium.context.") || nullForTombstone(path, theirs, ours, read)
		}}
		for _, option := range options {
			c.properties += "\ntransforms.unwrap." + option
		}
		return shop(c)
	}
	compareWithDebezium(t, map[string]twinCase{
		"drop":                        older("drop.tombstones=true"),
		"keep tombstones":             older("drop.tombstones=false", "add.headers=op,table"),
		"none":                        older("delete.handling.mode=none", "add.headers=op,table"),
		"rewrite":                     older("delete.handling.mode=rewrite", "add.fields=op,table"),
		"rewrite and keep tombstones": older("delete.handling.mode=rewrite", "drop.tombstones=false", "add.headers=op,table"),
	})
}

func TestDebeziumRoutesAndPredicates(t *testing.T) {
	const router = `
		transforms=route
		transforms.route.type=org.apache.kafka.connect.transforms.RegexRouter
		transforms.route.regex=([^.]+)\.([^.]+)\.([^.]+)
		transforms.route.replacement=$1-$3`
	const isUsers = `
		predicates=users
		predicates.users.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
		predicates.users.pattern=.*\.users`
	compareWithDebezium(t, map[string]twinCase{
		"RegexRouter":                shop(twinCase{properties: router}),
		"RegexRouter for a wildcard": shop(twinCase{properties: router + "\ntable.include.list=public\\..*"}),
		"a predicate": shop(twinCase{properties: router + isUsers + `
			transforms.route.predicate=users`}),
		"a negated predicate": shop(twinCase{properties: unwrapToTombstones + isUsers + `
			transforms=unwrap,replace
			transforms.replace.type=org.apache.kafka.connect.transforms.ReplaceField$Value
			transforms.replace.renames=total:sum
			transforms.replace.predicate=users
			transforms.replace.negate=true`}),
		"Filter": shop(twinCase{properties: isUsers + `
			transforms=filter
			transforms.filter.type=org.apache.kafka.connect.transforms.Filter
			transforms.filter.predicate=users`}),
	})
}

func TestDebeziumColumns(t *testing.T) {
	const replace = unwrapToTombstones + `
		transforms=unwrap,replace
		transforms.replace.type=org.apache.kafka.connect.transforms.ReplaceField$Value`
	const mask = unwrap + `
		transforms.unwrap.delete.tombstone.handling.mode=rewrite
		transforms=unwrap,mask
		transforms.mask.type=org.apache.kafka.connect.transforms.MaskField$Value
		transforms.mask.fields=email,name`
	compareWithDebezium(t, map[string]twinCase{
		"ReplaceField": shop(twinCase{properties: replace + `
			transforms.unwrap.add.fields=op,table
			transforms.replace.renames=id:user_id,email:mail,note:remark,__op:operation
			transforms.replace.exclude=age,__table`}),
		"ReplaceField with include": shop(twinCase{properties: replace + `
			transforms.replace.include=id,name,code,note`}),
		"MaskField":                    shop(twinCase{properties: mask}),
		"MaskField with a replacement": shop(twinCase{properties: mask + "\ntransforms.mask.replacement=***"}),
		"column.include.list": shop(twinCase{properties: `
			column.include.list=public.users.(id|name),public.orders.code,public.orders.note`}),
		"column.exclude.list": shop(twinCase{properties: `
			column.exclude.list=public.users.email,public.orders.total`}),
		"column.truncate": shop(twinCase{properties: `
			column.truncate.to.7.chars=public.users.email,public.users.name,public.orders.note`}),
		"column.mask": shop(twinCase{
			properties: `
			column.mask.with.3.chars=public.users.email,public.users.name`,
			excused: func(path, theirs, ours string, _ bool) bool {
				return theirs == `"***"` && ours == "null" || strings.HasSuffix(path, "/parameters/masked") && ours == ""
			},
		}),
	})
}

// keyedBy has a table for each type, whose key is a column id of that type.
func keyedBy(c twinCase, types [][3]string) twinCase {
	for i, of := range types {
		table := fmt.Sprint("t", i)
		c.setup += harness.OnTable(table, fmt.Sprintf("CREATE TABLE @ (id %s PRIMARY KEY, note text); INSERT INTO @ VALUES (%s);", of[0], of[1]))
		c.changes = append(c.changes, harness.OnTable(table, fmt.Sprintf("UPDATE @ SET id = %s; DELETE FROM @", of[2])))
	}
	c.changes = append(c.changes, fmt.Sprintf("INSERT INTO t0 VALUES (%s, '%s')", types[0][1], theEnd))
	return c
}

// keySamples has two values of each.
var keySamples = [][3]string{
	{"bigint", "-7", "9007199254740993"}, {"text", `'a,"=}😀'`, "''"}, {"bool", "true", "false"}, {"float8", "1e7", "0.5"},
	{"uuid", "'00000000-0000-0000-0000-00000000000a'", "md5('')::uuid"}, {"date", "'2024-03-05'", "'1960-01-01'"},
	{"timestamp", "'2024-03-05 10:20:30.5'", "'1960-01-01'"}, {"timestamptz", "'2024-03-05 10:20:30.5+00'", "'1960-01-01 00:00+00'"},
}

func TestDebeziumKeys(t *testing.T) {
	structs := keyedBy(twinCase{properties: stringKeys}, keySamples)
	structs.setup += `CREATE TABLE pairs (a text, b int, PRIMARY KEY (b, a)); INSERT INTO pairs VALUES ('x,y', 1);
		CREATE TABLE keyless (id int); ALTER TABLE keyless REPLICA IDENTITY FULL; INSERT INTO keyless VALUES (1)`
	compareWithDebezium(t, map[string]twinCase{
		"StringConverter":                  structs,
		"ExtractField and StringConverter": keyedBy(twinCase{properties: stringKeys + extractKey}, keySamples),
		"ExtractField":                     keyedBy(twinCase{properties: noSchemas + extractKey}, keySamples[:2]),
		"ExtractField with schemas":        keyedBy(twinCase{properties: extractKey}, append(keySamples[:5:5], [3]string{"serial", "1", "2"})),
		"ValueToKey and ExtractField": keyedBy(twinCase{properties: stringKeys + extractKey + unwrap + `
			transforms=unwrap,fromValue,key
			transforms.unwrap.delete.tombstone.handling.mode=rewrite
			transforms.fromValue.type=org.apache.kafka.connect.transforms.ValueToKey
			transforms.fromValue.fields=id`}, keySamples[:2]),
	})
}
