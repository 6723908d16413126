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
		b := &balancer{offered: w.offered, running: func() []string { return w.share.Connectors }, assigned: func(s share) { w.share = s }}
		balancers[w.id] = b
		members = append(members, kmsg.JoinGroupResponseMember{MemberID: w.id, ProtocolMetadata: b.JoinGroupMetadata(nil, nil, generation)})
	}
	plan, _, err := balancers[workers[0].id].MemberBalancer(members)
	if err != nil {
		t.Fatal(err)
	}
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
