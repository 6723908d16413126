package connector

import (
	"context"
	"sync"
	"time"

	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/run/wait"
)

// A job that has failed is begun again after a pause. The first one gives a migration
// time to take its lock, or a poll time to see it.
const (
	firstRetry = 500 * time.Millisecond
	maxRetry   = 5 * time.Second
)

// worker keeps a goroutine on the one job of its kind that is wanted.
type worker[J any] struct {
	// job is the last one started. cancel is nil once it has ended.
	job    *J
	cancel context.CancelFunc
	done   chan error
	// announce, if set, is called on the job's goroutine once done has its result.
	announce func()
	retries
}

// steer cancels a job that is no longer wanted, and starts the wanted one after it.
func (w *worker[J]) steer(ctx context.Context, group *sync.WaitGroup, wanted *J, run func(context.Context, *J) error) {
	if wanted == nil {
		w.recovered()
	}
	switch {
	case wanted == w.job:
	case w.cancel != nil:
		w.cancel()
	case wanted != nil:
		w.job = wanted
		ctx, w.cancel = context.WithCancel(ctx)
		pause := w.pause
		group.Go(func() {
			if w.announce != nil {
				defer w.announce()
			}
			if pause > 0 && !wait.Sleep(ctx, pause) {
				w.done <- ctx.Err()
				return
			}
			w.done <- fault.Guard(func() error { return run(ctx, wanted) })
		})
	}
}

// ended returns the job whose result has come from done.
func (w *worker[J]) ended() *J {
	w.cancel()
	w.cancel = nil
	return w.job
}

// retries is a series of failures, which is one wait.
type retries struct {
	pause   time.Duration
	table   string
	waiting *wait.Entry
}

func (r *retries) failed(ctx context.Context, table string) *wait.Entry {
	if r.waiting == nil || r.table != table {
		r.recovered()
		r.table, r.waiting = table, wait.Begin(ctx, wait.Wait{For: wait.Backfill, Table: table})
	}
	r.pause = min(max(2*r.pause, firstRetry), maxRetry)
	return r.waiting
}

func (r *retries) recovered() {
	r.waiting.End()
	*r = retries{}
}
