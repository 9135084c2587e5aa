package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"sluice/internal/mcp"
)

// sseLink is the 2024 transport: replies come on one long event stream, whose
// first event says where to post.
type sseLink struct{ http *httpLink }

func openSSE(ctx context.Context, c *conn) (link, error) {
	h := newHTTPLink(c)
	defer context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })()
	resp, err := h.stream(c.ctx, "")
	if err != nil {
		return nil, err
	}
	events := mcp.NewEventReader(resp.Body, c.source.Limit)
	name, endpoint, err := events.Next()
	if err == nil && name != "endpoint" {
		err = errors.New("its event stream does not begin with an endpoint")
	}
	if err == nil {
		err = h.moveTo(string(endpoint))
	}
	if err != nil {
		resp.abort()
		return nil, err
	}
	go func() {
		defer resp.abort()
		c.end(fmt.Errorf("its event stream ended: %w", c.readEvents(events, nil)))
	}()
	return sseLink{h}, nil
}

func (l sseLink) send(ctx context.Context, m *mcp.Message, x *exchange) error {
	resp, err := l.http.do(ctx, request{method: http.MethodPost, headers: postHeaders, body: m}, nil)
	if err != nil {
		return err
	}
	if resp.StatusCode >= 300 {
		return l.http.refusal(resp, m, x)
	}
	resp.finish()
	return nil
}

// close has nothing to do: the stream ends with the connection's context.
func (sseLink) close() {}
