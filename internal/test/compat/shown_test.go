package compat

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/pgsource/pgsource/internal/test/harness"
)

// observer collects what a version's commands and routes show.
type observer struct {
	*harness.Env
	addr string
	// fields has a line for the type at each path of a JSON report, and for each fixed value.
	fields  []string
	metrics []string
}

// enums are the fields whose values scripts compare.
var enums = []string{"action", "backfill", "difference", "for", "result", "state", "verdict"}

// noteJSON takes in a report of one JSON value, or of one on each line.
func (o *observer) noteJSON(report, text string) {
	o.T.Helper()
	for values := json.NewDecoder(strings.NewReader(text)); values.More(); {
		var value any
		o.Must(values.Decode(&value))
		o.noteValue(report+" $", value)
	}
}

func (o *observer) noteValue(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			o.noteValue(path+"."+strings.ReplaceAll(name, o.Name, "NAME"), field)
		}
	case []any:
		o.fields = append(o.fields, path+" is a list")
		for _, element := range value {
			o.noteValue(path+"[]", element)
		}
	case string:
		o.fields = append(o.fields, path+" is a string")
		if slices.Contains(enums, path[strings.LastIndex(path, ".")+1:]) {
			o.fields = append(o.fields, fmt.Sprintf("%s = %q", path, value))
		}
	case float64:
		o.fields = append(o.fields, path+" is a number")
	case bool:
		o.fields = append(o.fields, path+" is a bool")
	}
}

// command runs a command with --json, and expects the exit status.
func (o *observer) command(status int, args ...string) {
	o.T.Helper()
	o.noteJSON(args[0], o.Run(status, append(args, "--json")...).Stdout())
}

// status takes in the first report of a connector that has all the texts.
func (o *observer) status(connector string, texts ...string) {
	o.T.Helper()
	o.noteJSON("status", o.awaitTexts(texts, func() string {
		p := o.Spawn("status", "--json", "--connector", connector)
		p.Wait()
		return p.Stdout()
	}))
}

var (
	typeLine   = regexp.MustCompile(`(?m)^# TYPE (pgsource_\w+) (\w+)$`)
	seriesLine = regexp.MustCompile(`(?m)^pgsource_\w+(\{.*\})?`)
	freeLabel  = regexp.MustCompile(`\b(connector|table|reason|pid|le)="[^"]*"`)
)

// scrape takes in the first metrics that have a series of each name.
func (o *observer) scrape(names ...string) {
	o.T.Helper()
	var texts []string
	for _, name := range names {
		texts = append(texts, "\npgsource_"+name+"{")
	}
	body := o.awaitTexts(texts, func() string {
		_, body := o.get("/metrics")
		return body
	})
	for _, match := range typeLine.FindAllStringSubmatch(body, -1) {
		o.metrics = append(o.metrics, match[1]+" is a "+match[2])
	}
	for _, series := range seriesLine.FindAllString(body, -1) {
		o.metrics = append(o.metrics, freeLabel.ReplaceAllString(series, "$1"))
	}
}

func (o *observer) awaitTexts(texts []string, read func() string) (output string) {
	o.T.Helper()
	o.Eventually(func() error {
		output = read()
		for _, text := range texts {
			if !strings.Contains(output, text) {
				return fmt.Errorf("no %s in:\n%s", text, output)
			}
		}
		return nil
	})
	return output
}

func (o *observer) get(path string) (code int, body string) {
	o.T.Helper()
	response, err := http.Get("http://" + o.addr + path)
	o.Must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	o.Must(err)
	return response.StatusCode, string(text)
}
