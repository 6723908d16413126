package httpapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/pgsource/pgsource/connector"
	"github.com/pgsource/pgsource/internal/fault"
	"github.com/pgsource/pgsource/internal/run/status"
)

// connectAPI answers as Kafka Connect's REST API does, with one task to a connector.
type connectAPI struct {
	worker string
	views  func() []view
}

type connectStatus struct {
	Name      string        `json:"name"`
	Connector connectState  `json:"connector"`
	Tasks     []connectTask `json:"tasks"`
	Type      string        `json:"type"`
}

type connectState struct {
	State  string `json:"state"`
	Worker string `json:"worker_id"`
	Trace  string `json:"trace,omitempty"`
}

type connectTask struct {
	ID int `json:"id"`
	connectState
}

type connectError struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

var connectStates = map[connector.Phase]string{
	connector.Starting:  "UNASSIGNED",
	connector.Waiting:   "UNASSIGNED",
	connector.Streaming: "RUNNING",
	connector.Retrying:  "RESTARTING",
	connector.Halted:    "FAILED",
	paused:              "PAUSED",
}

// elsewhere is connectStates for a connector that this process does not run.
var elsewhere = map[status.State]string{status.Running: "RUNNING", status.Paused: "PAUSED", status.Halted: "FAILED"}

func (api connectAPI) describe(v view) connectStatus {
	state := connectState{State: connectStates[v.phase()], Worker: api.worker}
	halt := fault.As(v.Err)
	if v.Phase == connector.Stopped {
		state, halt = connectState{State: cmp.Or(elsewhere[v.report.State], "UNASSIGNED"), Worker: v.report.Worker}, v.report.Halt
	}
	if halt != nil {
		state.Trace = halt.Error() + "\n" + halt.Remedy
	}
	return connectStatus{Name: v.report.Connector, Connector: state, Tasks: []connectTask{{connectState: state}}, Type: "source"}
}

func (api connectAPI) list(w http.ResponseWriter, r *http.Request) {
	names, expanded := []string{}, map[string]map[string]connectStatus{}
	for _, v := range api.views() {
		names = append(names, v.report.Connector)
		expanded[v.report.Connector] = map[string]connectStatus{"status": api.describe(v)}
	}
	if slices.Contains(r.URL.Query()["expand"], "status") {
		reply(w, http.StatusOK, expanded)
	} else {
		reply(w, http.StatusOK, names)
	}
}

func (api connectAPI) status(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	for _, v := range api.views() {
		if v.report.Connector == name {
			reply(w, http.StatusOK, api.describe(v))
			return
		}
	}
	reply(w, http.StatusNotFound, connectError{http.StatusNotFound, "No status found for connector " + name})
}

func reply[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has gone
}
