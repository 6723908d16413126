package connector

import (
	"context"
	"errors"

	"github.com/pgsource/pgsource/config"
	"github.com/pgsource/pgsource/internal/compare"
	"github.com/pgsource/pgsource/internal/engine/sequencer"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/postgres/catalog"
	"github.com/pgsource/pgsource/internal/run/wait"
	"github.com/pgsource/pgsource/snapshot"
)

// jobs runs the backfill's readers and the comparisons that the sequencer wants.
type jobs struct {
	*pump
	readers []*reader
	chunks  chan *snapshot.Chunk
	// stopped has the readers whose job has ended.
	stopped chan *reader

	checking worker[sequencer.Check]
	// found is the result of the last check.
	found sequencer.Differences
}

func newJobs(p *pump) *jobs {
	j := &jobs{pump: p, chunks: make(chan *snapshot.Chunk), checking: worker[sequencer.Check]{done: make(chan error, 1)}}
	j.makeReaders()
	return j
}

func (j *jobs) steer(ctx context.Context, seq *sequencer.Sequencer) {
	for _, r := range j.readers {
		r.steer(ctx, &j.helpers, seq.Job(r.number), r.run)
		r.openGate(seq)
	}
	j.checking.steer(ctx, &j.helpers, seq.Check(), j.check)
}

func (j *jobs) comparing() compare.Options {
	return compare.Options{Kafka: j.kafka, Config: j.config, Log: j.log, Passed: j.passed, Strict: j.config.Records.Truncate == config.TruncateDelete}
}

func (j *jobs) check(ctx context.Context, c *sequencer.Check) error {
	o := j.comparing()
	if c.Audit {
		paced := *j.config
		paced.Backfill.MaxRowsPerSecond, o.Config = j.config.Audit.MaxRowsPerSecond, &paced
	}
	outcome, err := compare.Check(ctx, o, c.Plan, c.Partitions)
	j.found = sequencer.Differences{Missing: outcome.Missing, Stale: outcome.Stale, Ghosts: outcome.Ghosts}
	return err
}

func (j *jobs) checkingEnded(ctx context.Context, seq *sequencer.Sequencer, err error) {
	c := j.checking.ended()
	if c != seq.Check() {
		return
	}
	// Nobody has asked for a comparison, so it does not go on trying for ever.
	if err != nil && fault.As(err) == nil && !givesWay(err) && j.checking.pause == maxRetry {
		err = fault.New(fault.SnapshotFailed, "%v", err).Fix("run `pgsource verify` on the table")
	}
	if err != nil && fault.As(err) == nil {
		j.explain(ctx, &j.checking.retries, "comparison", c.Plan.Def, err)
	} else {
		j.checking.recovered()
	}
	seq.Checked(c, j.found, err)
}

func givesWay(err error) bool {
	return errors.Is(err, snapshot.ErrStale) || errors.Is(err, snapshot.ErrBusy)
}

// explain says why a job will be begun again.
func (j *jobs) explain(ctx context.Context, r *retries, job string, t *catalog.Table, err error) {
	if t == nil {
		return
	}
	waiting := r.failed(ctx, t.Name.String())
	waiting.Explain(wait.Backfill, "the "+job+" to be tried again, after this error: "+err.Error())
	if !givesWay(err) {
		j.log.Warn(job+" failed and will be tried again; the stream goes on", "table", t.Name, "error", err.Error())
		return
	}
	j.log.Info(job+" was interrupted and will read again", "table", t.Name, "cause", err.Error())
	if errors.Is(err, snapshot.ErrBusy) {
		j.helpers.Go(func() { j.source.ExplainLock(ctx, waiting, t, "a lock that keeps the "+job+" from reading the table") })
	}
}

func (j *jobs) close() {
	j.checking.recovered()
	for _, r := range j.readers {
		r.recovered()
		r.rows.Close()
	}
}
