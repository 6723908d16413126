package snapshot

import (
	"context"
	"errors"

	"github.com/hashicorp/go-hclog"
	"github.com/jackc/pgerrcode"
	"golang.org/x/time/rate"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres"
	"github.com/pgsource/pgsource/internal/postgres/row"
	"github.com/pgsource/pgsource/internal/postgres/standby"
)

// Reader runs jobs, one at a time, on a connection of its own.
type Reader struct {
	config  *config.Connector
	session postgres.Session
	// standby is nil unless the rows are read on one.
	standby *standby.Link
	log     hclog.Logger
	gate    <-chan struct{}
	out     chan<- *Chunk
	limiter *rate.Limiter
	// most is the most rows in a chunk.
	most int
	// aim is the size of a chunk, in the bytes that a pile counts.
	aim int
	// limit is how many rows made such a chunk of the last table to be read by key.
	limit int
}

// PendingBytes is the Chunk.Bytes that a connector's readers may have pending. Each has an
// equal share, so that none can keep another waiting.
const PendingBytes = 24 << 20

// NewReader returns a reader of the server with that postgres.ServerID. It takes a value
// from gate before each read, and delivers to out. That channel has no buffer, so a
// chunk is known to have arrived before the next step is taken.
func NewReader(c *config.Connector, server string, log hclog.Logger, gate <-chan struct{}, out chan<- *Chunk) *Reader {
	r := &Reader{config: c, session: postgres.Session{Connector: c, Server: server}, log: log, gate: gate, out: out, most: c.Backfill.ChunkRows, aim: aimBytes}
	if r.standby = standby.NewLink(c, server, log); r.standby != nil {
		r.session = r.standby.Session()
	}
	limit := rate.Inf
	if perSecond := c.Backfill.MaxRowsPerSecond; perSecond > 0 {
		limit, r.most = rate.Limit(perSecond), max(1, min(r.most, perSecond/4))
	}
	r.limiter = rate.NewLimiter(limit, r.most)
	return r
}

// NewReaders returns a reader for each gate. They share the rate limit, and the memory.
func NewReaders(c *config.Connector, server string, log hclog.Logger, gates []chan struct{}, out chan<- *Chunk) []*Reader {
	first := NewReader(c, server, log, nil, out)
	first.aim = min(aimBytes, PendingBytes/len(gates)/3)
	readers := make([]*Reader, len(gates))
	for i, gate := range gates {
		r := *first
		r.gate, r.session = gate, first.session.Another()
		readers[i] = &r
	}
	return readers
}

// Close closes the reader's connection. The next job opens another.
func (r *Reader) Close() {
	r.session.Close()
	r.standby.Close()
}

// Run delivers the job's chunks. After ErrStale or ErrBusy, a new job may succeed.
func (r *Reader) Run(ctx context.Context, job Job) error {
	if job.Table == nil {
		r.Close()
		return r.deliver(ctx, job, &Chunk{Kind: Completion})
	}
	var err error
	if !job.Continues {
		err = r.passBarrier(ctx, job)
	}
	switch {
	case err != nil:
	case job.CutFor > 0:
		err = r.checkBounds(ctx, job, r.cut(ctx, job))
	case job.Only != nil:
		err = r.reread(ctx, job)
	case job.Key == nil:
		err = r.readWhole(ctx, job)
	default:
		err = r.checkBounds(ctx, job, r.readChunks(ctx, job))
	}
	if fault.Untranslatable(err) {
		return fault.New(fault.SnapshotFailed, "%v: a row has text that PostgreSQL cannot convert to UTF-8", err).
			Fix("the server's log shows its bytes: correct the row, or add its column to exclude_columns")
	}
	if fault.Refused(err) {
		return fault.New(fault.SnapshotFailed, "%v", err).
			Fix("run `pgsource check`: the role needs SELECT on the table, no row-level security, and EXECUTE on pg_logical_emit_message unless read_only is set")
	}
	return err
}

// unparsable reports whether the server refused a parameter as no value of its type.
func unparsable(err error) bool {
	code := fault.SQLState(err)
	return pgerrcode.IsDataException(code) || code == pgerrcode.SyntaxError
}

func texts(values row.Tuple) []string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = string(v.Text)
	}
	return texts
}

// open is the pacing gate: it returns when another chunk may be pending.
func (r *Reader) open(ctx context.Context) error {
	select {
	case <-r.gate:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// deliver hands a chunk over, once the rate limit allows its rows.
func (r *Reader) deliver(ctx context.Context, job Job, chunk *Chunk) error {
	if err := r.vouch(ctx, chunk); err != nil {
		return err
	}
	if err := r.limiter.WaitN(ctx, len(chunk.Rows)); err != nil {
		return errors.Join(context.Cause(ctx), err)
	}
	chunk.Generation = job.Generation
	select {
	case r.out <- chunk:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
