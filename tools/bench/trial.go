package main

import (
	"context"
	"slices"

	"github.com/pgsource/pgsource/internal/test/release"
)

// Who is measured, besides the programs of -also.
const (
	ours   = "pgsource"
	theirs = "Debezium"
	server = "PostgreSQL"
)

var (
	released = release.Latest[:7]
	subjects = []string{ours, released, theirs, server}
)

// trial measures one subject. It prepares what it needs itself, so one that is skipped costs nothing.
type trial struct {
	who, how string
	// once has it run in the first round only. With warm, its first warmUps runs are not counted.
	once, warm bool
	// run returns one sample, or several that each say how they came about.
	run func(context.Context) (samples, error)
}

func newTrial(who, how string, run func(context.Context) (sample, error)) trial {
	return trial{who: who, how: how, run: func(ctx context.Context) (samples, error) {
		s, err := run(ctx)
		s.Subject.How = how
		return samples{s}, err
	}}
}

// warmUps is how many runs a JVM needs, on two cores, until it stops getting faster.
const warmUps = 3

func (t trial) measure(ctx context.Context, warm bool) (samples, error) {
	for i := 0; warm && i < warmUps; i++ {
		if _, err := t.run(ctx); err != nil {
			return nil, err
		}
	}
	got, err := t.run(ctx)
	for i := range got {
		got[i].Subject.Who = t.who
	}
	return got, err
}

func once(trials []trial) []trial {
	for i := range trials {
		trials[i].once = true
	}
	return trials
}

// warmed has the first trial run before it counts, for a JVM that has yet to compile the path.
func warmed(trials ...trial) []trial {
	trials[0].warm = true
	return trials
}

// runner is a bench with one build of pgsource.
type runner struct {
	*bench
	program
}

// runners are the builds that take part in a case.
type runners []runner

func (b *bench) runners(more ...program) (all runners) {
	for _, p := range slices.Concat(b.programs, more) {
		all = append(all, runner{b, p})
	}
	return all
}

func (all runners) each(how string, run func(context.Context, runner) (sample, error)) (trials []trial) {
	for _, r := range all {
		trials = append(trials, newTrial(r.who, how, func(ctx context.Context) (sample, error) { return run(ctx, r) }))
	}
	return trials
}

// eachSeveral is each for work that gives several samples.
func (all runners) eachSeveral(run func(context.Context, runner) (samples, error)) (trials []trial) {
	for _, r := range all {
		trials = append(trials, trial{who: r.who, run: func(ctx context.Context) (samples, error) { return run(ctx, r) }})
	}
	return trials
}
