package tables

import (
	"testing"

	"github.com/pgsource/pgsource/config"
)

func TestRespond(t *testing.T) {
	usual := func(*scene) {}
	large := func(s *scene) { s.def.Estimate = SmallTable + 1 }
	never := func(s *scene) { s.config.Backfill.Never = true }
	keyless := func(s *scene) { s.def.Keys = nil }
	repairs := func(s *scene) { s.config.RepairSchemaChanges = true; large(s) }
	deletes := func(s *scene) { s.config.Records.Truncate = config.TruncateDelete }
	recreated := Situation{Recreated: true, WasKeyed: true}
	for name, c := range map[string]struct {
		setUp     func(*scene)
		need      Need
		situation Situation
		want      Response
	}{
		"nothing":                          {usual, Nothing, Situation{}, Response{}},
		"unlikely":                         {usual, Unlikely, Situation{}, Response{Check: true}},
		"unlikely, large":                  {large, Unlikely, Situation{}, Response{}},
		"doubtful, large":                  {large, Doubtful, Situation{}, Response{Check: true}},
		"changed":                          {usual, Changed, Situation{}, Response{Report: true, Check: true}},
		"changed, large":                   {large, Changed, Situation{}, Response{Report: true}},
		"changed, empty":                   {usual, Changed, Situation{WasEmpty: true}, Response{Check: true}},
		"changed, with repair":             {repairs, Changed, Situation{}, Response{Check: true}},
		"copy":                             {usual, Copy, Situation{}, Response{Copy: true}},
		"prune":                            {usual, Prune, Situation{}, Response{Copy: true, Repair: true}},
		"prune, no key":                    {keyless, Prune, Situation{}, Response{Copy: true}},
		"void":                             {usual, Void, Situation{}, Response{Truncate: true, Copy: true}},
		"no backfills, unlikely":           {never, Unlikely, Situation{}, Response{}},
		"no backfills, doubtful":           {never, Doubtful, Situation{}, Response{Report: true}},
		"no backfills, another key":        {never, Void, Situation{}, Response{Report: true}},
		"no backfills, recreated":          {never, Void, recreated, Response{Truncate: true, Report: true}},
		"no backfills but one requested":   {never, Prune, Situation{Backfilling: true}, Response{Copy: true, Repair: true}},
		"deletes, recreated":               {deletes, Void, recreated, Response{Copy: true, Repair: true}},
		"deletes, the records had no keys": {deletes, Void, Situation{}, Response{Truncate: true, Copy: true}},
		"deletes, no backfills":            {func(s *scene) { deletes(s); never(s) }, Void, recreated, Response{Repair: true, DeletesOnly: true, Report: true}},
	} {
		s := newScene(t)
		c.setUp(s)
		if got := Respond(s.config, s.plan(), Verdict{c.need, "a cause"}, c.situation); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
