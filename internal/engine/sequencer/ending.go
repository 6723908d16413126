package sequencer

import "github.com/pgsource/pgsource/wal"

// ending is the two ways in which a sequencer stops at a place in the stream.
type ending struct {
	// halt, if set, is returned once the stream has reached haltAt.
	halt   error
	haltAt *goal

	drain bool
	// drained is nil while there is a backfill to finish.
	drained *goal
}

// goal is a watermark, and perhaps a poll to apply. Both come as answers.
type goal struct {
	at   wal.LSN
	poll uint64
}

func (s *Sequencer) askWatermark(g *goal) {
	q := new(TakeWatermark)
	q.then = onSuccess(func() { g.at = q.LSN })
	s.ask(q)
}

func (s *Sequencer) met(g *goal) bool {
	return g.at != 0 && s.pos.reached(g.at) && s.polls.applied >= g.poll
}

// haltLater ends the backfill now, and stops once all that is committed by now has
// been delivered.
func (s *Sequencer) haltLater(cause error) {
	s.backfill.dropJobs()
	s.backfill.ended, s.ending.halt, s.ending.haltAt = true, cause, new(goal)
	s.askWatermark(s.ending.haltAt)
}

func (s *Sequencer) checkEnd() error {
	switch e := &s.ending; {
	case e.halt != nil:
		if s.met(e.haltAt) {
			return e.halt
		}
	case !e.drain:
	case !s.backfill.token.IsComplete() || s.polls.latest.unpublished || s.checks.busy() || s.removals.busy() || s.tables.joining():
		e.drained = nil
	case e.drained == nil:
		g := new(goal)
		e.drained = g
		s.polls.request(0, func(poll *Poll) {
			g.poll = poll.Serial
			s.askWatermark(g)
		})
	case s.met(e.drained) && !s.polls.urgent:
		s.tables.mark()
		return ErrDrained
	}
	return nil
}
