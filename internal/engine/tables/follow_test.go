package tables

import (
	"reflect"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/offsets"
)

func TestFollow(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   Need
	}{
		"nothing":                {func(*scene) {}, Nothing},
		"a change":               {(*scene).publish, Nothing},
		"a new table":            {func(s *scene) { s.stored = offsets.Table{Idle: true} }, Copy},
		"recreated":              {func(s *scene) { s.def.OID++ }, Void},
		"another key":            {func(s *scene) { s.def.Keys[0][0].Name = "email" }, Void},
		"a better key beside it": {func(s *scene) { s.def.Keys = []catalog.Key{{{Name: "email"}}, s.def.Keys[0]} }, Nothing},
		"published again":        {func(s *scene) { s.def.Membership = "2" }, Prune},
		"back after being idle":  {func(s *scene) { s.stored.Idle = true }, Prune},
		"another topic":          {func(s *scene) { s.facts.Topic.Name = "other" }, Prune},
		"another table's topic":  {func(s *scene) { s.facts.Topic.Name, s.facts.TopicTaken = "other", true }, Void},
		"its topic was deleted":  {func(s *scene) { s.facts.Topic.ID = "other" }, Copy},
		"a column is excluded":   {func(s *scene) { s.exclude("password") }, Prune},
		"taken as found":         {func(s *scene) { s.drop("email"); s.stored.Catalog = offsets.Fingerprint{} }, Nothing},
		"add a column":           {func(s *scene) { s.add("note"); s.publish() }, Nothing},
		"add one with a default": {func(s *scene) { s.add("note").Preset = true }, Changed},
		"drop a column":          {func(s *scene) { s.drop("email") }, Changed},
		"rename a column":        {func(s *scene) { s.rename("email", "mail") }, Changed},
		"text to varchar":        {func(s *scene) { s.retype("email", pgtype.VarcharOID) }, Nothing},
		"text to json":           {func(s *scene) { s.retype("email", pgtype.JSONOID) }, Changed},
		"widen an integer": {func(s *scene) {
			s.retype("email", pgtype.Int4OID)
			s.poll()
			s.retype("email", pgtype.Int8OID)
			s.newFile()
		}, Doubtful},
		"rewrite":                 {func(s *scene) { s.alter("email"); s.newFile() }, Changed},
		"VACUUM FULL":             {(*scene).newFile, Nothing},
		"that or SET UNLOGGED":    {func(s *scene) { s.def.Implicit = true; s.newFile() }, Unlikely},
		"a streamed TRUNCATE":     {func(s *scene) { s.def.Implicit = true; s.newFile(); NoteTruncate(&s.stored, s.xid) }, Nothing},
		"rename and back":         {func(s *scene) { s.rename("email", "mail"); s.rename("mail", "email") }, Nothing},
		"rename, write and back":  {func(s *scene) { s.rename("email", "mail"); s.publish(); s.rename("mail", "email") }, Changed},
		"add, write and drop":     {func(s *scene) { s.add("note"); s.publish(); s.drop("note") }, Changed},
		"that and add it again":   {func(s *scene) { s.add("note"); s.publish(); s.drop("note"); s.add("note") }, Doubtful},
		"add a label":             {func(s *scene) { s.mood().Labels, s.mood().Versions = []string{"sad", "glad"}, []uint32{1, 2} }, Nothing},
		"rename a label":          {func(s *scene) { s.mood().Labels[0] = "blue" }, Changed},
		"a written label is gone": {func(s *scene) { s.writeLabel("glad") }, Changed},
		"create a partition":      {func(s *scene) { s.partition(); s.def.Leaves = append(s.def.Leaves, catalog.Leaf{OID: 3}) }, Nothing},
		"attach a partition": {func(s *scene) {
			s.partition()
			s.def.Leaves = append(s.def.Leaves, catalog.Leaf{OID: 3, Attached: true})
		}, Changed},
		"detach a partition":    {func(s *scene) { s.partition(); s.def.Leaves = s.def.Leaves[:1] }, Changed},
		"truncate a partition":  {func(s *scene) { s.partition(); s.newFile() }, Changed},
		"a written one is gone": {func(s *scene) { s.partition(); NoteLeaf(&s.stored, 3, s.next(), 1) }, Changed},

		"during a backfill, nothing":       {func(s *scene) { s.facts.Backfilling = true }, Nothing},
		"during a backfill, add a column":  {func(s *scene) { s.facts.Backfilling = true; s.add("note") }, Copy},
		"during a backfill, another order": {func(s *scene) { s.facts.Backfilling, s.def.Keys[0][0].Descending = true, true }, Copy},
		"during a backfill, drop a column": {func(s *scene) { s.facts.Backfilling = true; s.drop("email") }, Prune},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			c.change(s)
			if got := s.poll(); got.Need != c.want {
				t.Errorf("got %+v, want need %d", got, c.want)
			}
			if got := s.poll(); got.Need != Nothing {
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
	if got := s.poll(); got.Need != Nothing {
		t.Errorf("an older poll finds %+v", got)
	}
	if s.facts.Sees = sees; s.poll() != (Verdict{Changed, labelChanged}) {
		t.Error("the next poll does not find it")
	}
}

func TestAnotherCountOfPartitionsHalts(t *testing.T) {
	s := newScene(t)
	s.facts.Topic.Partitions++
	if _, _, err := Follow(s.stored, s.plan(), s.facts); !fault.Is(err, fault.PartitionsChanged) {
		t.Errorf("got %v", err)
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
