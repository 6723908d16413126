package harness

import (
	"encoding/json"
	"fmt"
)

// AwaitFreeSlot outwaits the walsender of a process that has ended.
func (e *Env) AwaitFreeSlot() {
	e.T.Helper()
	e.AwaitSQL(`SELECT NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1 AND active)`, e.Slot())
}

// DropSlot drops the connector's slot once it is free.
func DropSlot(e *Env) {
	e.T.Helper()
	e.AwaitFreeSlot()
	e.Admin(`SELECT pg_drop_replication_slot($1)`, e.Slot())
}

// Recovers runs recover --yes and expects its plan: "slot_lost true [public.items] []"
// is the cause, whether the slot is new, and the tables to backfill and to adopt.
func (e *Env) Recovers(want string, flags ...string) {
	e.T.Helper()
	e.AwaitFreeSlot()
	var plan struct {
		Causes          []struct{ Reason string }
		NewSlot         bool `json:"new_slot"`
		Backfill, Adopt []string
	}
	e.Must(json.Unmarshal([]byte(e.Run(0, append([]string{"recover", "--yes", "--json"}, flags...)...).Stdout()), &plan))
	got := ""
	for _, cause := range plan.Causes {
		got += cause.Reason + " "
	}
	if got += fmt.Sprint(plan.NewSlot, plan.Backfill, plan.Adopt); got != want {
		e.T.Fatalf("the plan is %q, want %q", got, want)
	}
}

// OverwriteOffsets makes one of the connector's stored records unreadable.
func (e *Env) OverwriteOffsets(key string) {
	e.T.Helper()
	e.WriteStored(key, "{")
}
