package chaos

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/internal/test/harness"
)

var mixedSteps = flag.Int("steps", 0, "steps of TestMixedChanges; 0 is 60, or 2,000 with -long")

const (
	stepsPerRound = 12
	// stepsPerWorld bounds the run that reproduces a failure.
	stepsPerWorld = 250
)

// TestMixedChanges mixes DDL with edits of the file, reloads and kills, on three shards. Each
// has an outbox, tables with hidden columns and rows, and tables in the topic that all share.
func TestMixedChanges(t *testing.T) {
	t.Parallel()
	steps := *mixedSteps
	if steps == 0 {
		steps = harness.Sized(60, 2000)
	}
	for seed := *chaosSeed; steps > 0; seed, steps = seed+1, steps-stepsPerWorld {
		rounds := (min(steps, stepsPerWorld) + stepsPerRound - 1) / stepsPerRound
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, seed)
			for range rounds {
				w.round()
			}
			t.Logf("%d steps; advice followed %d times", rounds*stepsPerRound, w.followed)
		})
	}
}

// world is one process with a connector for each shard.
type world struct {
	*harness.Env
	random  *rand.Rand
	shards  []*shard
	running *harness.Process
	// followed counts the pieces of advice.
	followed int
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{Env: harness.New(t), random: rand.New(rand.NewPCG(seed, 0))}
	for i := range 3 {
		w.shards = append(w.shards, newShard(t, w, fmt.Sprint(w.Name, "_", i)))
	}
	w.shards[2].settings = harness.IsolateErrors
	w.saveFile()
	w.Drain() // a correct file holds nothing back
	return w
}

func (w *world) sharedTopic() string { return w.Name + ".orders" }

func (w *world) saveFile() {
	w.Config.File = fmt.Sprintf("kafka {\nbrokers = [%q]\noffsets_topic = %q\n}\n", w.Config.Brokers[0], w.OffsetsTopic())
	for _, s := range w.shards {
		w.Config.File += s.connectorBlock()
	}
}

// round leaves one shard alone, whose rows in the shared topic must then get no record.
func (w *world) round() {
	order := w.random.Perm(len(w.shards))
	idle := w.shards[order[0]]
	before := idle.sharedRecords(w.Read(w.sharedTopic()))

	w.start()
	for range stepsPerRound {
		s := w.shards[order[1+w.random.IntN(2)]]
		s.write()
		w.step(s)
		s.write()
	}
	w.kill()
	w.settle()

	shared := w.Read(w.sharedTopic())
	if after := idle.sharedRecords(shared); after != before {
		w.T.Fatalf("%s changed nothing, and has %d more records in the shared topic", idle.connector, after-before)
	}
	w.expectSharedRows()
	for _, i := range order[1:] {
		w.Run(0, "verify", "--connector", w.shards[i].connector)
	}
}

func (w *world) step(s *shard) {
	switch n := w.random.IntN(20); {
	case n == 0:
		w.kill()
	case n == 1:
		w.kill()
		w.start()
	case n < 4: // the operator looks at status while it runs
		w.followAdvice(w.readAdvice())
		w.reload()
	case n < 7:
		edits[w.random.IntN(len(edits))](s)
		w.reload()
	default:
		migrations[w.random.IntN(len(migrations))](s)
	}
}

func (w *world) start() {
	w.T.Log("start")
	w.running = w.Start()
	w.running.AwaitLog("streaming")
}

func (w *world) kill() {
	if w.running != nil {
		w.T.Log("kill")
		w.running.Kill()
		w.running = nil
	}
}

func (w *world) reload() {
	w.saveFile()
	if w.running != nil && !w.running.Exited() {
		w.T.Log("reload")
		w.HangUp(w.running)
	}
}

// settle drains, and does as it is told until nothing is left to do. No advice may come twice.
func (w *world) settle() {
	heard := map[advice]bool{}
	for {
		w.saveFile()
		drain := w.Spawn("run", "--drain")
		status := drain.Wait()
		all := w.readAdvice()
		w.expectEventsAndNoSecret(all)
		if len(all) == 0 && status != 0 {
			w.T.Fatalf("the drain exited with %d, and status has no advice", status)
		}
		if len(all) == 0 {
			return
		}
		for _, a := range all {
			if heard[a] {
				w.T.Fatalf("the advice was followed, and is given again: %s", a)
			}
			heard[a] = true
		}
		w.followAdvice(all)
	}
}

// expectEventsAndNoSecret follows a drain. Only a connector that has halted may be behind.
func (w *world) expectEventsAndNoSecret(all []advice) {
	topics := w.ReadAll()
	for topic, records := range topics {
		if at := slices.IndexFunc(records, harness.HasSecret); at >= 0 {
			w.T.Fatalf("%s has a hidden value: %s %s", topic, records[at].Key, records[at].Value)
		}
	}
	for _, s := range w.shards {
		events := topics[s.connector+".events"]
		for i, r := range events {
			if string(r.Value) != fmt.Sprint(i+1) {
				w.T.Fatalf("event number %d of %s is %q", i+1, s.connector, r.Value)
			}
		}
		halted := slices.ContainsFunc(all, func(a advice) bool { return a.shard == s && a.halt })
		if len(events) != s.events && !halted {
			w.T.Fatalf("%s has sent %d of %d events, and has not halted", s.connector, len(events), s.events)
		}
	}
}

func (w *world) expectSharedRows() {
	want, got := map[sharedRow]bool{}, map[sharedRow]bool{}
	for _, s := range w.shards {
		for _, row := range s.sharedRows() {
			want[row] = true
		}
	}
	for _, r := range w.LastValues(w.sharedTopic()) {
		row := w.decodeShared(r)
		if got[row] || !want[row] {
			w.T.Fatalf("the shared topic has a row that no table has: %s %s", r.Key, r.Value)
		}
		got[row] = true
	}
	maps.DeleteFunc(want, func(row sharedRow, _ bool) bool { return got[row] })
	if len(want) > 0 {
		w.T.Fatalf("the shared topic lacks %v", want)
	}
}

func (s *shard) sharedRecords(records []*kgo.Record) (n int) {
	for _, r := range records {
		if strings.Contains(string(r.Key), `"`+s.connector+".") {
			n++
		}
	}
	return n
}
