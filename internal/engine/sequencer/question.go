package sequencer

import (
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/sqltype"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/snapshot"
	"github.com/pgsource/pgsource/wal"
)

// Question is one of the types below. The caller fills in its answer, on any goroutine
// and at any time, and gives it back with Answer.
type Question interface{ answered(error) error }

// then is what the sequencer does with an answer.
type then func(error) error

func (f then) answered(err error) error { return f(err) }

// onSuccess is for a question whose failure stops the sequencer.
func onSuccess(f func()) then {
	return func(err error) error {
		if err == nil {
			f()
		}
		return err
	}
}

// PollCatalog asks for a poll that begins now, and sees a transaction. 0 is none.
type PollCatalog struct {
	then
	XID uint32

	Poll *Poll
}

// ProvideTopics asks for topics, which are created if they are missing. Its answer must
// not overtake a poll, nor be overtaken by one.
type ProvideTopics struct {
	then
	Specs []kafka.TopicSpec
	// Measure names those for which Provided.HasRecords is wanted.
	Measure map[string]bool

	Topics map[string]Provided
}

// Provided is a topic, or why there is none.
type Provided struct {
	kafka.Topic
	HasRecords bool
	Refusal    *fault.Halt
}

// RegisterSchemas asks for record.Format.Register of each schema.
type RegisterSchemas struct {
	then
	Schemas []record.Schema

	Registered map[record.Schema]Registration
}

// Registration is the bytes that start a record with a schema, or why there are none.
type Registration struct {
	Prefix  string
	Refusal *fault.Halt
}

// LoadTypes asks for types, some of which may have been dropped. Names has what the
// stream called them.
type LoadTypes struct {
	then
	OIDs  []uint32
	Names map[uint32]wal.TypeName

	Types map[uint32]*sqltype.Type
}

// FillValues asks for TOAST values. An answer with no row makes the sequencer ask again,
// unless it says Locked: the changes then go out with placeholders.
type FillValues struct {
	then
	Fill snapshot.Fill

	Filled snapshot.Filled
}

// TakeWatermark asks for wal.Watermark.
type TakeWatermark struct {
	then

	LSN wal.LSN
}

func (s *shared) ask(q Question) { s.questions = append(s.questions, q) }

// Questions returns those that are new since the last call.
func (s *Sequencer) Questions() []Question {
	s.topics.flush()
	s.encoders.flush()
	questions := s.questions
	s.questions = nil
	return questions
}

// Answer takes back a question, with its answer filled in or with why there is none.
func (s *Sequencer) Answer(q Question, err error) {
	s.step(func() error {
		s.changes.waiting, s.polls.waiting, s.backfill.waiting = false, false, false
		return q.answered(err)
	})
}
