package connector

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/run/wait"
)

func TestWhichWaitsAreReported(t *testing.T) {
	type change struct {
		second int
		phase  Phase
		err    string
	}
	start := time.Now()
	at := func(second int) time.Time { return start.Add(time.Duration(second) * time.Second) }
	step := func(kind wait.Kind, second int) Wait { return Wait{For: kind, Since: at(second)} }
	flapping := []change{{0, Retrying, "a"}, {1, Streaming, ""}, {9, Retrying, "b"}, {10, Streaming, ""}, {18, Retrying, "c"}, {19, Streaming, ""}}
	for name, c := range map[string]struct {
		changes []change
		steps   []Wait
		want    string // at second 20
	}{
		"idle":                   {[]change{{0, Streaming, ""}}, nil, ""},
		"a short step":           {[]change{{0, Streaming, ""}}, []Wait{step(wait.Kafka, 18)}, ""},
		"a standby":              {[]change{{0, Retrying, "a"}, {1, Waiting, ""}}, []Wait{step(wait.Slot, 1)}, ""},
		"halted":                 {[]change{{0, Halted, "a"}}, []Wait{step(wait.Kafka, 1)}, ""},
		"an outage":              {[]change{{2, Retrying, "a"}, {9, Retrying, "b"}, {19, Retrying, "c"}}, nil, "retry 18s a c;"},
		"an outage that is over": {[]change{{2, Retrying, "a"}, {19, Streaming, ""}}, nil, ""},
		"streams and fails":      {flapping, nil, "retry 20s a c;"},
		"calm again":             {[]change{{0, Retrying, "a"}, {1, Streaming, ""}, {2, Retrying, "a"}, {3, Streaming, ""}}, nil, ""},
		"a start that hangs":     {[]change{{0, Starting, ""}}, nil, "unknown 20s  ;"},
		"a step without a name":  {[]change{{0, Streaming, ""}}, []Wait{step(wait.Unknown, 1)}, "unknown 19s  ;"},
		"a name is better":       {[]change{{0, Starting, ""}}, []Wait{step(wait.Unknown, 1), step(wait.Lock, 2)}, "lock 18s  ;"},
	} {
		var b statusBoard
		for _, change := range c.changes {
			b.track(at(change.second), change.phase, errors.New(change.err))
			b.current.Phase = change.phase
		}
		got := ""
		for _, w := range b.lasting(at(20), c.steps) {
			got += fmt.Sprintf("%s %s %s %s;", w.For, at(20).Sub(w.Since), w.FirstError, w.LastError)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
