package operate

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// canary is 15 bytes long, so that its base64 has no padding.
const canary = "zqcanaryzqvalue"

// Each case drives pgsource to where an error would quote a value, if any does.
func TestNoRowValueOrSecretInAnyOutput(t *testing.T) {
	t.Parallel()
	for name, provoke := range map[string]func(*harness.Env) []*harness.Process{
		"backfill, kill and stream": func(e *harness.Env) []*harness.Process {
			e.Config.Connector = "backfill {\nchunk_rows = 1\nmax_rows_per_second = 20\n}"
			killed := e.Start()
			e.AwaitRecords("people", 3)
			killed.Kill()
			midway := e.Spawn("status", "--json")
			midway.Wait()
			e.Exec(`UPDATE people SET name = name || 'x'; DELETE FROM people WHERE name LIKE '%1x'`)
			drained := e.Drain()
			e.Converged("people")
			return []*harness.Process{killed, midway, drained}
		},
		"record too large": func(e *harness.Env) []*harness.Process {
			e.Config.Connector = harness.SmallTopics
			e.Exec(`UPDATE people SET story = repeat(story, 100) || (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 100000) n) WHERE name LIKE '%40'`)
			return []*harness.Process{e.DrainHalts("record_too_large")}
		},
		"the server quotes a bound": func(e *harness.Env) []*harness.Process {
			e.Exec(`CREATE DOMAIN handle AS text;
				ALTER TABLE people ALTER name TYPE handle;
				ALTER DOMAIN handle ADD CHECK (VALUE::int > 0) NOT VALID`)
			e.Config.Connector = `backfill { chunk_rows = 1 }`
			p := e.Start("--drain")
			p.Wait() // a bound may or may not pass through the domain's check
			return []*harness.Process{p}
		},
		"a policy would quote a row": func(e *harness.Env) []*harness.Process {
			e.Exec(`CREATE TABLE flawed (id text PRIMARY KEY); INSERT INTO flawed SELECT name FROM people;
				ALTER TABLE flawed ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
				CREATE POLICY numbers ON flawed USING (id::int > 0)`)
			return []*harness.Process{e.DrainHalts("public.flawed")}
		},
		"wrong password": func(e *harness.Env) []*harness.Process {
			e.Config.URL = strings.Replace(e.Config.URL, e.DB.Password, canary, 1)
			p := e.Start()
			p.AwaitLog("password")
			return []*harness.Process{p}
		},
		"malformed URL": func(e *harness.Env) []*harness.Process {
			e.Config.URL = "postgres://user:" + canary + "%zz@" + e.Postgres.Addr + "/db"
			return []*harness.Process{e.Run(2, "run")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			e.Environ = []string{"PGSOURCE_LOG_LEVEL=debug"}
			e.Exec(fmt.Sprintf(`CREATE TABLE people (name text PRIMARY KEY, story text);
				ALTER TABLE people ALTER story SET STORAGE EXTERNAL;
				INSERT INTO people SELECT '%s' || n, repeat('%[1]s', 600) FROM generate_series(1, 40) n`, canary))
			processes := provoke(e)
			for _, command := range []string{"status", "check"} {
				p := e.Spawn(command)
				p.Wait()
				processes = append(processes, p)
			}
			for _, p := range processes {
				expectNoCanary(e, p.Log()+p.Stdout())
			}
		})
	}
}

func expectNoCanary(e *harness.Env, output string) {
	e.T.Helper()
	for _, spelling := range []string{
		canary,
		hex.EncodeToString([]byte(canary)),
		base64.StdEncoding.EncodeToString([]byte(canary)),
		strings.Trim(fmt.Sprintf("%d", []byte(canary)), "[]"),
		e.DB.Password,
	} {
		if strings.Contains(output, spelling) {
			e.T.Errorf("the output holds %q:\n%.3000s", spelling, output)
		}
	}
}
