package schema

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/randomddl"
)

var ddlSeed = flag.Uint64("seed", 1, "seed of the random DDL")

// TestRandomDDL changes many tables in each round, by turns while the connector runs and while it is
// stopped. With no setting and no command, every topic must then be right for a plain consumer.
func TestRandomDDL(t *testing.T) {
	t.Parallel()
	everyday := everyShape[*ddlSeed%uint64(len(everyShape))].String() + " on all tables"
	for i, s := range everyShape {
		for j, publication := range []string{"our publication", "all tables"} {
			name := s.String() + " on " + publication
			t.Run(name, func(t *testing.T) {
				harness.LongUnless(t, name, everyday)
				t.Parallel()
				ddlRounds{
					seed: *ddlSeed, stream: uint64(2 + 2*i + j), allTables: j == 1, shape: s,
					tables: harness.Sized(18, 48), operations: harness.Sized(75, 500),
				}.run(harness.New(t))
			})
		}
	}
}

// Each table gets only a few changes in a round, so that one which is reported seldom hides one which is not.
func TestRandomDDLIsReported(t *testing.T) {
	t.Parallel()
	for i, name := range []string{"our publication", "all tables"} {
		t.Run(name, func(t *testing.T) {
			harness.LongUnless(t, name, "our publication")
			t.Parallel()
			ddlRounds{
				seed: *ddlSeed, stream: uint64(i), allTables: i == 1, mayReport: true,
				tables: harness.Sized(30, 48), operations: harness.Sized(90, 1000),
			}.run(harness.New(t))
		})
	}
}

const reportSchemaChanges = `on_schema_change = "report"` + "\n"

// ddlRounds is a run of random DDL on one connector.
type ddlRounds struct {
	seed, stream uint64
	allTables    bool
	shape        shape
	// The run ends with the round in which that many operations, writes aside, have succeeded.
	tables, operations int
	// mayReport sets on_schema_change = "report", and accepts a topic that differs from its table if status reports it.
	mayReport bool
}

const (
	verdictEqual    = "equal"
	verdictReported = "different and reported"
	verdictNeedless = "equal but reported"
	verdictWrong    = "wrong"
)

func (r ddlRounds) run(e *harness.Env) {
	e.Config.Connector = r.shape.settings()
	if r.mayReport {
		e.Config.Connector += reportSchemaChanges
	}
	schema := randomddl.New(e.Connect(), rand.New(rand.NewPCG(r.seed, r.stream)))
	e.Must(schema.Create(e.T.Context(), r.tables))
	// The debezium profile would give each partition a topic of its own.
	migration{allTables: r.allTables, viaRoot: r.shape.debezium}.firstRun(e)

	compaction := newCompaction(e)
	verdicts, round := map[string]int{}, 0
	for ; schema.Operations() < r.operations && !e.T.Failed(); round++ {
		compaction.hurry()
		m := migration{live: round%2 == 1}
		m.run(e, func() { e.Must(schema.Migrate(e.T.Context())) })

		names, err := schema.Tables(e.T.Context())
		e.Must(err)
		reports := e.ReadTableReports()
		names = slices.DeleteFunc(names, func(table string) bool {
			_, known := reports[table]
			return !known && strings.Contains(table, "_") // a wildcard skips a detached partition
		})
		fail := func(table, problem string) {
			e.T.Errorf("-seed %d, round %d (%v): %s %.600s\n%s", r.seed, round, m, table, problem, schema.History(table))
		}

		var outdated []string
		wrong := r.shape.wrongTopics(e, names)
		for _, table := range names {
			verdict, problem := r.judge(reports[table], wrong[table])
			verdicts[verdict]++
			if verdict == verdictWrong {
				fail(table, problem)
			} else if verdict != verdictEqual {
				outdated = append(outdated, table)
			}
		}
		if len(outdated) == 0 {
			continue
		}
		reports, wrong = backfillAndPrune(e, outdated), r.shape.wrongTopics(e, outdated)
		for _, table := range outdated {
			if reports[table].NeedsBackfill != "" || wrong[table] != nil {
				fail(table, fmt.Sprintf("after a backfill is reported as %q, and differs by: %v", reports[table].NeedsBackfill, wrong[table]))
			}
		}
	}

	if !e.T.Failed() {
		compaction.await()
		e.Run(0, "verify")
	}
	e.T.Logf("-seed %d: %d operations in %d rounds; verdicts: %s\noperations: %s", r.seed, schema.Operations(), round, tally(verdicts), tally(schema.Applied()))
	if verdicts[verdictEqual] == 0 || r.mayReport && verdicts[verdictReported] == 0 {
		e.T.Error("a verdict never occurred, so the run shows little")
	}
}

// judge returns the verdict on a table, and what is wrong if anything is.
func (r ddlRounds) judge(report harness.TableReport, difference error) (verdict, problem string) {
	switch reported := report.NeedsBackfill != ""; {
	case report.Problem.Reason != "":
		return verdictWrong, fmt.Sprintf("is not delivered: %+v", report.Problem)
	case reported && !r.mayReport:
		return verdictWrong, "is reported: " + report.NeedsBackfill
	case reported && difference != nil:
		return verdictReported, ""
	case reported:
		return verdictNeedless, ""
	case difference != nil:
		return verdictWrong, "is not reported, and its topic is wrong:\n" + difference.Error()
	}
	return verdictEqual, ""
}

func tally(counts map[string]int) string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		items = append(items, fmt.Sprintf("%s %d", name, counts[name]))
	}
	return strings.Join(items, ", ")
}
