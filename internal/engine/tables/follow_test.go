package tables

import (
	"reflect"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgsource/pgsource/internal/engine/health"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/offsets"
)

func TestFollow(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"nothing":                {func(*scene) {}, ""},
		"a change":               {(*scene).publish, ""},
		"a new table":            {func(s *scene) { s.stored = offsets.Table{} }, "wrong new"},
		"recreated":              {func(s *scene) { s.def.OID++ }, "wrong recreated"},
		"another key":            {func(s *scene) { s.def.Keys[0][0].Name = "email" }, "wrong key_changed"},
		"a better key beside it": {func(s *scene) { s.def.Keys = []catalog.Key{{{Name: "email"}}, s.def.Keys[0]} }, ""},
		"published again":        {func(s *scene) { s.def.Membership = "2" }, "wrong unpublished"},
		"back after being idle":  {func(s *scene) { s.stored.Flow.Stage = health.Blocked }, "wrong gap"},
		"another topic":          {func(s *scene) { s.facts.Topic.Name = "other" }, "wrong topic_changed"},
		"another table's topic":  {func(s *scene) { s.facts.Topic.Name, s.facts.TopicTaken = "other", true }, "wrong topic_taken"},
		"its topic was deleted":  {func(s *scene) { s.facts.Topic.ID = "other" }, "wrong topic_deleted"},
		"a column is excluded":   {func(s *scene) { s.exclude("password") }, "wrong settings_changed"},
		"taken as found":         {func(s *scene) { s.drop("email"); s.stored.Catalog = offsets.Fingerprint{} }, ""},
		"add a column":           {func(s *scene) { s.add("note"); s.publish() }, ""},
		"add one with a default": {func(s *scene) { s.add("note").Preset = true }, "wrong column_added"},
		"drop a column":          {func(s *scene) { s.drop("email") }, "wrong column_changed"},
		"rename a column":        {func(s *scene) { s.rename("email", "mail") }, "wrong column_changed"},
		"text to varchar":        {func(s *scene) { s.retype("email", pgtype.VarcharOID) }, ""},
		"text to json":           {func(s *scene) { s.retype("email", pgtype.JSONOID) }, "wrong column_changed"},
		"widen an integer": {func(s *scene) {
			s.retype("email", pgtype.Int4OID)
			s.poll()
			s.retype("email", pgtype.Int8OID)
			s.newFile()
		}, "suspect column_changed, suspect rewritten"},
		"rewrite":                 {func(s *scene) { s.alter("email"); s.newFile() }, "wrong rewritten"},
		"VACUUM FULL":             {(*scene).newFile, ""},
		"that or SET UNLOGGED":    {func(s *scene) { s.def.Implicit = true; s.newFile() }, "suspect maybe_unlogged"},
		"a streamed TRUNCATE":     {func(s *scene) { s.def.Implicit = true; s.newFile(); NoteTruncate(&s.stored, s.xid) }, ""},
		"rename and back":         {func(s *scene) { s.rename("email", "mail"); s.rename("mail", "email") }, ""},
		"rename, write and back":  {func(s *scene) { s.rename("email", "mail"); s.publish(); s.rename("mail", "email") }, "wrong column_changed"},
		"add, write and drop":     {func(s *scene) { s.add("note"); s.publish(); s.drop("note") }, "wrong column_changed"},
		"that and add it again":   {func(s *scene) { s.add("note"); s.publish(); s.drop("note"); s.add("note") }, "suspect column_changed"},
		"add a label":             {func(s *scene) { s.mood().Labels, s.mood().Versions = []string{"sad", "glad"}, []uint32{1, 2} }, ""},
		"rename a label":          {func(s *scene) { s.mood().Labels[0] = "blue" }, "wrong label_changed"},
		"a written label is gone": {func(s *scene) { s.writeLabel("glad") }, "wrong label_changed"},
		"create a partition":      {func(s *scene) { s.partition(); s.def.Leaves = append(s.def.Leaves, catalog.Leaf{OID: 3}) }, ""},
		"attach a partition": {func(s *scene) {
			s.partition()
			s.def.Leaves = append(s.def.Leaves, catalog.Leaf{OID: 3, Attached: true})
		}, "wrong partition_attached"},
		"detach a partition":    {func(s *scene) { s.partition(); s.def.Leaves = s.def.Leaves[:1] }, "wrong partition_left"},
		"truncate a partition":  {func(s *scene) { s.partition(); s.newFile() }, "wrong partition_changed"},
		"a written one is gone": {func(s *scene) { s.partition(); NoteLeaf(&s.stored, 3, s.next(), 1) }, "wrong partition_left"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			c.change(s)
			if got := s.poll(); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if got := s.poll(); got != "" {
				t.Errorf("the next poll finds %+v", got)
			}
		})
	}
}

func (s *scene) writeLabel(label string) {
	NewEnums(s.def.Layout(), nil).Note(&s.stored, row.Tuple{3: {Kind: row.Text, Text: []byte(label)}}, s.next())
}

func TestChangeIsJudgedByThePollThatSeesIt(t *testing.T) {
	s := newScene(t)
	s.writeLabel("glad")
	sees := s.facts.Sees
	s.facts.Sees = func(uint32) bool { return false }
	if got := s.poll(); got != "" {
		t.Errorf("an older poll finds %+v", got)
	}
	if s.facts.Sees = sees; s.poll() != "wrong label_changed" {
		t.Error("the next poll does not find it")
	}
}

func TestWhatMakesACursorMeaningless(t *testing.T) {
	for name, c := range map[string]struct {
		change             func(*scene)
		rekeyed, reordered bool
	}{
		"nothing":       {func(*scene) {}, false, false},
		"add a column":  {func(s *scene) { s.add("note") }, false, false},
		"drop a column": {func(s *scene) { s.drop("email") }, false, false},
		"another order": {func(s *scene) { s.def.Keys[0][0].Descending = true }, false, true},
		"another topic": {func(s *scene) { s.facts.Topic.Name = "other" }, true, false},
	} {
		s := newScene(t)
		c.change(s)
		if s.poll(); s.admitted.Rekeyed != c.rekeyed || s.admitted.Reordered != c.reordered {
			t.Errorf("%s: got %+v", name, s.admitted)
		}
	}
}

// The numbers are what the first release computes. If one changes, an upgrade reports
// or backfills tables that have not changed.
func TestFingerprintIsThatOfTheFirstRelease(t *testing.T) {
	mood := &sqltype.Type{OID: 20001, Class: sqltype.Enum, Labels: []string{"sad", "glad"}, Versions: []uint32{1, 2}}
	pair := &sqltype.Type{OID: 20002, Class: sqltype.Composite, Versions: []uint32{3, 4}, Fields: []sqltype.Column{
		{Name: "left", Type: &sqltype.Type{OID: 20003, Class: sqltype.Array, Elem: mood}}, {Name: "right", Type: &sqltype.Type{OID: pgtype.TextOID}},
	}}
	plan := Plan{
		Def: &catalog.Table{OID: 1, Membership: "1", Partitioned: true, Leaves: []catalog.Leaf{{OID: 2, File: 3}}, Columns: []catalog.Column{
			{Number: 1, Version: 700, Column: sqltype.Column{Name: "id", Type: &sqltype.Type{OID: pgtype.Int4OID}}},
			{Number: 3, Version: 701, Column: sqltype.Column{Name: "naïve", Type: &sqltype.Type{OID: pgtype.VarcharOID}}},
			{Number: 4, Version: 702, Column: sqltype.Column{Name: "pair", Type: pair}},
			{Number: 5, Version: 703, Column: sqltype.Column{Name: "mood", Type: mood}},
		}},
		Identity: catalog.Key{
			{Name: "id", Type: pgtype.Int4OID, Less: "OPERATOR(pg_catalog.<)"},
			{Name: "naïve", Type: pgtype.VarcharOID, Suffix: ` COLLATE pg_catalog."C"`, Less: "OPERATOR(pg_catalog.<)", Descending: true},
		},
	}
	want := offsets.Fingerprint{
		OID: 1, Membership: "1", Key: 0x8fe5dc18, Order: 0xc9d6ffc4, Altered: 0xc05c4d5a, Files: map[uint32]uint32{2: 3}, Partitioned: true, Partial: true,
		Columns: []uint32{0xde5f7241, 0xf1e987f3, 0xfcf8babc, 0x26a7d6d0}, Labels: []uint32{0x5f43bd58, 0x93e71ade, 0x53f1f5db, 0x923661e2},
	}
	if got, _ := plan.fingerprint(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}
