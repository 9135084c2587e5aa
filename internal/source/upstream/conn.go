package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// link is a transport. It hands what the server sends to conn.receive.
type link interface {
	// send delivers m; x is nil unless m is a request. An error that is not a
	// *gate.Lost means that the server did not act on it.
	send(ctx context.Context, m *mcp.Message, x *exchange) error
	close()
}

// conn is one run of a process, or one session: it matches replies to requests.
type conn struct {
	source *Source
	in     *instance
	launch *launch
	link   link
	ctx    context.Context // its cause is why the connection ended
	end    context.CancelCauseFunc

	// These are set by the handshake.
	modern   bool
	greeting rawjson.Value

	mu       sync.Mutex
	lastID   int64
	pending  map[int64]*exchange
	serving  map[string]context.CancelFunc // the server's own requests, by id
	draining bool
	lastCall time.Time
	logLevel string
	pushing  int // how many channels the server has for telling us of changes

	refusing atomic.Int32

	watchMu sync.Mutex
	watched []string
	unwatch context.CancelFunc
}

// exchange is a request that awaits its reply.
type exchange struct {
	reply chan reply
	// modern, headers and caller shape the request over HTTP.
	modern  bool
	headers string
	caller  *policy.Caller
	// visit is the call that the request is for, if any.
	visit *visit
	// acknowledged is closed when the server accepts a subscription.
	acknowledged chan struct{}
}

type reply struct {
	result rawjson.Value
	err    error
}

func (x *exchange) settle(result rawjson.Value, err error) {
	select {
	case x.reply <- reply{result, err}:
	default:
	}
}

// request sends a request and waits for its reply.
func (c *conn) request(ctx context.Context, method string, params rawjson.Value, x *exchange) (rawjson.Value, error) {
	if err := errors.Join(context.Cause(ctx), context.Cause(c.ctx)); err != nil {
		return nil, err
	}
	x.reply = make(chan reply, 1)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.pending[id] = x
	c.mu.Unlock()
	defer c.forget(id)

	m := &mcp.Message{ID: rawjson.Number(id), Method: method, Params: params}
	if x.visit != nil && x.visit.wantsProgress {
		m.Params = rawjson.Set(params, m.ID, "_meta", "progressToken")
	}
	err := c.link.send(ctx, m, x)
	if _, lost := errors.AsType[*gate.Lost](err); err != nil && !lost {
		return nil, err
	}
	if err == nil {
		select {
		case r := <-x.reply:
			return r.result, r.err
		case <-c.ctx.Done():
		case <-ctx.Done():
		}
	}
	switch {
	case len(x.reply) > 0:
		r := <-x.reply
		return r.result, r.err
	case ctx.Err() != nil:
		// Modern HTTP has been told by the closing of the stream.
		if _, http := c.link.(*httpLink); method != "initialize" && method != "server/discover" && (!http || !x.modern) {
			go c.notify("notifications/cancelled", rawjson.Set(nil, m.ID, "requestId"))
		}
		return nil, &gate.Lost{Err: context.Cause(ctx)}
	case err == nil:
		return nil, &gate.Lost{Err: context.Cause(c.ctx)}
	}
	return nil, err
}

// ask is request for the connection's own business, on behalf of a client.
func (c *conn) ask(ctx context.Context, client *mcp.Client, method string, params rawjson.Value) (rawjson.Value, error) {
	if c.modern {
		params = stamp(params, client.Capabilities, "")
	}
	return c.request(ctx, method, params, &exchange{modern: c.modern})
}

// stamp adds what every modern request says of its client.
func stamp(params, capabilities rawjson.Value, logLevel string) rawjson.Value {
	own := slices.Concat([]byte(`{"`+mcp.MetaVersion+`":"`+mcp.Modern+`","`+mcp.MetaCapabilities+`":`), rawjson.Delete(capabilities, "tasks"),
		[]byte(`,"`+mcp.MetaClientInfo+`":`), self(), []byte("}"))
	meta := rawjson.Merge(rawjson.Get(params, "_meta"), own)
	if logLevel != "" {
		meta = rawjson.Set(meta, rawjson.Quote(logLevel), mcp.MetaLogLevel)
	}
	return rawjson.Set(params, meta, "_meta")
}

var self = sync.OnceValue(mcp.Self)

// briefly bounds a message that nobody is waiting on.
const briefly = 10 * time.Second

// post sends a notification or a response.
func (c *conn) post(m *mcp.Message) error {
	ctx, cancel := context.WithTimeout(c.ctx, briefly)
	defer cancel()
	return c.link.send(ctx, m, nil)
}

func (c *conn) notify(method string, params rawjson.Value) {
	if err := c.post(&mcp.Message{Method: method, Params: params}); err != nil && c.ctx.Err() == nil {
		c.source.log.notef("could not send %s: %v", method, err)
	}
}

func (c *conn) forget(id int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pending[id].visit != nil {
		c.lastCall = time.Now()
	}
	delete(c.pending, id)
	if c.draining && !c.busy() {
		c.end(errStopped)
	}
}

// busy reports whether any request but a subscription is open. The caller holds mu.
func (c *conn) busy() bool {
	for _, x := range c.pending {
		if x.acknowledged == nil {
			return true
		}
	}
	return false
}

func (c *conn) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining = true; !c.busy() {
		c.end(errStopped)
	}
}

func (c *conn) idleFor() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.busy() {
		return 0
	}
	return time.Since(c.lastCall)
}

func (c *conn) lookup(id rawjson.Value) *exchange {
	n, ok := rawjson.Int(id)
	if !ok { // some servers turn our numbers into strings
		n, _ = rawjson.Int(rawjson.Unquote(id))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pending[n]
}

// receive takes one message from the server. related is the request on whose
// stream it came, where the transport can tell.
func (c *conn) receive(line []byte, related *exchange) {
	m, err := mcp.ParseFromServer(line)
	switch {
	case err != nil && rawjson.Get(line, "jsonrpc") == nil:
		c.source.log.noise(line)
	case err != nil:
		c.reject(m, related, err)
	case m.IsResponse():
		x := c.lookup(m.ID)
		if x == nil && m.Error != nil {
			x = related // an error about the HTTP request itself has no id
		}
		if x != nil {
			x.settle(m.Outcome())
		}
	case m.IsRequest():
		c.serve(m, related)
	default:
		c.hear(m, related)
	}
}

// reject tells whoever waits for a message that it was unusable.
func (c *conn) reject(m mcp.Message, related *exchange, why error) {
	c.source.log.notef("dropped a message: %v", why)
	switch {
	case m.IsRequest():
		c.refuse(m.ID, why)
	case m.IsResponse():
		if x := c.lookup(m.ID); x != nil {
			related = x
		}
		if related != nil {
			related.settle(nil, &gate.Lost{Err: fmt.Errorf("its reply was dropped: %s", why.Error())})
		}
	}
}

// has reports whether the server declares a capability.
func (c *conn) has(path ...string) bool {
	v := rawjson.Get(rawjson.Get(c.greeting, "capabilities"), path...)
	return !rawjson.IsNull(v) && string(v) != "false"
}

// wantLogs makes a legacy server send logs from level up. Fronts drop what a host has not asked for.
func (c *conn) wantLogs(level string) {
	c.mu.Lock()
	enough := c.logLevel != "" && mcp.Severity(c.logLevel) <= mcp.Severity(level)
	if !enough {
		c.logLevel = level
	}
	c.mu.Unlock()
	if enough || !c.has("logging") {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, briefly)
	defer cancel()
	if _, err := c.ask(ctx, nil, "logging/setLevel", rawjson.Set(nil, rawjson.Quote(level), "level")); err != nil {
		c.source.log.notef("could not set the log level: %v", err)
	}
}
