package compare

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/pgsource/pgsource/internal/compare/diff"
	"github.com/pgsource/pgsource/internal/engine/tables"
	"github.com/pgsource/pgsource/internal/kafka"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/record"
	"github.com/pgsource/pgsource/snapshot"
)

// subject is a table and its topic. One goroutine uses it: another takes a copy.
type subject struct {
	// job names the two.
	job       snapshot.Job
	hasher    *diff.Hasher
	encoder   *record.Encoder
	canonical func(record.Image)
	// keyForm is the schema that every key starts with, and keyAt where its columns are.
	keyForm []byte
	keyAt   []int
	// lead starts the key of each entry, to tell the tables of a group apart.
	lead []byte
}

func newSubject(ctx context.Context, format *record.Format, plan *tables.Plan, partitions int32, hasher *diff.Hasher) (*subject, error) {
	encoder, err := format.Encoder(ctx, plan.Layout())
	if err != nil {
		return nil, err
	}
	return &subject{
		job: plan.Job(partitions), hasher: hasher, encoder: encoder, canonical: encoder.Canonical(),
		keyForm: []byte(encoder.KeyForm()), keyAt: plan.Def.Indexes(plan.Identity),
	}, nil
}

func (s *subject) keyless() bool { return s.job.Key == nil }

// digest reduces a row, in dst's memory. It uses the image up.
func (s *subject) digest(dst diff.Digest, image record.Image) diff.Digest {
	s.canonical(image)
	return s.hasher.Digest(dst, image)
}

// partition is where a key belongs.
func (s *subject) partition(key []byte) int32 {
	return kafka.Partition(key, s.job.Partitions)
}

// The byte after the lead of an entry's key says whether the key's schema was left out. A key
// that cannot be encoded has the text of its columns after noKey.
const wholeKey, shortKey, noKey = 0, 1, 2

func (s *subject) entryKey(dst []byte, kind byte, rest []byte) []byte {
	return append(append(append(dst[:0], s.lead...), kind), rest...)
}

func (s *subject) shorten(dst, key []byte) []byte {
	if rest, ok := bytes.CutPrefix(key, s.keyForm); ok {
		return s.entryKey(dst, shortKey, rest)
	}
	return s.entryKey(dst, wholeKey, key)
}

func (s *subject) restore(key []byte) []byte {
	if key = key[len(s.lead):]; key[0] == shortKey {
		return slices.Concat(s.keyForm, key[1:])
	}
	return slices.Clone(key[1:])
}

// appendText appends the text of a row's key columns. PostgreSQL's has no NUL.
func (s *subject) appendText(dst []byte, t row.Tuple) []byte {
	for _, at := range s.keyAt {
		dst = append(append(dst, t[at].Text...), 0)
	}
	return dst
}

// suspect prefers the server's own text, since some formats round their keys.
func (s *subject) suspect(e diff.Entry) snapshot.Suspect {
	key := s.restore(e.Key)
	suspect := snapshot.Suspect{
		Ghost: snapshot.Ghost{Key: key, Partition: e.Partition}, Listed: e.Count > 0 || e.Voided, Misplaced: e.Partition != s.partition(key),
	}
	if len(e.Text) > 0 {
		suspect.Text = strings.Split(string(e.Text[:len(e.Text)-1]), "\x00")
	} else {
		suspect.Text, _ = s.encoder.KeyText(key)
	}
	return suspect
}

// selection confines a job to the keys of a pile.
func (s *subject) selection(keys iter.Seq2[diff.Entry, error]) *snapshot.Selection {
	return &snapshot.Selection{AppendKey: s.encoder.AppendKey, Suspects: func(yield func(snapshot.Suspect, error) bool) {
		for e, err := range keys {
			if err != nil {
				yield(snapshot.Suspect{}, err)
				return
			}
			if !yield(s.suspect(e), nil) {
				return
			}
		}
	}}
}
