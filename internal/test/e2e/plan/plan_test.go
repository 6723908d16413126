package plan

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/pgsource/pgsource/internal/test/harness"
)

const people = `CREATE TABLE people (id int PRIMARY KEY, ssn text, mail text);
	INSERT INTO people SELECT i, 'secret', 'secret' FROM generate_series(1, 1200) i; ANALYZE people`

// unchanged expects that nothing on the servers differs after some plans.
func unchanged(e *harness.Env, plans func()) {
	e.T.Helper()
	summary := func() (world, map[string]int) {
		w, counts := observe(e), map[string]int{}
		for topic, records := range w.records {
			counts[topic] = len(records)
		}
		w.records = nil
		return w, counts
	}
	before, countsBefore := summary()
	plans()
	after, countsAfter := summary()
	if !reflect.DeepEqual(before, after) || !reflect.DeepEqual(countsBefore, countsAfter) {
		e.T.Fatalf("the servers had\n%v %v\nand now have\n%v %v", before, countsBefore, after, countsAfter)
	}
}

func TestPlanChangesNothingAndComesTrue(t *testing.T) {
	t.Parallel()
	e := harness.NewFiltering(t)
	e.Exec(people + `; CREATE TABLE old (id int PRIMARY KEY); CREATE TABLE log (line text)`)
	e.Config.Connector = `records { progress = true }
		table "public.log" { operations = ["insert"] }`
	unchanged(e, func() {
		e.ExpectPlan("create_slot pgsource_NAME", "create_publication pgsource_NAME", "create_publication pgsource_NAME_inserts",
			"publish public.people", "publish public.old", "publish public.log", "create_topic NAME-offsets", "create_topic NAME.progress",
			"create_topic NAME.public.people", "create_topic NAME.public.old", "create_topic NAME.public.log",
			"backfill public.people new", "backfill public.old new", "backfill public.log new")
	})
	e.Drain()
	e.ExpectPlan()

	e.Exec(`CREATE TABLE "` + "new\x1b[2J" + `" (id int PRIMARY KEY); CREATE TABLE bare (n int)`)
	e.CreateUnconfiguredTopic(e.Name + ".fresh")
	e.Config.Connector += fmt.Sprintf(`
		exclude_tables = ["public.old"]
		table "public.new*" { topic = "%s.fresh" }
		table "public.people" {
			exclude_columns = ["ssn"]
			mask            = { mail = "***" }
			where           = "id > 200"
		}`, e.Name)
	unchanged(e, func() {
		text := e.Run(0, "plan").Stdout()
		harness.Says(t, text, "about 1,200 rows: the settings of its records have changed", `hide columns`, `"ssn"`, "configure topic",
			"abandon topic", "change filter", "unpublish", "hold back", "fix: ALTER TABLE", e.Name+": 12 changes")
		if strings.Contains(text, "\x1b") || strings.Contains(text, "secret") {
			t.Errorf("the plan has a control character or a value:\n%q", text)
		}
	})
	e.Rebackfills = 1
	e.DrainLeavesOut("bare")
	e.ExpectFolds("people", "SELECT id, '***' AS mail FROM people WHERE id > 200")
	if plan := e.ExpectPlan(); len(plan.Warnings) != 1 || !strings.Contains(plan.Warnings[0].Detail, "public.bare stays held back") {
		t.Errorf("the warnings are %v", plan.Warnings)
	}
}

func TestPlanRevealsOnlyWithABackfill(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(people)
	e.Config.Connector = `table "public.people" { exclude_columns = ["ssn"] }`
	running := e.Start()
	e.AwaitBackfill("people", "done")
	e.ExpectPlan()
	e.Config.Connector = ""
	if plan := e.ExpectPlan(); len(plan.Warnings) != 1 || !strings.Contains(plan.Warnings[0].Detail, "still left out") {
		t.Errorf("the warnings are %v", plan.Warnings)
	}
	running.Stop()
	e.Run(0, "backfill", "public.people")
	e.ExpectPlan("reveal_columns public.people ssn", "backfill public.people requested settings_changed", "delete public.people settings_changed")
	e.Rebackfills = 1
	e.Drain()
	e.Converged("people")
	e.ExpectPlan()
}

func TestPlanSaysWhyTheConnectorWouldHalt(t *testing.T) {
	t.Parallel()
	e := harness.NewFiltering(t)
	e.Exec(people)
	halts := func(reason string) {
		t.Helper()
		harness.Says(t, e.Run(1, "plan").Stdout(), "error: "+reason, "fix: ", e.Name+": would halt")
	}
	e.Config.Connector = `table "public.people" { where = "id > 'text'" }`
	unchanged(e, func() { halts("publication_invalid") })
	e.Config.Connector = `records { truncate = "halt" }`
	e.Drain()
	e.Exec("TRUNCATE people")
	e.DrainHalts("table_truncated")
	halts("table_truncated")
	e.Config.Connector = ""
	e.ExpectPlan("compare public.people maybe_truncated", "delete public.people maybe_truncated")
	harness.DropSlot(e)
	halts("slot_lost")
}

func TestPlanFindsTheSlotOfARenamedConnector(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(people + `; CREATE TABLE other (id int PRIMARY KEY)`)
	oldSlot := e.Name + "_own_slot"
	e.Config.Postgres = fmt.Sprintf("slot = %q", oldSlot)
	old := e.Start()
	e.AwaitBackfill("people", "done")
	e.Config.Postgres = ""
	oldFile := e.HCL()
	abandons := func(file string, flags ...string) bool {
		t.Helper()
		e.Config.File = file
		return slices.ContainsFunc(e.Plans(flags...), func(p harness.Plan) bool {
			return slices.ContainsFunc(p.Changes, func(c harness.PlannedChange) bool { return c.Action == "abandon_slot" && c.Slot == oldSlot })
		})
	}
	renamed := strings.Replace(oldFile, fmt.Sprintf("connector %q", e.Name), fmt.Sprintf(`connector "%s_new"`, e.Name), 1)
	if !abandons(renamed) {
		t.Error("the slot of a running connector is not found")
	}
	if abandons(strings.Replace(renamed, "public.*", "public.other", 1)) {
		t.Error("a connector with other tables is taken for the old one")
	}
	if abandons(strings.Replace(renamed, e.OffsetsTopic(), e.OffsetsTopic()+"2", 1)) {
		t.Error("a connector with another offsets topic is taken for the old one")
	}
	old.Stop()
	if !abandons(renamed) {
		t.Error("the slot of a stopped connector is not found")
	}
	_, oldBlock, _ := strings.Cut(oldFile, "connector ")
	if abandons(renamed+"connector "+oldBlock, "--connector", e.Name+"_new") {
		t.Error("a connector that is still in the file is taken for the old one")
	}
}

func TestPlanAsksTheRegistryAndRegistersNothing(t *testing.T) {
	t.Parallel()
	registry := srfake.New()
	t.Cleanup(registry.Close)
	var refuses atomic.Bool
	var registrations atomic.Int32
	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		asks := strings.HasPrefix(r.URL.Path, "/compatibility/")
		registers := r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/versions") && !asks
		if registers {
			registrations.Add(1)
		}
		switch {
		case !refuses.Load() || !strings.Contains(r.URL.Path, "-value"):
			return false
		case asks:
			fmt.Fprint(w, `{"is_compatible": false}`)
		case registers:
			http.Error(w, `{"error_code": 409, "message": "incompatible"}`, http.StatusConflict)
		}
		return asks || registers
	})
	e := harness.New(t)
	e.Exec(people)
	e.Config.Connector = fmt.Sprintf("records {\nformat = \"avro\"\nschema_registry { url = %q }\n}", registry.URL())
	e.Plans()
	if n := registrations.Load(); n > 0 {
		t.Fatalf("the plan has registered %d schemas", n)
	}
	e.Drain()
	registrations.Store(0)
	e.ExpectPlan()
	e.Exec("ALTER TABLE people ALTER ssn TYPE int USING 0")
	refuses.Store(true)
	harness.Says(t, e.Run(1, "plan").Stdout(), "schema refused", e.Topic("people")+"-value", "error: schema_rejected")
	if n := registrations.Load(); n > 0 {
		t.Fatalf("the plan has registered %d schemas", n)
	}
	e.DrainHalts("schema_rejected")
}

func TestPlanOfAnUpgradeIsEmpty(t *testing.T) {
	for _, release := range harness.Releases {
		t.Run(release.Name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Exec(people)
			e.Config.Connector = `table "public.people" { exclude_columns = ["ssn"] }`
			e.Use(release)
			e.Drain()
			e.Use(nil)
			unchanged(e, func() { e.ExpectPlan() })
			e.Config.Connector = `table "public.people" { exclude_columns = ["ssn", "mail"] }`
			hides := "hide_columns public.people mail"
			if release == harness.Releases[0] { // which did not store what it hid
				hides = "hide_columns public.people ssn mail"
			}
			e.ExpectPlan(hides, "backfill public.people settings_changed", "delete public.people settings_changed")
		})
	}
}

func TestPlanOfEachConnector(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE SCHEMA a; CREATE SCHEMA b; CREATE TABLE a.t (id int PRIMARY KEY); CREATE TABLE b.t (id int PRIMARY KEY)`)
	e.Config.Connector = `for_each = { a = 1, b = 2 }`
	e.Config.File = strings.Replace(e.HCL(), "public.*", "${each.key}.*", 1)
	plans := e.Plans()
	if len(plans) != 2 || len(plans[0].Changes) == 0 || len(plans[1].Changes) == 0 {
		t.Fatalf("the plans are %+v", plans)
	}
	e.Run(0, "run", "--drain", "--connector", plans[0].Connector)
	if plans = e.Plans(); len(plans[0].Changes) > 0 || len(plans[1].Changes) == 0 {
		t.Fatalf("the plans are %+v", plans)
	}
	e.Run(0, "plan", "--detailed-exitcode", "--connector", plans[0].Connector)
}

func TestPlanExitCodes(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Run(0, "plan")
	e.Run(2, "plan", "--detailed-exitcode")
	e.Run(1, "plan", "--no-such-flag", "--detailed-exitcode")
	e.Run(1, "plan", "--detailed-exitcode", "--connector", "absent")
	e.Config.Connector = "mistake = 1"
	e.Run(2, "plan")
	e.Run(2, "plan", "--detailed-exitcode=false")
	e.Run(1, "plan", "--detailed-exitcode")
	e.Run(1, "plan", "--detailed-exitcode", "--json")
}

func TestPlanOfOutboxesAndSharedTopics(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE part1 (id int PRIMARY KEY); CREATE TABLE part2 (id int PRIMARY KEY); INSERT INTO part2 VALUES (1);
		CREATE TABLE box (id int PRIMARY KEY, aggregatetype text, aggregateid text, type text, payload jsonb)`)
	outbox := func(prefix string) string {
		return fmt.Sprintf("outbox \"public.box\" {\npayload = \"payload\"\ntopic = \"%s.%s.{aggregatetype}\"\n}\n", e.Name, prefix)
	}
	shared := fmt.Sprintf("table \"public.part*\" {\ntopic = \"%s.parts\"\nshared = true\n}\n", e.Name)
	e.Config.Connector = outbox("old") + shared
	e.ExpectPlan("create_slot pgsource_NAME", "create_publication pgsource_NAME", "create_publication pgsource_NAME_inserts",
		"publish public.part1", "publish public.part2", "publish public.box", "create_topic NAME-offsets", "create_topic NAME.parts",
		"backfill public.part1 new", "backfill public.part2 new", "start_table public.box")
	e.Drain()
	e.Exec(`INSERT INTO box VALUES (1, 'order', '1', 'made', '{}')`)
	e.Drain()
	e.ExpectPlan()

	e.Exec(`DROP TABLE part2; ALTER TABLE part1 ADD n int DEFAULT 1`)
	e.Config.Connector = outbox("new") + shared + `on_schema_change = "report"`
	e.ExpectPlan("change_records public.box", "abandon_topic NAME.old.order", "stop_table public.part2 dropped",
		"delete public.part2 former_tag", "compare public.part1 column_added", "needs_backfill public.part1 column_added")
	e.Drain()
	if keys := e.LiveKeys(e.Name + ".parts"); len(keys) > 0 {
		t.Errorf("the shared topic still has %v", keys)
	}
	e.ExpectPlan()
}

func TestPlanNamesATopicThatTheFileNoLongerAsksFor(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Exec(`CREATE TABLE items (id int PRIMARY KEY)`)
	e.Config.Connector = `records { progress = true }`
	e.Drain()
	e.Config.Connector = ""
	e.ExpectPlan("abandon_topic NAME.progress")
	e.Drain()
	e.ExpectPlan()
}
