package tables

import (
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/offsets"
)

func TestKindOfTopic(t *testing.T) {
	inserts := []config.Operation{config.OperationInsert}
	compact := config.Topics{Config: map[string]string{"cleanup.policy": "compact"}}
	for name, c := range map[string]struct {
		block             config.Table
		identity          string
		mirror, compacted bool
	}{
		"no key":                 {config.Table{}, "id", true, true},
		"the primary key":        {config.Table{Key: []string{"id"}}, "id", true, true},
		"more than that":         {config.Table{Key: []string{"mood", "id"}}, "id", true, true},
		"another unique index":   {config.Table{Key: []string{"email"}}, "email", true, true},
		"not unique":             {config.Table{Key: []string{"mood"}}, "id", false, false},
		"some operations":        {config.Table{Operations: inserts}, "id", false, false},
		"compaction is demanded": {config.Table{Operations: inserts, Topics: compact}, "id", false, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.def.Keys, s.config.Overrides[usersName] = append(s.def.Keys, catalog.Key{{Name: "email"}}), c.block
			p := s.plan()
			if got := strings.Join(p.Identity.Names(), ","); got != c.identity || p.Mirror() != c.mirror || p.Compacted() != c.compacted || (p.WhyEvents() == "") != c.mirror {
				t.Errorf("identity %s, mirror %t, compacted %t, %q", got, p.Mirror(), p.Compacted(), p.WhyEvents())
			}
			if problem := p.TopicProblem(kafka.Topic{Compacted: true}); (problem == nil) != c.compacted {
				t.Errorf("on a compacted topic: %v", problem)
			}
			// Without the block, all is as it was.
			s.poll()
			s.exclude()
			if verdict := s.poll(); !slices.Equal(s.stored.Key, []string{"id"}) || (verdict != "") == (name == "no key") {
				t.Errorf("afterwards the key is %v, and the verdict %+v", s.stored.Key, verdict)
			}
		})
	}
}

func TestEventAndSharedTopicsGetNoResponseThatWouldHarmThem(t *testing.T) {
	for _, cause := range []health.Cause{health.ColumnChanged, health.PartitionLeft, health.New, health.Gap, health.Recreated} {
		respond := func(block config.Table) (announces, scans, compares bool) {
			s := newScene(t)
			s.config.Records.Truncate, s.config.Overrides[usersName] = config.TruncateEmit, block
			policy := PolicyOf(s.config, s.plan().Route, &s.stored, offsets.DataTopic{})
			_, effects := s.stored.On(health.Found{Cause: cause, Level: health.Wrong}, policy)
			for _, e := range effects {
				announces = announces || e.Action == health.Announce
				scans, compares = scans || e.Work.Select == job.Scan, compares || e.Work.Select == job.Diff
			}
			return announces, scans, compares
		}
		announces, scans, compares := respond(config.Table{Operations: []config.Operation{config.OperationInsert}})
		if announces || compares || scans != cause.Replaces() {
			t.Errorf("%s of an event topic: announces %t, scans %t, compares %t", cause, announces, scans, compares)
		}
		announces, _, compares = respond(config.Table{Topic: "all", Shared: true})
		if announces || compares == (cause == health.ColumnChanged || cause == health.New) {
			t.Errorf("%s of a shared topic: announces %t, compares %t", cause, announces, compares)
		}
	}
}

func TestOnlyTablesThatCanBeToldApartShareATopic(t *testing.T) {
	shared := config.Table{Topic: "all", Shared: true}
	for want, second := range map[string]config.Table{
		"":                    shared,
		"map to one topic":    {Topic: "all"},
		"not table_field":     {Topic: "all", Shared: true, TableField: "of"},
		"keys would collide":  {Topic: "all", Shared: true, TableValue: "s.a"},
		"the offsets and s.b": {Topic: "offsets", Shared: true},
	} {
		a, b := &catalog.Table{Name: config.TableName{Schema: "s", Table: "a"}}, &catalog.Table{Name: config.TableName{Schema: "s", Table: "b"}}
		refuseClashes(&config.Connector{Overrides: map[config.TableName]config.Table{a.Name: shared, b.Name: second}}, []*catalog.Table{a, b}, "offsets")
		if a.Problem != nil || (b.Problem == nil) != (want == "") || want != "" && !strings.Contains(b.Problem.Detail, want) {
			t.Errorf("got %v and %v, want %q", a.Problem, b.Problem, want)
		}
	}
}
