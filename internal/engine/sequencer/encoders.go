package sequencer

import (
	"github.com/pgsource/pgsource/internal/record"
)

// encoders compiles encoders, once the schema registry has their schemas.
type encoders struct {
	*shared
	format     *record.Format
	registered map[record.Schema]Registration
	// asked has the schemas that a question is about, and next those for the next one.
	asked map[record.Schema]bool
	next  []record.Schema
}

func newEncoders(s *shared) encoders {
	return encoders{
		shared: s, format: record.NewFormat(s.config, s.pos.at.Source.Database),
		registered: map[record.Schema]Registration{}, asked: map[record.Schema]bool{},
	}
}

// registrar gives the bytes that start a record with a schema.
type registrar = func(record.Schema) (string, error)

func (e *encoders) compile(t record.Table) (*record.Encoder, error) { return e.compileFor(e.format, t) }

func (e *encoders) compileFor(format *record.Format, t record.Table) (*record.Encoder, error) {
	return compileWith(e, func(registered registrar) (*record.Encoder, error) { return format.Compile(t, registered) })
}

// compileWith compiles any kind of encoder.
func compileWith[E any](e *encoders, compile func(registrar) (*E, error)) (*E, error) {
	missing := false
	encoder, err := compile(func(s record.Schema) (string, error) {
		r, found := e.registered[s]
		if r.Refusal != nil {
			delete(e.registered, s) // a table that is tried again asks again
			return "", r.Refusal
		}
		if !found && !e.asked[s] {
			e.asked[s], e.next = true, append(e.next, s)
		}
		missing = missing || !found
		return r.Prefix, nil
	})
	if err == nil && missing {
		return nil, errLater
	}
	return encoder, err
}

// flush asks for all that compile has missed, in one question.
func (e *encoders) flush() {
	if len(e.next) == 0 {
		return
	}
	q := &RegisterSchemas{Schemas: e.next}
	e.next = nil
	q.then = onSuccess(func() {
		for _, s := range q.Schemas {
			e.registered[s] = q.Registered[s]
			delete(e.asked, s)
		}
	})
	e.ask(q)
}
