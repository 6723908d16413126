package harness

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// Endpoint is the HTTP side of a test's connector.
type Endpoint struct {
	*Env
	Addr string
}

// AwaitAnswer returns the first answer with the code whose body is good.
func (e Endpoint) AwaitAnswer(path string, code int, good func(body string) bool) (body string) {
	e.T.Helper()
	e.Eventually(func() error {
		response, err := http.Get("http://" + e.Addr + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if body = string(text); err != nil || response.StatusCode != code || !good(body) {
			return fmt.Errorf("%s answers %d:\n%s", path, response.StatusCode, body)
		}
		return nil
	})
	return body
}

// AwaitText waits for an answer with the code and the text.
func (e Endpoint) AwaitText(path string, code int, text string) {
	e.T.Helper()
	e.AwaitAnswer(path, code, func(body string) bool { return strings.Contains(body, text) })
}

// AwaitMetric waits for a series, given as a name and the labels after the connector's.
func (e Endpoint) AwaitMetric(name, labels string, good func(float64) bool) (scrape string) {
	e.T.Helper()
	line := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(fmt.Sprintf(`pgsource_%s{connector=%q%s} `, name, e.Name, labels)) + `(.*)$`)
	return e.AwaitAnswer("/metrics", http.StatusOK, func(body string) bool {
		match := line.FindStringSubmatch(body)
		if match == nil {
			return false
		}
		value, err := strconv.ParseFloat(match[1], 64)
		return err == nil && good(value)
	})
}
