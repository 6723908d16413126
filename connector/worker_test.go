package connector

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pgsource/pgsource/internal/engine/job"
	"github.com/pgsource/pgsource/internal/engine/schedule"
)

// steered is a worker whose jobs run until they are cancelled.
type steered struct {
	worker
	group   sync.WaitGroup
	started []string
}

func taskNamed(name string) *schedule.Task { return &schedule.Task{Origin: job.Origin(name)} }

func newSteered() *steered { return &steered{worker: worker{done: make(chan error, 1)}} }

func (s *steered) want(t *testing.T, task *schedule.Task, started ...string) {
	t.Helper()
	s.steer(t.Context(), &s.group, task, func(ctx context.Context, task *schedule.Task) error {
		s.started = append(s.started, string(task.Origin))
		<-ctx.Done()
		return ctx.Err()
	})
	if synctest.Wait(); !slices.Equal(s.started, started) {
		t.Fatalf("started %v, want %v", s.started, started)
	}
}

func TestWorkerStartsAJobOnlyAfterTheLastHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, first, second, third := newSteered(), taskNamed("first"), taskNamed("second"), taskNamed("third")
		s.want(t, nil)
		s.want(t, first, "first")
		s.want(t, first, "first")
		if len(s.done) > 0 {
			t.Fatal("the wanted job has ended")
		}
		s.want(t, second, "first")
		s.want(t, third, "first")
		if err := <-s.done; !errors.Is(err, context.Canceled) || s.ended() != first {
			t.Fatalf("the first job ended with %v", err)
		}
		s.want(t, first, "first") // its chunks may still wait for the stream
		s.want(t, third, "first", "third")
	})
}

func TestWorkerPausesAfterFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSteered()
		var pauses []time.Duration
		for _, table := range []string{"a", "a", "a", "a", "a", "a", "b"} {
			s.failed(t.Context(), table)
			began := time.Now()
			s.steer(t.Context(), &s.group, taskNamed(table), func(context.Context, *schedule.Task) error { return nil })
			if err := <-s.done; err != nil {
				t.Fatal(err)
			}
			s.ended()
			pauses = append(pauses, time.Since(began)/time.Millisecond)
		}
		if want := []time.Duration{500, 1000, 2000, 4000, 5000, 5000, 500}; !slices.Equal(pauses, want) {
			t.Errorf("the pauses are %d ms, want %d", pauses, want)
		}
		s.want(t, nil)
		s.want(t, taskNamed("at once"), "at once")
	})
}

func TestWorkerDropsAJobDuringItsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSteered()
		s.failed(t.Context(), "a")
		s.want(t, taskNamed("dropped"))
		s.want(t, nil)
		if err := <-s.done; !errors.Is(err, context.Canceled) || len(s.started) > 0 {
			t.Errorf("got %v, and started %v", err, s.started)
		}
	})
}
