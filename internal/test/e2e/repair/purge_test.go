package repair

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

func TestPurgeRemovesOldValuesAndKeepsTheDeletes(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	for _, table := range []string{"a", "b", "gone"} {
		e.Exec(strings.ReplaceAll(`CREATE TABLE @ (id int PRIMARY KEY, ssn text); ALTER TABLE @ REPLICA IDENTITY FULL;
			INSERT INTO @ SELECT n, 'canary' FROM generate_series(1, 200) n`, "@", table))
	}
	topic := e.Name + ".all"
	shared := "table \"public.*\" {\ntopic = \"{prefix}.all\"\nshared = true\ntopics { partitions = 2 }\n"
	e.Config.Connector = shared + "}"
	e.Drain()
	e.Exec(`DELETE FROM a WHERE id = 1; DELETE FROM b WHERE id = 2; DROP TABLE gone`)
	e.Drain()
	keys := func() (all []string) {
		for _, r := range e.Read(topic) {
			all = append(all, string(r.Key))
		}
		return slices.Compact(slices.Sorted(slices.Values(all)))
	}
	before := keys()

	e.Config.Connector = shared + "exclude_columns = [\"ssn\"]\n}\n" + harness.Paced(20, 200)
	harness.Says(t, e.Run(1, "backfill", "--purge", "public.a").Log(), "reload or restart it first")
	connector := e.Start()
	connector.AwaitLog("backfill complete")
	harness.Says(t, e.Run(0, "status").Stdout(), "older records still have ssn", "--purge")

	// A purge that is killed, with its connector, has deleted nothing.
	purge := e.Spawn("backfill", "--purge", "public.a")
	connector.AwaitLog("action=purge")
	purge.Kill()
	connector.Kill()
	connector = e.Start()
	connector.AwaitLog("streaming")
	if !slices.Equal(keys(), before) {
		t.Fatal("keys are lost after the kill")
	}

	e.Run(0, "backfill", "--purge", "public.a")
	for _, r := range e.Read(topic) {
		if bytes.Contains(r.Value, []byte("canary")) {
			t.Fatalf("a record still has the column: %s", r.Value)
		}
	}
	if after := keys(); !slices.Equal(after, before) {
		t.Errorf("%d of %d keys have a record, so a slow consumer would miss deletes", len(after), len(before))
	}
	if live := e.LiveKeys(topic); len(live) != 398 {
		t.Errorf("%d keys have a row", len(live))
	}
	harness.Says(t, e.Run(0, "verify").Stdout(), "2 tables equal")
	connector.AwaitLog("action=purged")
	e.Await("the end of the flag", func() bool { return !strings.Contains(e.Run(0, "status").Stdout(), "older records") })
}

func TestPurgeDeletesNothingThatCannotBeSentAgain(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL); CREATE TABLE archive (LIKE a INCLUDING ALL);
		INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)`)
	block := func(table string) string {
		return "table \"public." + table + "\" {\ntopic = \"{prefix}.all\"\nshared = true\n}\n"
	}
	e.Config.Connector = block("a") + block("b") + `table "public.archive" { keep_removed_rows = true }`
	e.Drain()
	e.Config.Tables = []string{"public.a", "public.archive"}
	e.Config.Connector = block("a") + `table "public.archive" { keep_removed_rows = true }`
	e.Start().AwaitLog("no longer replicated")

	harness.Says(t, e.Run(1, "backfill", "--purge", "public.archive").Log(), "cannot be sent again")
	harness.Says(t, e.Run(1, "backfill", "--purge", "public.a").Log(), "nothing was deleted, since 1 key would be lost")
	if keys := e.LiveKeys(e.Name + ".all"); len(keys) != 2 {
		t.Errorf("the keys are %s", keys)
	}
}
