package sequencer

import (
	"cmp"
	"maps"

	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/kafka"
)

// topics is the latest word on each data topic.
type topics struct {
	*shared
	known map[string]Provided
	// deleted has those that a poll has found missing, until they are provided again.
	deleted map[string]bool
	// asked has those that a question is about. next is the question being put together.
	asked map[string]bool
	next  *ProvideTopics
}

func newTopics(s *shared) topics {
	return topics{shared: s, known: map[string]Provided{}, deleted: map[string]bool{}, asked: map[string]bool{}}
}

// update takes the topics of a poll. Those that Kafka has refused get another try.
func (ts *topics) update(polled map[string]kafka.Topic) {
	maps.DeleteFunc(ts.known, func(_ string, p Provided) bool { return p.Refusal != nil })
	for name, topic := range polled {
		if topic.Name == "" {
			delete(ts.known, name)
			ts.deleted[name] = true
		} else if p, found := ts.known[name]; found {
			p.Topic = topic
			ts.known[name] = p
		}
	}
}

// get returns a topic, which spec creates if need be. With measure, it says whether the
// topic had records when this epoch first asked for it.
func (ts *topics) get(name string, spec func() kafka.TopicSpec, measure bool) (Provided, error) {
	if p, found := ts.known[name]; found {
		return p, nil
	}
	if !ts.asked[name] {
		if ts.next == nil {
			ts.next = &ProvideTopics{Measure: map[string]bool{}}
		}
		ts.asked[name], ts.next.Measure[name], ts.next.Specs = true, measure, append(ts.next.Specs, spec())
	}
	return Provided{}, errLater
}

// flush asks for all that get has missed, in one question.
func (ts *topics) flush() {
	q := ts.next
	if ts.next = nil; q == nil {
		return
	}
	q.then = onSuccess(func() {
		for _, spec := range q.Specs {
			ts.known[spec.Name] = q.Topics[spec.Name]
			delete(ts.asked, spec.Name)
			delete(ts.deleted, spec.Name)
		}
	})
	ts.ask(q)
}

// provideOwn halts if one of the topics that are no table's cannot be had.
func (ts *topics) provideOwn() (later error) {
	for _, own := range tables.OwnTopics(ts.config) {
		topic, err := ts.get(own.Name, func() kafka.TopicSpec { return own.TopicSpec }, false)
		if problem := cmp.Or(topic.Refusal, own.Problem(topic.Topic)); problem != nil {
			return problem
		}
		later = cmp.Or(later, err)
	}
	return later
}
