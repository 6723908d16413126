package config

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

const brokersBlock = "kafka { brokers = [\"localhost:9092\"] }\n"

// shards is a file with one connector block, whose url is each.value.
func shards(forEach, inside string) string {
	return fmt.Sprintf("%sconnector \"shop\" {\nfor_each = %s\npostgres { url = each.value }\ntables = [\"public.*\"]\n%s\n}\n", brokersBlock, forEach, inside)
}

const twoShards = `{ us = "host=db dbname=america", eu = "host=db dbname=europe" }`

func TestForEach(t *testing.T) {
	file := mustLoad(t, shards(twoShards, `table "public.orders" {
		topic       = "orders"
		shared      = true
		table_value = "${each.key}/{connector}/{database}/{table}"
	}`))
	var got []string
	for _, c := range file.Connectors {
		got = append(got, fmt.Sprint(c.Name, " ", c.Postgres.Slot, " ", c.Postgres.Publication, " ", c.Topics.Prefix, " ",
			c.Table(TableName{"public", "orders"}).TableValue))
	}
	equal(t, got, []string{
		"shop_eu pgsource_shop_eu pgsource_shop_eu shop_eu eu/shop_eu/europe/{table}",
		"shop_us pgsource_shop_us pgsource_shop_us shop_us us/shop_us/america/{table}",
	})
}

func TestSecretInForEachIsReadAgain(t *testing.T) {
	url := write(t, filepath.Join(t.TempDir(), "url"), "host=old")
	file := mustLoad(t, shards(fmt.Sprintf("{ eu = file(%q) }", url), ""))
	write(t, url, "host=new")
	equal(t, current(file.Connectors[0].Postgres.URL), "host=new")
}

func TestMistakesBetweenConnectors(t *testing.T) {
	two := func(first, second string) string {
		const connector = "connector %q {\npostgres { url = \"host=db\" }\n%s\n}\n"
		return brokersBlock + fmt.Sprintf(connector, "a", first) + fmt.Sprintf(connector, "b", second)
	}
	table := func(settings ...string) string {
		return "table \"public.*\" {\n" + strings.Join(settings, "\n") + "\n}"
	}
	const prefix, all = "\ntopics { prefix = \"p\" }\n", "tables = [\"public.*\"]\n"
	sharing := []string{`topic = "{table}"`, "shared = true", `table_value = "{connector}"`}
	var many strings.Builder
	for i := range maxInstances + 1 {
		fmt.Fprintf(&many, "s%d = 1\n", i)
	}
	for name, test := range map[string]struct{ file, want string }{
		"a list":            {shards(`["a"]`, ""), "a map from name to value"},
		"no entries":        {shards(`{}`, ""), "from 1 to 1000"},
		"too many":          {shards("{\n"+many.String()+"}", ""), "from 1 to 1000"},
		"a bad name":        {shards(`{ "a b" = "host=db" }`, ""), `would be "shop_a b"`},
		"a name twice":      {shards(`{ a = "host=x", a = "host=y" }`, ""), "once"},
		"one slot":          {shards(`{ a-b = "host=x", a_b = "host=y" }`, ""), "both have the slot"},
		"one server's slot": {strings.Replace(shards(twoShards, ""), "{ url = each.value }", "{\nurl = each.value\nslot = \"s\"\n}", 1), "its own slot"},
		"in each instance":  {shards(twoShards, `on_error = "what"`), `each.key = "eu"`},
		"each alone":        {two("tables = [each.key]", all), "only in a connector block that has for_each"},
		"one prefix":        {shards(twoShards, prefix), "its own topics.prefix"},
		"through {table}":   {shards(twoShards, table(`topic = "{table}"`)), "shared = true"},
		"one table_value":   {shards(twoShards, table(`topic = "all"`)), "put {connector} in it"},
		"a wildcard":        {two(all+prefix, `tables = ["public.t"]`+prefix), `both write to "p.public.t"`},
		"two fields":        {two(all+table(sharing...), all+table(append(sharing, `table_field = "x"`)...)), "same table_field"},
		"an exclusion":      {two(all+`exclude_tables = ["public.t"]`+prefix, `tables = ["public.t"]`+prefix), ""},
		"shards":            {shards(twoShards, table(sharing...)), ""},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(t, test.file)
			if test.want == "" && err == nil {
				return
			}
			if text := fmt.Sprint(err); test.want == "" || !strings.Contains(text, test.want) || strings.Contains(text, "\n") {
				t.Errorf("got %v, want one mistake with %q", err, test.want)
			}
		})
	}
}
