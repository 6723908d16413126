package tables

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/engine/history"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/offsets"
)

func TestExclusionFollowsItsColumn(t *testing.T) {
	const renamed = `excluded column "password" of public.users has been renamed to "secret"`
	people := config.TableName{Schema: "public", Table: "people"}
	renameTable := func(s *scene, excluded ...string) {
		s.def.Name = people
		if excluded != nil {
			s.config.Overrides[people] = config.Table{ExcludeColumns: excluded}
		}
	}
	for name, c := range map[string]struct {
		change  func(*scene)
		problem string
	}{
		"nothing":                   {func(*scene) {}, ""},
		"renamed":                   {func(s *scene) { s.rename("password", "secret") }, renamed},
		"and its name taken":        {func(s *scene) { s.rename("password", "secret"); s.add("password") }, renamed},
		"and the block removed":     {func(s *scene) { s.rename("password", "secret"); s.exclude() }, renamed},
		"and the new name excluded": {func(s *scene) { s.rename("password", "secret"); s.exclude("secret") }, ""},
		"dropped":                   {func(s *scene) { s.drop("password") }, ""},
		"dropped, a poll ago":       {func(s *scene) { s.drop("password"); s.poll() }, ""},
		"no longer excluded":        {func(s *scene) { s.exclude() }, ""},
		"misspelled":                {func(s *scene) { s.exclude("pasword") }, `exclude_columns names "pasword"`},
		"the table renamed":         {func(s *scene) { renameTable(s) }, "public.people holds rows of public.users"},
		"and given a block":         {func(s *scene) { renameTable(s, "password") }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "password")
			c.change(s)
			stored := map[config.TableName]offsets.Table{usersName: s.stored}[s.def.Name]
			got := s.exclusions().Problem(s.config, NewPlan(s.config, s.def, stored), stored)
			if (got == nil) != (c.problem == "") || got != nil && !strings.Contains(got.Detail, c.problem) {
				t.Errorf("got %v, want %q", got, c.problem)
			}
		})
	}
}

func TestAnotherBlockMayNotShowMoreOfATablesData(t *testing.T) {
	masks := func(kind config.MaskKind) config.Table {
		return config.Table{Mask: map[string]config.Mask{"password": {Kind: kind, Length: 99}}}
	}
	short, long := config.Table{Columns: []string{"id"}}, config.Table{Columns: []string{"id", "password"}}
	excluded := config.Table{ExcludeColumns: []string{"password"}}
	archive, err := config.ParsePattern("archive.*")
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		before, after config.Table
		// detached makes it a partition that leaves, and else the table is moved.
		detached, refused bool
	}{
		"the same mask":         {masks(config.MaskHash), masks(config.MaskHash), false, false},
		"a mask that shows nil": {masks(config.MaskHash), masks(config.MaskNull), false, false},
		"an exclusion":          {masks(config.MaskHash), excluded, false, false},
		"a length for a hash":   {masks(config.MaskHash), masks(config.MaskLength), false, true},
		"a length for nothing":  {excluded, masks(config.MaskLength), false, true},
		"the same list":         {short, short, true, false},
		"a longer list":         {short, long, true, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.config.Overrides[usersName], s.config.Wildcards = c.before, []config.Wildcard{{Pattern: archive, Table: c.after}}
			if s.poll(); c.detached {
				s.partition()
				s.def.OID, s.def.Partitioned, s.def.Leaves = 1, false, s.def.Leaves[:1]
			}
			s.def.Name.Schema = "archive"
			if got := s.exclusions().Problem(s.config, NewPlan(s.config, s.def, offsets.Table{}), offsets.Table{}); (got != nil) != c.refused {
				t.Errorf("got %v", got)
			}
		})
	}
}

func TestScreen(t *testing.T) {
	nothing := func(*scene) {}
	for name, c := range map[string]struct {
		// The change is made between before and after.
		before, after func(*scene)
		// sent is "" if the excluded column cannot be told.
		sent string
	}{
		"nothing":                    {nothing, nothing, "id email mood"},
		"renamed before":             {func(s *scene) { s.rename("password", "secret") }, nothing, "id email mood"},
		"renamed after":              {nothing, func(s *scene) { s.rename("password", "secret") }, "id email mood"},
		"renamed and back":           {func(s *scene) { s.rename("password", "secret") }, func(s *scene) { s.rename("secret", "password") }, "id email mood"},
		"dropped before":             {func(s *scene) { s.drop("password") }, nothing, "id email mood"},
		"dropped after":              {nothing, func(s *scene) { s.drop("password") }, "id email mood"},
		"an earlier column dropped":  {nothing, func(s *scene) { s.drop("email") }, "id email mood"},
		"renamed, and dropped after": {func(s *scene) { s.rename("password", "secret") }, func(s *scene) { s.drop("secret") }, ""},
		"it had another's name": {
			func(s *scene) { s.drop("email"); s.rename("password", "email") },
			func(s *scene) { s.rename("email", "password"); s.add("email") }, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "password")
			c.before(s)
			d := s.write()
			c.after(s)
			omit, ok := s.exclusions().Screen(d)
			var sent []string
			for _, column := range d.Columns {
				if ok && !slices.Contains(omit, column.Name) {
					sent = append(sent, column.Name)
				}
			}
			if got := strings.Join(sent, " "); got != c.sent {
				t.Errorf("got %q, want %q", got, c.sent)
			}
		})
	}
}

func TestUpgradeFindsTheExcludedColumn(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"nothing":             func(*scene) {},
		"renamed":             func(s *scene) { s.rename("password", "secret") },
		"its name taken":      func(s *scene) { s.rename("password", "secret"); s.rename("email", "password") },
		"renamed and retyped": func(s *scene) { s.rename("password", "secret"); s.retype("secret", pgtype.ByteaOID) },
		"dropped":             func(s *scene) { s.drop("password") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "password")
			s.stored.History = history.Table{}
			change(s)
			got := WithHistory(s.config, s.stored, &catalog.Catalog{Tables: []*catalog.Table{s.def}})
			if want := []history.Hidden{{OID: usersOID, Number: 3, Name: "password"}}; !slices.Equal(got.History.Hidden, want) || got.Idle() {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestUpgradeAloneNeedsNothing(t *testing.T) {
	for _, excluded := range [][]string{nil, {"password"}} {
		s := newScene(t, excluded...)
		s.stored.History = history.Table{}
		s.stored = WithHistory(s.config, s.stored, &catalog.Catalog{Tables: []*catalog.Table{s.def}})
		if got := s.poll(); got != "" {
			t.Errorf("with %v excluded: %+v", excluded, got)
		}
	}
}
