package sequencer

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/offsets"
)

// want asks the next token for a backfill of a table, and perhaps a repair after it.
func (s *Sequencer) want(name config.TableName, repair bool) {
	s.wanted = append(s.wanted, offsets.Entry{TableName: name})
	if repair {
		s.wanted = append(s.wanted, offsets.Entry{TableName: name, Repair: true})
	}
}

// replan makes a new token of what remains, less the cancelled tables, and of what
// is wanted. The current table goes on undisturbed unless it is among these.
func (s *Sequencer) replan(cancelled map[config.TableName]bool) error {
	added := make(map[offsets.Entry]bool, len(s.wanted))
	s.wanted = slices.DeleteFunc(s.wanted, func(e offsets.Entry) bool {
		repeated := added[e]
		added[e] = true
		return repeated
	})
	entries := slices.DeleteFunc(slices.Clone(s.token.Remaining()), func(e offsets.Entry) bool { return added[e] || cancelled[e.TableName] })
	current, started := s.token.Current()
	goesOn := started && len(entries) > 0 && entries[0] == current
	entries, s.wanted = append(entries, s.wanted...), nil

	pending := entries
	if goesOn {
		pending = entries[1:]
	}
	keyless := func(e offsets.Entry) int {
		if t := s.tables.byName[e.TableName]; t != nil && len(t.stored.Key) == 0 {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(pending, func(a, b offsets.Entry) int { return keyless(a) - keyless(b) })

	token := offsets.NewToken(s.token.ID()+1, s.at.LSN, entries)
	if goesOn {
		token = token.Next().Advance(s.token.Bound(), s.token.Rows())
	} else {
		s.leaveTable()
	}
	s.token, s.at.Token = token, token.ID()
	s.tables.count(token)
	return cmp.Or(s.saveToken(s.Store.Plan(token)), s.saveCursor())
}

// saveCursor follows each change of the token.
func (s *Sequencer) saveCursor() error { return s.saveToken(s.Store.Cursor(s.token)) }

func (s *Sequencer) saveToken(part *kgo.Record) error {
	if len(part.Value) > offsets.MaxValueBytes {
		return fault.New(fault.SnapshotFailed, "the progress token has %d bytes, above the limit of %d", len(part.Value), offsets.MaxValueBytes).
			Fix("split the tables over several connectors")
	}
	s.out.put(part)
	return nil
}
