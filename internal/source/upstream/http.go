package upstream

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/process"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
	"sluice/internal/web"
)

var (
	errSessionGone = errors.New("it has forgotten the session")
	errNoReply     = errors.New("its answer held no reply")
)

// statusError is an HTTP refusal that came with no JSON-RPC error.
type statusError struct {
	code int
	text string
}

func (e *statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("it answered HTTP %d %s %s", e.code, http.StatusText(e.code), e.text))
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.code
	}
	return 0
}

// httpLink is the Streamable HTTP transport.
type httpLink struct {
	conn *conn
	pool *pool
	// path follows redirects within the origin. session and version are header lines, set by a legacy handshake.
	path, session, version atomic.Value
}

func newHTTPLink(c *conn) *httpLink {
	h := &httpLink{conn: c, pool: c.source.pool(c.launch.url)}
	h.path.Store(c.launch.url.RequestURI())
	h.session.Store("")
	h.version.Store("")
	return h
}

func openHTTP(_ context.Context, c *conn) (link, error) { return newHTTPLink(c), nil }

func (h *httpLink) agree(version string) { h.version.Store(header(mcp.HeaderVersion, version)) }

func (h *httpLink) sessionHeaders() string {
	return h.session.Load().(string) + h.version.Load().(string)
}

func header(name, value string) string {
	if value == "" || !httpguts.ValidHeaderFieldValue(value) {
		return ""
	}
	return name + ": " + value + "\r\n"
}

const (
	postHeaders = "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
	getHeaders  = "Accept: text/event-stream\r\n"
)

func (h *httpLink) send(ctx context.Context, m *mcp.Message, x *exchange) error {
	r := request{method: http.MethodPost, body: m, headers: postHeaders + h.sessionHeaders()}
	var caller *policy.Caller
	if x != nil {
		caller = x.caller
	}
	if x != nil && x.modern {
		r.headers = postHeaders + header(mcp.HeaderVersion, mcp.Modern) + header(mcp.HeaderMethod, mcp.EncodeHeader(m.Method)) + x.headers
		if member := mcp.NameMember(m.Method); member != "" {
			r.headers += header(mcp.HeaderName, mcp.EncodeHeader(rawjson.Text(rawjson.Get(m.Params, member))))
		}
	}
	resp, err := h.do(ctx, r, caller)
	if err != nil {
		return err
	}
	if m.Method == "initialize" {
		h.session.Store(header(mcp.HeaderSession, resp.Header.Get(mcp.HeaderSession)))
	}
	switch {
	case resp.StatusCode >= 300:
		return h.refusal(resp, m, x)
	case x == nil:
		resp.finish()
		return nil
	case isEventStream(resp):
		err = h.follow(ctx, resp, x)
	default:
		var body []byte
		if body, err = resp.readAll(h.conn.source.Limit); len(body) > 0 {
			h.conn.receive(body, x)
		}
		if err == nil && len(x.reply) == 0 {
			err = fmt.Errorf("%w (HTTP %d, %s)", errNoReply, resp.StatusCode, visible.Line(resp.Header.Get("Content-Type")))
		}
	}
	if err != nil {
		return &gate.Lost{Err: err}
	}
	return nil
}

func isEventStream(resp *response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

// refusal explains an error status.
func (h *httpLink) refusal(resp *response, m *mcp.Message, x *exchange) error {
	body, _ := resp.readAll(1 << 20) // without it, the status alone explains
	reply, invalid := mcp.ParseFromServer(body)
	ours := invalid == nil && reply.Error != nil && string(reply.ID) == string(m.ID)
	inSession := h.session.Load() != "" && m.Method != "initialize"
	// The protocol says 404 for a forgotten session. Servers written from the TypeScript examples say 400.
	blamesSession := resp.StatusCode == http.StatusBadRequest && strings.Contains(strings.ToLower(string(body)), "session")
	if inSession && (resp.StatusCode == http.StatusNotFound || blamesSession && (x == nil || x.visit == nil || h.forgotten())) {
		h.session.Store("")
		h.conn.end(errSessionGone)
		return errSessionGone
	}
	if x != nil && (ours || invalid == nil && reply.Error != nil && resp.StatusCode == http.StatusBadRequest && x.modern) {
		x.settle(reply.Outcome())
		return nil
	}
	body = h.conn.source.Outlet.Redact(body) // before it is cut, or half a secret would stay
	err := &statusError{resp.StatusCode, visible.Line(strings.TrimSpace(string(body[:min(len(body), 200)])))}
	if resp.StatusCode >= 500 {
		return &gate.Lost{Err: err}
	}
	return err
}

// forgotten tells a lost session from a call that ran, and failed with the word in its message.
func (h *httpLink) forgotten() bool {
	ctx, cancel := context.WithTimeout(h.conn.ctx, briefly)
	defer cancel()
	_, _ = h.conn.ask(ctx, nil, "ping", nil) // the same refusal of this ends the connection
	return errors.Is(context.Cause(h.conn.ctx), errSessionGone)
}

// follow reads a request's event stream up to its reply, resuming it where a legacy server allows.
func (h *httpLink) follow(ctx context.Context, resp *response, x *exchange) error {
	for lastID, retry := "", time.Second; ; {
		events := mcp.NewEventReader(resp.Body, h.conn.source.Limit)
		err := h.conn.readEvents(events, x)
		lastID, retry = cmp.Or(events.LastID, lastID), cmp.Or(events.Retry, retry)
		events.Release()
		if err == nil {
			resp.finish()
			return nil
		}
		resp.abort()
		if x.modern || lastID == "" {
			return fmt.Errorf("%w: the stream ended (%w)", errNoReply, err)
		}
		if err := process.Sleep(ctx, retry); err != nil {
			return err
		}
		if resp, err = h.stream(ctx, lastID); err != nil {
			return err
		}
	}
}

// readEvents passes messages on until x has its reply, which gives nil, or the stream ends.
func (c *conn) readEvents(events *mcp.EventReader, x *exchange) error {
	for x == nil || len(x.reply) == 0 {
		name, data, err := events.Next()
		if large, ok := errors.AsType[*mcp.TooLarge](err); ok {
			c.reject(large.Message, x, large)
		} else if err != nil {
			return err
		} else if name == "" || name == "message" {
			c.receive(data, x)
		}
	}
	return nil
}

// stream opens an event stream by GET.
func (h *httpLink) stream(ctx context.Context, lastID string) (*response, error) {
	resp, err := h.do(ctx, request{method: http.MethodGet, headers: getHeaders + h.sessionHeaders() + header("Last-Event-ID", lastID)}, nil)
	if err != nil {
		return nil, unlost(err)
	}
	if resp.StatusCode != http.StatusOK || !isEventStream(resp) {
		resp.finish()
		return nil, &statusError{code: resp.StatusCode}
	}
	return resp, nil
}

// listen holds a legacy session's own event stream open, if the server has one.
func (h *httpLink) listen() {
	c, lastID := h.conn, ""
	c.reconnecting(c.ctx, func(opened func()) bool {
		resp, err := h.stream(c.ctx, lastID)
		if status := statusOf(err); err != nil {
			return status == 0 || status >= 500 || status == http.StatusTooManyRequests || status == http.StatusConflict
		}
		defer resp.abort()
		opened()
		events := mcp.NewEventReader(resp.Body, c.source.Limit)
		defer events.Release()
		_ = c.readEvents(events, nil) // it ends only by error, and any error means reconnect
		lastID = cmp.Or(events.LastID, lastID)
		return true
	})
}

// do makes a request with the caller's credentials. It repeats it only after
// answers that say it was not acted on: a redirect, or a token refused.
func (h *httpLink) do(ctx context.Context, r request, caller *policy.Caller) (*response, error) {
	c, credentials := h.conn, h.conn.source.Credentials
	caller = cmp.Or(caller, c.in.caller)
	headers := r.headers + c.launch.headers
	for tries := 0; ; tries++ {
		r.path, r.headers = h.path.Load().(string), headers
		var token string
		if credentials != nil {
			var err error
			if token, err = credentials.Token(ctx, caller); err != nil {
				return nil, err
			}
			if token != "" {
				r.headers += header("Authorization", "Bearer "+token)
			}
		}
		resp, err := h.pool.do(ctx, r)
		if err != nil || tries == 3 {
			return resp, err
		}
		switch status := resp.StatusCode; {
		case status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect:
			resp.finish()
			err = h.moveTo(resp.Header.Get("Location"))
		case credentials != nil && (status == http.StatusUnauthorized || status == http.StatusForbidden && lacksScope(resp)):
			resp.finish()
			err = credentials.Rejected(ctx, caller, token, status, resp.Header.Values("WWW-Authenticate"))
		default:
			return resp, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func lacksScope(resp *response) bool {
	return strings.Contains(strings.Join(resp.Header.Values("WWW-Authenticate"), ","), "insufficient_scope")
}

// moveTo follows an address that the server gives, as long as credentials would stay with the same origin.
func (h *httpLink) moveTo(location string) error {
	home := h.conn.launch.url
	u, err := home.Parse(location)
	if err != nil || u.Scheme != home.Scheme || web.HostPort(u) != web.HostPort(home) {
		return errors.New("it points to another origin, where Sluice sends nothing; if you trust that address, make it the server's url")
	}
	h.path.Store(u.RequestURI())
	return nil
}

func (h *httpLink) close() {
	if h.session.Load() == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if resp, err := h.do(ctx, request{method: http.MethodDelete, headers: h.sessionHeaders()}, nil); err == nil {
		_, _ = io.Copy(io.Discard, io.LimitReader(resp.Body, 1<<10))
		resp.abort()
	}
}

func withBasicAuth(headers map[string]string, user *url.Userinfo) map[string]string {
	if headers == nil {
		headers = map[string]string{}
	}
	password, _ := user.Password()
	headers["Authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
	return headers
}
