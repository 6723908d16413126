package wait

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
)

func TestJournal(t *testing.T) {
	var got strings.Builder
	j, start := Journal{Log: hclog.New(&hclog.LoggerOptions{Output: &got, DisableTime: true})}, time.Now()
	for second := 5; second < 100; second++ {
		waits := []Wait{{For: Postgres, Detail: "a value", Table: "t", Since: start}}
		if second >= 7 {
			waits[0].For, waits[0].Detail = Lock, "pid 7"
		}
		if second >= 90 {
			waits = nil
		}
		j.Update(start.Add(time.Duration(second)*time.Second), waits)
	}
	const want = `[WARN]  delivery is waiting: for=postgres waiting_for="a value" seconds=5 table=t
[WARN]  delivery is still waiting: for=lock waiting_for="pid 7" seconds=7 table=t
[WARN]  delivery is still waiting: for=lock waiting_for="pid 7" seconds=67 table=t
[INFO]  the wait has ended: for=lock waiting_for="pid 7" seconds=90 table=t
`
	if got.String() != want {
		t.Errorf("got:\n%s", &got)
	}
}
