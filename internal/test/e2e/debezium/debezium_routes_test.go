package debezium

import (
	"strings"
	"testing"
)

func TestDebeziumKeysOperationsAndSharedTopics(t *testing.T) {
	const tables = "table.include.list=public.users,public.orders\n"
	const router = `
		transforms=all
		transforms.all.type=io.debezium.transforms.ByLogicalTableRouter
		transforms.all.topic.regex=([^.]+)\.public\.(.*)
		transforms.all.topic.replacement=$1.all`
	// Debezium takes any key. pgsource wants one that old rows have.
	wholeRows := func(c twinCase) twinCase {
		c.setup += "; ALTER TABLE users REPLICA IDENTITY FULL"
		c.changes = append([]string{`UPDATE users SET email = 'uno', active = false WHERE id = 1`}, c.changes...)
		return c
	}
	compareWithDebezium(t, map[string]twinCase{
		"a key that is unique": wholeRows(shop(twinCase{properties: tables + "message.key.columns=public.users:age,id;public.orders:total,code"})),
		"a key that is not":    wholeRows(shop(twinCase{properties: tables + "message.key.columns=public.users:email;public.orders:note"})),
		"no deletes":           shop(twinCase{properties: tables + "skipped.operations=d,t"}),
		"no updates":           shop(twinCase{properties: tables + "skipped.operations=u,t"}),
		"only inserts":         shop(twinCase{properties: tables + "skipped.operations=u,d,t"}),
		"a shared topic":       shop(twinCase{properties: tables + router}),
		"a field of its own": shop(twinCase{properties: tables + strings.Join([]string{
			router, "transforms.all.key.field.name=shard", `transforms.all.key.field.regex=([^.]+)\.public\.(.*)`, "transforms.all.key.field.replacement=$2",
		}, "\n")}),
	})
}
