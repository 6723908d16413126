package registry

import (
	"context"
	"errors"
	"net/http"

	"github.com/twmb/franz-go/pkg/sr"
)

// Ping reports what would keep the client from reading the subject of a topic's
// values, which need not exist. It registers nothing.
func (c *Client) Ping(ctx context.Context, topic string) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	_, err = client.SchemaByVersion(ctx, topic+"-value", -1)
	// A bare 404 is a wrong URL. The registry's own carries a code such as 40401.
	if answer, ok := errors.AsType[*sr.ResponseError](err); err == nil || ok && answer.ErrorCode/100 == http.StatusNotFound {
		return nil
	}
	return classify("read the schema of "+topic+"-value", err)
}
