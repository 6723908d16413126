package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// simulated is a worker that stops and starts its connectors at once.
type simulated struct {
	id      string
	offered []string
	share   share
	// settled is what it remembers as the leader.
	settled map[string][]string
}

// playRound has the first worker lead one round, and fails if a connector starts
// anywhere while another worker still runs it.
func playRound(t *testing.T, workers []*simulated, generation int32) {
	t.Helper()
	var members []kmsg.JoinGroupResponseMember
	balancers, owners := map[string]*balancer{}, map[string]string{}
	for _, w := range workers {
		for _, name := range w.share.Connectors {
			owners[name] = w.id
		}
		b := &balancer{offered: func() []string { return w.offered }, running: func() []string { return w.share.Connectors }, assigned: func(s share) { w.share = s }}
		balancers[w.id], b.settled = b, w.settled
		members = append(members, kmsg.JoinGroupResponseMember{MemberID: w.id, ProtocolMetadata: b.JoinGroupMetadata(nil, nil, generation)})
	}
	plan, _, err := balancers[workers[0].id].MemberBalancer(members)
	if err != nil {
		t.Fatal(err)
	}
	workers[0].settled = balancers[workers[0].id].settled
	for _, a := range plan.Balance(nil).IntoSyncAssignment() {
		if _, err := balancers[a.MemberID].ParseSyncAssignment(a.MemberAssignment); err != nil {
			t.Fatal(err)
		}
	}
	for _, w := range workers {
		for _, name := range w.share.Connectors {
			if owner, ok := owners[name]; ok && owner != w.id || !slices.Contains(w.offered, name) {
				t.Fatalf("%s, which offers %v, got %s from %q", w.id, w.offered, name, owner)
			}
			owners[name] = w.id
		}
	}
}

func TestEveryOfferedConnectorSettlesOnOneWorker(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	names := []string{"a", "b", "c", "d", "e", "f", "g"}
	var workers []*simulated
	var generation int32
	for step := range 2000 {
		if i := random.IntN(8); len(workers) > 1 && i < len(workers) {
			workers = slices.Delete(workers, i, i+1)
		} else {
			workers = append(workers, &simulated{id: fmt.Sprintf("%04d", step), offered: names[random.IntN(2) : len(names)-random.IntN(3)]})
		}
		for rounds := 0; rounds == 0 || workers[0].share.Moving; rounds++ {
			if generation++; rounds > 5 {
				t.Fatalf("step %d does not settle", step)
			}
			playRound(t, workers, generation)
		}
		var offered, owned []string
		for _, w := range workers {
			offered, owned = append(offered, w.offered...), append(owned, w.share.Connectors...)
		}
		slices.Sort(offered)
		if slices.Sort(owned); !slices.Equal(slices.Compact(offered), owned) {
			t.Fatalf("step %d: only %v are owned", step, owned)
		}
	}
}

func TestReloadsMoveOnlyNewConnectors(t *testing.T) {
	var workers []*simulated
	var generation int32
	settle := func() {
		for more := true; more; more = workers[0].share.Moving {
			generation++
			playRound(t, workers, generation)
		}
	}
	old := []string{"a", "b", "c", "d", "e", "f"}
	for i := range 3 {
		workers = append(workers, &simulated{id: fmt.Sprint(i), offered: old})
		settle()
	}
	var before [][]string
	for _, w := range workers {
		if before = append(before, w.share.Connectors); len(w.share.Connectors) != 2 {
			t.Fatalf("worker %s starts with %v", w.id, w.share.Connectors)
		}
	}
	// rollOut reloads one worker after another.
	rollOut := func(file []string) {
		for _, reloaded := range workers {
			reloaded.offered = file
			reloaded.share.Connectors = slices.DeleteFunc(slices.Clone(reloaded.share.Connectors), func(name string) bool { return !slices.Contains(file, name) })
			settle()
			for i, w := range workers {
				for _, name := range before[i] {
					if slices.Contains(file, name) && !slices.Contains(w.share.Connectors, name) {
						t.Fatalf("the reload of worker %s took %s from worker %s", reloaded.id, name, w.id)
					}
				}
			}
		}
	}
	rollOut(append(slices.Clone(old), "u", "v", "w", "x", "y", "z"))
	for _, w := range workers {
		if len(w.share.Connectors) != 4 {
			t.Errorf("the new connectors are not spread: worker %s has %v", w.id, w.share.Connectors)
		}
	}
	rollOut(slices.Sorted(slices.Values(slices.Concat(before[0], before[1]))))
}
