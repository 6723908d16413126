package connector

import (
	"context"

	"github.com/pgsource/pgsource/internal/compare"
	"github.com/pgsource/pgsource/internal/engine/sequencer"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/snapshot"
)

// reader is one of the backfill's connections, and the goroutine that uses it.
type reader struct {
	worker[sequencer.Job]
	jobs   *jobs
	number int
	rows   *snapshot.Reader
	// idle has a value while nobody calls rows.
	idle chan struct{}
	// gate has room for the leave to read one chunk. granted is set from when that is
	// given until the chunk has come.
	gate    chan struct{}
	granted bool
}

func (j *jobs) makeReaders() {
	gates := make([]chan struct{}, j.config.Backfill.Readers)
	for i := range gates {
		gates[i] = make(chan struct{}, 1)
	}
	j.stopped = make(chan *reader, len(gates))
	for i, rows := range snapshot.NewReaders(j.config, j.control.Server, j.log, gates, j.chunks) {
		r := &reader{jobs: j, number: i, rows: rows, gate: gates[i], idle: make(chan struct{}, 1)}
		r.idle <- struct{}{}
		r.done, r.announce = make(chan error, 1), func() { j.stopped <- r }
		j.readers = append(j.readers, r)
	}
}

func (r *reader) openGate(seq *sequencer.Sequencer) {
	if !r.granted && r.cancel != nil && seq.GateOpen(r.number) {
		r.granted = true
		select {
		case r.gate <- struct{}{}:
		default: // the last chunk needed no leave
		}
	}
}

func (r *reader) run(ctx context.Context, job *sequencer.Job) error {
	j := r.jobs
	if job.Table == nil { // the backfill is complete
		for _, other := range j.readers {
			if err := other.use(ctx, func() error { other.rows.Close(); return nil }); err != nil {
				return err
			}
		}
	}
	return r.use(ctx, func() error {
		if job.Repair {
			o := j.comparing()
			o.Strict = o.Strict || j.config.Isolate // a lock may have left placeholders
			return compare.Repair(ctx, o, job.Plan, job.Job, r.rows)
		}
		return r.rows.Run(ctx, job.Job)
	})
}

func (r *reader) use(ctx context.Context, work func() error) error {
	select {
	case <-r.idle:
		defer func() { r.idle <- struct{}{} }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// delivered notes that a reader is getting on.
func (j *jobs) delivered(chunk *snapshot.Chunk) {
	for _, r := range j.readers {
		if r.job != nil && r.job.Generation == chunk.Generation && chunk.Kind != snapshot.Horizon && chunk.Kind != snapshot.Start {
			r.granted = false
			r.recovered()
		}
	}
}

func (j *jobs) readingEnded(ctx context.Context, seq *sequencer.Sequencer, r *reader) {
	select {
	case <-r.gate:
	default:
	}
	r.granted = false
	if err, job := <-r.done, r.ended(); err != nil && job == seq.Job(r.number) {
		if fault.As(err) == nil {
			j.explain(ctx, &r.retries, "backfill", job.Table, err)
		}
		seq.JobFailed(job, err)
	}
}
