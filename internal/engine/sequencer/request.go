package sequencer

import (
	"cmp"
	"slices"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/offsets"
)

// cancelled is the cause for which a table with half a backfill is reported.
const cancelled = "its backfill was cancelled"

// Request takes an operator's order, to be served between transactions.
func (s *Sequencer) Request(r offsets.Request) {
	s.step(func() error {
		s.requests = append(s.requests, r)
		return nil
	})
}

// paused reports whether the backfill is paused, and with it all other reads of tables and topics.
func (s *shared) paused() bool { return s.control.Paused || s.control.BackfillPaused }

func (s *Sequencer) serveRequests() error {
	for ; len(s.requests) > 0; s.requests = s.requests[1:] {
		r := s.requests[0]
		s.out.put(s.store.Served(r))
		if err := s.serve(r); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sequencer) serve(r offsets.Request) error {
	switch r.Action {
	case offsets.Backfill, offsets.BackfillWhere, offsets.Prune, offsets.Repair:
		return s.backfill.serve(r)
	case offsets.Cancel:
		return s.backfill.cancel(r)
	case offsets.Pause, offsets.Resume:
		s.control.Paused = r.Action == offsets.Pause
	case offsets.PauseBackfill, offsets.ResumeBackfill:
		s.control.BackfillPaused = r.Action == offsets.PauseBackfill
	default:
		s.log.Warn("ignored a request that is damaged, wrongly signed or of a later version")
		return nil
	}
	s.log.Info("request served", "action", r.Action)
	if s.paused() {
		s.backfill.dropJobs()
	}
	s.out.put(s.store.Control(s.control))
	return nil
}

func (b *backfill) serve(r offsets.Request) error {
	conditions := b.storedConditions()
	for _, name := range r.Tables {
		t := b.tables.byName[name]
		if t == nil || t.stored.Idle {
			b.log.Warn("ignored a request for a table that is not delivered", "action", r.Action)
			continue
		}
		if t.route.Outbox {
			b.log.Warn("ignored a request for an outbox, since it would repeat events", "action", r.Action, "table", name)
			continue
		}
		b.log.Info("request served", "action", r.Action, "table", name)
		if t.stored.History.Declined != "" {
			t.stored.History.Declined = ""
			b.tables.save(t)
		}
		if r.Action == offsets.BackfillWhere {
			b.wantChosen(t, r, conditions)
			continue
		}
		// The request replaces what the connector meant to do, and may be cancelled.
		if t.stored.NeedsBackfill == "" && (t.stored.Check != "" || b.owes(t)) {
			t.stored.NeedsBackfill = cmp.Or(t.stored.Check, "a repair was under way")
			b.tables.save(t)
		}
		// A table without a key starts with a truncate record, which does the work of a repair.
		doubted := t.stored.NeedsBackfill != ""
		b.tables.want(t, r.Action != offsets.Repair || !t.keyed(), t.keyed() && (r.Action != offsets.Backfill || doubted))
	}
	return b.follow()
}

func (b *backfill) cancel(r offsets.Request) error {
	chosen := map[config.TableName]bool{}
	for _, name := range r.Tables {
		chosen[name] = true
	}
	found := false
	for _, t := range b.tables.inOrder() {
		stored := &t.stored
		if t.route.Outbox && t.entries == 0 && chosen[stored.Name] {
			b.tables.clearOutbox(t)
		}
		if t.entries == 0 && stored.Check == "" && stored.History.Declined == "" || len(r.Tables) > 0 && !chosen[stored.Name] {
			continue
		}
		b.log.Info("request served", "action", r.Action, "table", stored.Name)
		stored.NeedsBackfill, stored.Check, stored.History.Declined = cmp.Or(stored.Check, stored.NeedsBackfill), "", ""
		if t.entries > 0 {
			chosen[stored.Name], found = true, true
			b.tables.unpark(t)
			// Otherwise the topic is as whole as it was.
			if !stored.Copied && t.wholes > 0 || b.owes(t) {
				stored.NeedsBackfill, stored.History.Unfilled = cancelled, nil
			}
		}
		b.tables.save(t)
	}
	if !found {
		return nil
	}
	return b.replan(chosen)
}

// owes reports whether a table has an entry that the connector made, and relies on.
func (b *backfill) owes(t *table) bool {
	return t.entries > t.copies && slices.ContainsFunc(b.token.Remaining(), func(e offsets.Entry) bool {
		return e.TableName == t.stored.Name && (e.Optional || e.Refill || e.DeletesOnly)
	})
}
