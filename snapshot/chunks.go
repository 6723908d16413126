package snapshot

import (
	"cmp"
	"context"
	"strings"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/offsets"
)

// usualRow is what a row is taken to count for before any has been read.
const usualRow = rowOverhead + 200

// readChunks reads a range of keys. One without an end stops at the key that is the
// table's last now: any later row comes by the stream.
func (r *Reader) readChunks(ctx context.Context, job Job) error {
	end := job.End
	if end == nil {
		last, err := readPage(ctx, &r.session, job.Table, selectEnd(job.Table, job.Key))
		if err != nil {
			return err
		}
		if len(last.rows) == 0 {
			return r.deliver(ctx, job, &Chunk{Kind: Rows, Snapshot: last.snapshot, High: last.high, Last: true})
		}
		end = texts(last.rows[0].Unpack(nil))
	}
	if !job.Continues || r.limit == 0 {
		r.limit = min(r.most, r.aim/usualRow)
	}
	for span := newRange(job.Key, job.After, end); span.shared >= 0; {
		if err := r.open(ctx); err != nil {
			return err
		}
		chunk, more, err := r.readChunk(ctx, job, span)
		if err != nil {
			return err
		}
		if chunk.Bound != nil {
			span.after = chunk.Bound
		}
		if span.shared--; more {
			span = newRange(job.Key, span.after, end)
		}
		chunk.Last = span.shared < 0
		if err := r.deliver(ctx, job, chunk); err != nil {
			return err
		}
	}
	return nil
}

// readChunk reads the start of a range, and reports whether there may be more in it.
func (r *Reader) readChunk(ctx context.Context, job Job, span keyRange) (chunk *Chunk, more bool, err error) {
	// Where rows are filtered, a limit on those found is none on those examined.
	var stop []string
	if len(job.Where) > 0 || job.Table.Filter != "" {
		nth, err := readPage(ctx, &r.session, job.Table, selectNth(job.Table, job.Key, span, r.config.Backfill.ChunkRows, job.narrowing()))
		if err != nil {
			return nil, false, err
		}
		if len(nth.rows) > 0 {
			stop = texts(nth.rows[0].Unpack(nil))
			span.end = stop
		}
	}
	s := selectChunk(job.Table, job.Key, job.Excluded, span, r.limit, job.Where...)
	p, err := readInto(ctx, &r.session, job.Table, s, pile{aim: r.aim, draft: job.Draft})
	if err == nil {
		err = p.checkKeys(job)
	}
	if err != nil {
		return nil, false, err
	}
	chunk, more = p.chunk(), p.cut || len(p.rows) == r.limit
	switch {
	case stop != nil && !more:
		chunk.Bound, more = stop, true
	case len(p.rows) > 0:
		chunk.Bound = job.BoundOf(p.rows[len(p.rows)-1].Unpack(nil))
	}
	if len(p.rows) > 0 {
		r.limit = p.fitting(r.most)
	}
	return chunk, more, nil
}

// checkKeys refuses a row whose key was among the values left out, since no read could
// go on after it. A key fits in an index entry, so that takes very many large columns.
func (p *page) checkKeys(job Job) error {
	if p.bytes <= row.MaxBytes {
		return nil
	}
	// A page is cut off after a row of that size.
	for _, v := range p.rows[len(p.rows)-1].Unpack(nil).Pick(job.Table.Indexes(job.Key)) {
		if v.Kind == row.TooLarge {
			return fault.New(fault.RecordTooLarge, "a row of %s is above pgsource's limit of %d bytes, and its key is one of its largest values, so the backfill cannot continue past it", job.Table.Name, row.MaxBytes).
				Fix("shrink the row, or add its large columns to exclude_columns")
		}
	}
	return nil
}

// checkBounds returns the failure of a read, unless the job's stored bounds are its
// cause. The server parses them by themselves, so that the fault of a row is never taken
// for the token's.
func (r *Reader) checkBounds(ctx context.Context, job Job, failure error) error {
	if !unparsable(failure) {
		return failure
	}
	var s statement
	bounds := []string{"true"}
	for _, bound := range [][]string{job.After, job.End} {
		if bound != nil {
			bounds = append(bounds, s.bindKey(job.Key, bound)...)
		}
	}
	s.sql = "SELECT " + strings.Join(bounds, ", ")
	_, err := readPage(ctx, &r.session, job.Table, s)
	if unparsable(err) {
		return offsets.ProgressInvalid()
	}
	return cmp.Or(err, failure)
}
