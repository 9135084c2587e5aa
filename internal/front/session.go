// Package front takes MCP from hosts, over stdio and HTTP and in either era,
// works out who is calling, and hands each request to the gate.
package front

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/process"
	"sluice/internal/rawjson"
)

// Identity is who is calling, and what they may reach.
type Identity struct {
	Caller *policy.Caller
	// Sources are the only ones allowed; nil allows all.
	Sources []string
	// Valid, if set, fails once the credential has expired or been revoked.
	Valid func() error
	// Expires, if set, ends the streams that the credential opens. Its sessions go on with a newer one.
	Expires time.Time
}

// stream carries messages to a host. *mcp.Writer is one.
type stream interface {
	Send(ctx context.Context, m *mcp.Message) error
	Offer(m *mcp.Message) error
}

// session is one host's connection: a stdio process, a legacy HTTP session, or
// all of one caller's HTTP requests that have none.
type session struct {
	gate     *gate.Gate
	watcher  *watcher
	endpoint string // a source's name, or "" for the merged endpoint
	done     chan struct{}
	// shared marks the session of requests that have none, which must remember nothing of any.
	shared bool

	legacy atomic.Pointer[mcp.Client] // set by initialize
	modern atomic.Pointer[mcp.Client] // the last one seen, to save making it again
	// ready is closed when a legacy host will take requests.
	ready chan struct{}

	mu       sync.Mutex
	logLevel string
	open     map[*request]struct{}
	asked    map[string]chan *mcp.Message
	lastID   int64
	out      stream        // for messages outside any request; nil while there is none
	hasOut   chan struct{} // closed when out is next set
	peer     *gate.Peer    // as of initialize
}

func newSession(w *watcher, endpoint string) *session {
	return &session{
		gate: w.gate, watcher: w, endpoint: endpoint,
		done: make(chan struct{}), ready: make(chan struct{}), hasOut: make(chan struct{}),
		open: map[*request]struct{}{}, asked: map[string]chan *mcp.Message{},
	}
}

// request is one request from a host, while it is being served.
type request struct {
	mcp.Message
	meta     rawjson.Value // of its params
	session  *session
	identity *Identity
	out      stream
	// headers are a modern HTTP request's Mcp-Param headers, and otherwise nil.
	headers map[string]string
	trace   string // the traceparent header

	client    *mcp.Client
	logLevel  string
	cancel    context.CancelCauseFunc
	cancelled atomic.Bool
}

var errCancelled = errors.New("the host cancelled the request")

func (s *session) peerFor(id *Identity, client *mcp.Client, host gate.Listening) *gate.Peer {
	return &gate.Peer{
		Caller: id.Caller, Sources: id.Sources, Valid: id.Valid,
		Endpoint: s.endpoint, Merged: s.endpoint == "", Done: s.done, Client: client, Host: host,
	}
}

func (s *session) newClient(modern bool, capabilities rawjson.Value) *mcp.Client {
	if s.endpoint == "" {
		// A host confines an App to its own server's tools, which merging would undo.
		capabilities = rawjson.Set(capabilities, nil, "extensions", mcp.ExtensionApps)
		// Nor could it tell which server asks about a task that it runs.
		capabilities = rawjson.Set(capabilities, nil, "tasks", "requests")
	}
	if last := s.modern.Load(); modern && last != nil && bytes.Equal(last.Capabilities, capabilities) {
		return last
	}
	client := mcp.NewClient(modern, capabilities)
	if modern {
		s.modern.Store(client)
	}
	return client
}

// begin registers r, so that a cancellation which follows it at once finds it.
func (s *session) begin(ctx context.Context, r *request) context.Context {
	r.session = s
	ctx, r.cancel = context.WithCancelCause(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[r], r.logLevel = struct{}{}, s.logLevel
	return ctx
}

// serve returns the response to a request that has begun, or nil if the host has cancelled it.
func (s *session) serve(ctx context.Context, r *request) *mcp.Message {
	result, err := r.dispatch(ctx)
	s.mu.Lock()
	delete(s.open, r)
	s.mu.Unlock()
	if r.cancel(nil); r.cancelled.Load() {
		return nil
	}
	return mcp.Response(r.ID, result, err)
}

// take handles a notification or a response.
func (s *session) take(m *mcp.Message) {
	s.mu.Lock()
	peer := s.peer
	switch m.Method {
	case "":
		if waiting := s.asked[string(m.ID)]; waiting != nil {
			delete(s.asked, string(m.ID))
			waiting <- m
		}
	case "notifications/initialized":
		if !process.Closed(s.ready) {
			close(s.ready)
		}
	case "notifications/cancelled":
		id := rawjson.Canonical(rawjson.Get(m.Params, "requestId"))
		for r := range s.open {
			if bytes.Equal(rawjson.Canonical(r.ID), id) {
				r.cancelled.Store(true)
				r.cancel(errCancelled)
			}
		}
	}
	s.mu.Unlock()
	if m.Method == "notifications/roots/list_changed" && peer != nil {
		go s.gate.Tell(peer, m.Method, nil)
	}
}

// hangUp marks the host as gone. Requests that are open run on.
func (s *session) hangUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !process.Closed(s.done) {
		close(s.done)
	}
}

// close ends the session and its requests.
func (s *session) close() {
	s.hangUp()
	s.mu.Lock()
	peer := s.peer
	for r := range s.open {
		r.cancel(errors.New("the host has gone"))
	}
	s.mu.Unlock()
	if peer != nil {
		s.watcher.forget(s)
		s.gate.Leave(peer)
	}
}

// setOut makes out the stream for messages outside any request, and returns the one before.
func (s *session) setOut(out stream) (previous stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	previous, s.out = s.out, out
	close(s.hasOut)
	s.hasOut = make(chan struct{})
	return previous
}

// Notify implements gate.Host, for a legacy host between requests.
func (s *session) Notify(method string, params rawjson.Value) {
	s.mu.Lock()
	out, level := s.out, s.logLevel
	s.mu.Unlock()
	if out != nil && process.Closed(s.ready) && loud(method, params, level) {
		s.watcher.told(s, method)
		_ = out.Offer(&mcp.Message{Method: method, Params: params}) // a host that does not read misses it
	}
}

// Request implements gate.Host, for a legacy host between requests.
func (s *session) Request(ctx context.Context, method string, params rawjson.Value) (rawjson.Value, error) {
	// The host opens its stream just after the handshake, which a server may not wait for.
	patience := time.After(5 * time.Second)
	select {
	case <-s.ready:
	case <-time.After(time.Second):
	}
	for {
		s.mu.Lock()
		out, next := s.out, s.hasOut
		s.mu.Unlock()
		if out != nil {
			return s.ask(ctx, out, method, params)
		}
		select {
		case <-next:
		case <-patience:
			return nil, errors.New("the host has no stream open for requests")
		}
	}
}

func (s *session) ask(ctx context.Context, out stream, method string, params rawjson.Value) (rawjson.Value, error) {
	answer := make(chan *mcp.Message, 1)
	s.mu.Lock()
	s.lastID++
	id := rawjson.Quote(fmt.Sprint("sluice-", s.lastID))
	s.asked[string(id)] = answer
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.asked, string(id))
	}()
	if err := out.Send(ctx, &mcp.Message{ID: id, Method: method, Params: params}); err != nil {
		return nil, err
	}
	select {
	case m := <-answer:
		return m.Outcome()
	case <-s.done:
		return nil, errors.New("the host has gone")
	case <-ctx.Done():
		_ = out.Offer(&mcp.Message{Method: "notifications/cancelled", Params: rawjson.Set(nil, id, "requestId")})
		return nil, context.Cause(ctx)
	}
}

// Notify implements gate.Host, for the time of one request.
func (r *request) Notify(method string, params rawjson.Value) {
	// A modern request's stream takes only its progress, and logs if it asked for them.
	unwanted := r.client.Modern && method != "notifications/progress" && (method != "notifications/message" || r.logLevel == "")
	if !unwanted && !r.cancelled.Load() && loud(method, params, r.logLevel) {
		_ = r.out.Offer(&mcp.Message{Method: method, Params: params}) // a host that does not read misses it
	}
}

// Request implements gate.Host, for the time of one request.
func (r *request) Request(ctx context.Context, method string, params rawjson.Value) (rawjson.Value, error) {
	return r.session.ask(ctx, r.out, method, params)
}

// loud reports whether a notification passes a host's log level.
func loud(method string, params rawjson.Value, level string) bool {
	return method != "notifications/message" || mcp.Severity(rawjson.Text(rawjson.Get(params, "level"))) >= mcp.Severity(level)
}
