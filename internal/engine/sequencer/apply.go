package sequencer

import "errors"

// Observe takes a poll that was made by timer.
func (s *Sequencer) Observe(poll *Poll) {
	s.step(func() error {
		s.observe(poll)
		return nil
	})
}

func (s *Sequencer) observe(poll *Poll) {
	if s.polls.add(poll) {
		s.topics.update(poll.Topics)
		s.changes.waiting = false
	}
}

// reviewUrgent applies at once what has no place in the stream: tables that are new to
// us, and changes of the configuration or in Kafka. Nothing is delivered before this has
// been done for the first poll.
func (s *Sequencer) reviewUrgent() error {
	if !s.polls.urgent || s.polls.waiting {
		return nil
	}
	done, err := s.afterReview(s.tables.reviewUrgent(s.polls.latest))
	if done {
		s.polls.urgent, s.polls.started, s.tables.firstRun = false, true, false
	}
	return err
}

// applyPolls applies the polls that the stream has reached. Only then is progress
// through other tables' WAL stored: a dropped publication looks just like that.
func (s *Sequencer) applyPolls() error {
	for poll := s.polls.due(); poll != nil && !s.polls.waiting; poll = s.polls.due() {
		if problem := poll.Problem(s.config, false); problem != nil {
			return problem
		}
		if done, err := s.afterReview(s.tables.reviewAll(poll)); !done {
			return err
		}
		s.polls.pop()
		s.checks.schedule()
		if s.pos.at.LSN > s.pos.durable.LSN || !s.polls.stored {
			s.polls.stored = true
			s.tables.mark()
		}
		if s.tables.mustReconnect() {
			s.tables.mark()
			return ErrReconnect
		}
	}
	return nil
}

// afterReview has the backfill follow a round of reviews, and reports whether the round
// was complete. If not, it is made again after the next answer.
func (s *Sequencer) afterReview(result error) (done bool, err error) {
	if s.polls.waiting = errors.Is(result, errLater); result != nil && !s.polls.waiting {
		return false, result
	}
	err = s.backfill.follow()
	return result == nil && err == nil, err
}
