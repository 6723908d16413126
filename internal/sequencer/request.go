package sequencer

import (
	"context"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/offsets"
)

// Request takes an operator's order, to be served between transactions.
func (s *Sequencer) Request(ctx context.Context, r offsets.Request) {
	s.step(ctx, func() error {
		s.requests = append(s.requests, r)
		return nil
	})
}

func (s *Sequencer) serveRequests() error {
	for ; len(s.requests) > 0; s.requests = s.requests[1:] {
		r := s.requests[0]
		s.out.put(s.Store.Served(r))
		if err := s.serve(r); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sequencer) serve(r offsets.Request) error {
	switch r.Action {
	case offsets.Backfill, offsets.Prune, offsets.Repair:
		return s.serveBackfill(r)
	case offsets.Cancel:
		return s.serveCancel(r)
	case offsets.Pause, offsets.Resume:
		s.control.Paused = r.Action == offsets.Pause
	case offsets.PauseBackfill, offsets.ResumeBackfill:
		s.control.BackfillPaused = r.Action == offsets.PauseBackfill
	default:
		s.Log.Warn("ignored a request that is damaged, wrongly signed or of a later version")
		return nil
	}
	s.Log.Info("request served", "action", r.Action)
	if s.control.Paused || s.control.BackfillPaused {
		s.dropJob()
	}
	s.out.put(s.Store.Control(s.control))
	return nil
}

func (s *Sequencer) serveBackfill(r offsets.Request) error {
	for _, name := range r.Tables {
		t := s.tables.byName[name]
		if t == nil || t.stored.Idle {
			s.Log.Warn("ignored a request for a table that is not delivered", "action", r.Action)
			continue
		}
		s.Log.Info("request served", "action", r.Action, "table", name)
		// A table without a key starts with a t, which does the work of a repair.
		keyed := len(t.stored.Key) > 0
		if keyed && r.Action == offsets.Repair {
			s.wanted = append(s.wanted, offsets.Entry{TableName: name, Repair: true})
		} else {
			s.want(name, keyed && (r.Action == offsets.Prune || t.stored.NeedsBackfill != ""))
		}
	}
	return s.reviewed()
}

func (s *Sequencer) serveCancel(r offsets.Request) error {
	cancelled := map[config.TableName]bool{}
	for _, name := range r.Tables {
		cancelled[name] = true
	}
	found := false
	for _, t := range s.tables.inOrder() {
		if name := t.stored.Name; t.entries > 0 && (len(r.Tables) == 0 || cancelled[name]) {
			s.Log.Info("request served", "action", r.Action, "table", name)
			cancelled[name], found = true, true
			if !t.stored.Copied { // else the topic is as whole as it was
				t.stored.NeedsBackfill = "its backfill was cancelled"
				s.save(t)
			}
		}
	}
	if !found {
		return nil
	}
	return s.replan(cancelled)
}
