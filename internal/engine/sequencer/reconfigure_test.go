package sequencer

import (
	"testing"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/wal"
)

// These tests restart with another file, while the slot has changes from before.

// restartBehind opens an epoch whose first poll is past a transaction, feeds that, and
// returns what is committed.
func (r *rig) restartBehind(changes ...wal.Message) string {
	input := r.transaction(changes...)
	r.lsn += 10
	for r.open().answerAll(); input != nil && r.Err() == nil; r.answerAll() {
		input = r.Feed(input)
	}
	return r.commit()
}

var (
	truncateA  = wal.Message{Kind: wal.Truncate, Table: tableA, Tables: []uint32{tableA}}
	unreadable = fault.New(fault.SnapshotFailed, "the role may not read it")
)

func TestTableThatLeavesASharedTopicDoesNotTruncateIt(t *testing.T) {
	for name, c := range map[string]struct {
		alter func(*rig)
		want  string
	}{
		"unreadable":     {func(r *rig) { r.defs[0].Unreadable = unreadable }, "c a1, t a"},
		"with a problem": {func(r *rig) { r.defs[0].Problem = unreadable }, ""},
		"dropped":        {func(r *rig) { r.defs = nil }, ""},
	} {
		r := newRig(t).sharing("x", "y")
		r.options.Config.Records.Truncate = config.TruncateEmit
		r.copied()
		r.options.Config.Overrides = nil
		c.alter(r)
		equal(t, name, r.restartBehind(insert(tableA, 1), truncateA), c.want)
	}
}

func TestFormerOutboxSendsNoChangeToItsEventsTopic(t *testing.T) {
	r := newRig(t)
	r.options.Config.Overrides = map[config.TableName]config.Table{nameOf(tableA): {Outbox: &config.Outbox{Topic: "events", Payload: "id"}, SkipBackfill: true}}
	r.copied()
	r.options.Config.Overrides, r.defs = nil, nil
	equal(t, "records", r.restartBehind(insert(tableA, 1)), "")
}

// Such a table stays in the publication, so nothing would repair what went out meanwhile.
func TestFileThatIsRefusedAndRevertedLosesNoChange(t *testing.T) {
	r := newRig(t)
	r.options.Config.Tables = []config.Pattern{{Name: nameOf(tableA)}}
	r.copied()
	r.options.Config.Overrides = map[config.TableName]config.Table{nameOf(tableA): {Operations: []config.Operation{config.OperationDelete}, Where: "wrong"}}
	r.defs[0].Problem = fault.New(fault.PublicationInvalid, "its `where` is refused")
	before := r.ledger.State().Position.LSN
	r.restartBehind(insert(tableA, 1), wal.Message{Kind: wal.Delete, Table: tableA, Old: rowOf(2)})
	r.keepalive()
	equal(t, "halt", fault.Is(r.Err(), fault.PublicationInvalid), true)
	equal(t, "position", r.ledger.State().Position.LSN, before)
}
