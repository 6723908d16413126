package beacon

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pgsource/pgsource/internal/run/wait"
)

func TestOnlyARenewedNoticeIsBelieved(t *testing.T) {
	now := time.Now()
	// The sender's clock is a minute behind.
	n := wait.Notice{Process: "p", At: now.Add(-time.Minute), Waits: []wait.Wait{{For: wait.Lock}}}
	var r Receiver
	for i, step := range []struct {
		after          time.Duration
		renewed        bool
		shown, expects bool
	}{
		{0, false, false, true},
		{time.Second, false, false, true},
		{lifetime, false, false, false},
		{time.Second, true, true, false},
		{renewEvery, false, true, false},
		{lifetime, false, false, false},
	} {
		if now = now.Add(step.after); step.renewed {
			n.At = n.At.Add(time.Second)
		}
		r.See(now, n)
		if shown := len(r.Notices(now)) > 0; shown != step.shown || r.Expects(now) != step.expects {
			t.Errorf("step %d: shown is %v, and expects %v", i, shown, r.Expects(now))
		}
	}
}

func TestAnyNoticeFitsAQuery(t *testing.T) {
	for _, text := range []string{"short", strings.Repeat("'\n*/; DROP TABLE t; --\x00<注", 500)} {
		w := wait.Wait{For: wait.Retry, Table: text, Detail: text, FirstError: text, LastError: text, Since: time.Now()}
		query, err := encodeQuery("slot", wait.Notice{Process: "p", At: time.Now(), Waits: slices.Repeat([]wait.Wait{w}, 20)})
		if err != nil || len(query) > maxQueryBytes || strings.ContainsAny(query, "\n\r\x00") {
			t.Fatalf("%v: %q", err, query)
		}
		if n, ok := decodeQuery("slot", query); !ok || !strings.HasPrefix(n.Waits[0].FirstError, text[:3]) {
			t.Errorf("got %+v", n)
		}
		if _, ok := decodeQuery("slot", query[:100]); ok {
			t.Error("a query that the server cut short was read")
		}
	}
}
