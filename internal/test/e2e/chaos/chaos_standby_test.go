package chaos

import (
	"fmt"
	"strings"
	"time"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// standbyFaults strike the standby of backfill.url, on which the run begins.
var standbyFaults = []chaosFault{
	{name: "delay the standby's replay", weight: 10, strike: func(c *chaos) {
		c.readOnStandby(true)
		c.standby.Delay(time.Duration(100+c.random.IntN(900)) * time.Millisecond)
		c.linger(harness.Sized(2*time.Second, 10*time.Second))
		c.standby.Delay(0)
	}},
	{name: "pause the standby's replay", weight: 10, strike: func(c *chaos) {
		c.readOnStandby(true)
		c.standby.Pause()
		c.awaitRecovery() // the stream goes on
		c.linger(harness.Sized(2*time.Second, 10*time.Second))
		c.standby.Resume()
	}},
	{name: "cause conflicts with the standby's recovery", weight: 8, strike: func(c *chaos) {
		c.readOnStandby(true)
		for range 10 {
			c.Exec("VACUUM (TRUNCATE false) audited, compacted, " + c.troubled.table)
			c.linger(100 * time.Millisecond)
		}
	}},
	{name: "restart or crash the standby", weight: 10, strike: func(c *chaos) {
		c.readOnStandby(true)
		if c.random.IntN(2) == 0 {
			c.standby.Postgres.Stop()
		} else {
			c.standby.Postgres.Crash()
		}
		c.awaitRecovery() // the stream goes on
		c.Must(c.standby.Postgres.Start())
	}},
	{name: "move the backfill to the primary", weight: 30, strike: func(c *chaos) { c.readOnStandby(false) }},
}

// addStandby starts one without feedback, so that a vacuum cancels its reads.
func (c *chaos) addStandby() {
	c.standby = harness.NewReplica(c.Env, "standby")
	c.Config.Connector = c.withStandby(true)
}

// withStandby returns the connector's settings with backfill.url, or without.
func (c *chaos) withStandby(on bool) string {
	const without = "backfill {\n"
	with := fmt.Sprintf("%surl = %q\n", without, c.standby.DB.URL)
	settings := strings.Replace(c.Config.Connector, with, without, 1)
	if on {
		return strings.Replace(settings, without, with, 1)
	}
	return settings
}

func (c *chaos) readOnStandby(on bool) {
	if settings := c.withStandby(on); settings != c.Config.Connector {
		c.reload(settings, harness.ReloadApplied, "unchanged=0")
	}
}

// endReaders ends the sessions that read rows, on whichever server.
func (c *chaos) endReaders() {
	c.Admin(harness.EndReadersSQL, "pgsource_"+c.Name)
	c.standby.Control(`SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = $1`, "pgsource_"+c.Name)
}
