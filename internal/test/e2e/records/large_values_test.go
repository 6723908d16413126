package records

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
	"github.com/pgsource/pgsource/internal/test/harness/replay"
)

// documents returns a table whose rows are delivered. In each version of a row, doc repeats owner.
func documents(t *testing.T, rows int) *harness.Env {
	t.Helper()
	e := harness.New(t)
	e.Exec(fmt.Sprintf(`CREATE TABLE docs (id int PRIMARY KEY, n int, owner text, doc text); ALTER TABLE docs ALTER doc SET STORAGE EXTERNAL;
		INSERT INTO docs SELECT i, 0, 'a', repeat('a', 3000) FROM generate_series(1, %d) i`, rows))
	e.Drain()
	return e
}

func giveToB(id int) string {
	return fmt.Sprintf(`UPDATE docs SET owner = 'b', doc = repeat('b', 3000) WHERE id = %d;`, id)
}

func touch(id int) string { return fmt.Sprintf(`UPDATE docs SET n = n + 1 WHERE id = %d;`, id) }

func underSavepoint(sql string) string { return "BEGIN; SAVEPOINT s; " + sql + " RELEASE s; COMMIT" }

// versions fails on a record that mixes two versions of a row. For each id it returns the
// owners in its records, with "?" for a placeholder.
func versions(e *harness.Env) map[int]string {
	e.T.Helper()
	owners := map[int]string{}
	e.ScanTable("docs", func(r replay.Record) {
		if r.Op == "" || r.Op == "d" {
			return
		}
		var row struct {
			ID         int
			Owner, Doc string
		}
		e.Must(json.Unmarshal(r.After, &row))
		switch row.Doc {
		case "__debezium_unavailable_value":
			row.Owner = "?"
		case strings.Repeat(row.Owner, 3000):
		default:
			e.T.Errorf("a record of row %d has the owner %s and the document of %.1s", row.ID, row.Owner, row.Doc)
		}
		owners[row.ID] += row.Owner
	})
	return owners
}

func TestNoRecordMixesTwoVersionsOfARow(t *testing.T) {
	t.Parallel()
	e := documents(t, 8)
	for _, sql := range []string{
		touch(1), giveToB(1), touch(1),
		touch(2) + giveToB(2) + touch(2),
		underSavepoint(touch(3)), underSavepoint(touch(3)),
		touch(4), `DELETE FROM docs WHERE id = 4`, `INSERT INTO docs VALUES (4, 0, 'b', repeat('b', 3000))`,
		touch(5), `UPDATE docs SET id = 50 WHERE id = 5`, giveToB(6), `UPDATE docs SET id = 5 WHERE id = 6`,
		touch(7), touch(8), `ALTER TABLE docs DROP n`, giveToB(7),
	} {
		e.Exec(sql)
	}
	e.Rebackfills = 1 // for the dropped column
	e.Drain()
	got := versions(e)
	for id, want := range map[int]string{1: "a?bb", 2: "a?bb", 3: "aaa", 4: "a?b", 5: "a?b", 50: "a", 7: "a?b", 8: "aa"} {
		if !strings.HasPrefix(got[id], want) {
			t.Errorf("row %d has the versions %q, want %q first", id, got[id], want)
		}
	}
	e.Converged("docs")
}

func TestNoRecordHasAValueThatALaterRewriteMade(t *testing.T) {
	t.Parallel()
	e := documents(t, 1)
	e.Exec(touch(1))
	e.Exec(`ALTER TABLE docs ALTER owner TYPE text USING upper(owner), ALTER doc TYPE text USING upper(doc)`)
	e.Rebackfills = 2
	e.Drain()
	if got := versions(e)[1]; !strings.HasPrefix(got, "a?A") {
		t.Errorf("the row has the versions %q", got)
	}
	e.Converged("docs")
}

func TestFarBehindTheLastRecordOfAKeyIsWhole(t *testing.T) {
	t.Parallel()
	e := documents(t, 4)
	e.Exec(`CREATE TABLE bulk (id int PRIMARY KEY, body text)`)
	e.Drain()
	for _, sql := range []string{
		touch(1), underSavepoint(touch(2)), touch(3), touch(4), touch(4),
		`INSERT INTO bulk SELECT i, repeat('x', 1 << 19) FROM generate_series(1, 40) i`, // more than is read ahead
		giveToB(3),
	} {
		e.Exec(sql)
	}
	e.Rebackfills = 1
	e.Drain()
	got := versions(e)
	for id, want := range map[int]string{1: "aa", 2: "a?a", 3: "a?b", 4: "aaa"} {
		if !strings.HasPrefix(got[id], want) {
			t.Errorf("row %d has the versions %q, want %q first", id, got[id], want)
		}
	}
	e.Converged("docs")
}

func TestAConnectorThatKeepsUpSendsNoPlaceholder(t *testing.T) {
	t.Parallel()
	e := documents(t, 2)
	p := e.Start()
	e.AwaitStreaming()
	load := e.Load(2, time.Millisecond, func(random *rand.Rand) string {
		return []string{touch(1), underSavepoint(touch(1)), underSavepoint(touch(2) + touch(2))}[random.IntN(3)]
	})
	load.Await(1000)
	load.Stop()
	e.AwaitConverged("docs")
	p.Stop()
	for id, owners := range versions(e) {
		if n := strings.Count(owners, "?"); n > 0 {
			t.Errorf("row %d has %d placeholders", id, n)
		}
	}
}
