package upstream

import (
	"context"
	"strings"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/process"
	"sluice/internal/rawjson"
)

// maxServing bounds the requests that a server may have open with us.
const maxServing = 64

// visitor returns the call that a server's message belongs to. Where the
// transport does not say, that is the newest open call, as long as all of them
// are one host's: otherwise the message is ambiguous.
func (c *conn) visitor(related *exchange) (v *visit, ambiguous bool) {
	if related != nil && related.visit != nil {
		return related.visit, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	newest := int64(0)
	for id, x := range c.pending {
		if x.visit == nil {
			continue
		}
		if v != nil {
			a, b := v.call.Load().Peer(), x.visit.call.Load().Peer()
			if a.Done != b.Done || a.Caller.Name != b.Caller.Name {
				return nil, true
			}
		}
		if id > newest {
			v, newest = x.visit, id
		}
	}
	return v, false
}

// refuse answers a request with an error, without holding up the reading of what follows it.
// A server that has stopped listening gets no more refusals, and its own timeout covers those.
func (c *conn) refuse(id rawjson.Value, why error) {
	if c.refusing.Add(1) > maxServing {
		c.refusing.Add(-1)
		return
	}
	go func() {
		defer c.refusing.Add(-1)
		_ = c.post(mcp.Response(id, nil, why))
	}()
}

// serve answers a request from the server.
func (c *conn) serve(m mcp.Message, related *exchange) {
	v, ambiguous := c.visitor(related)
	ctx, cancel := context.WithTimeout(c.ctx, c.source.Server.Timeout.D())
	c.mu.Lock()
	_, repeated := c.serving[string(m.ID)]
	flooded := len(c.serving) >= maxServing
	if !repeated && !flooded {
		c.serving[string(m.ID)] = cancel
	}
	c.mu.Unlock()
	if repeated || flooded {
		cancel()
		c.source.log.notef("dropped its request %s: the id is in use, or %d are open already", m.Method, maxServing)
		if !repeated {
			c.refuse(m.ID, mcp.Errorf(mcp.OverLimit, "%d requests are open already", maxServing))
		}
		return
	}
	go func() {
		defer cancel()
		result, err := c.answer(ctx, m, v, ambiguous)
		c.mu.Lock()
		delete(c.serving, string(m.ID))
		c.mu.Unlock()
		if ctx.Err() != nil {
			return
		}
		if err := c.post(mcp.Response(m.ID, result, err)); err != nil {
			c.source.log.notef("could not answer its request %s: %v", m.Method, err)
		}
	}()
}

func (c *conn) answer(ctx context.Context, m mcp.Message, v *visit, ambiguous bool) (rawjson.Value, error) {
	var p *gate.Peer
	switch {
	case m.Method == "ping":
		return mcp.Empty, nil
	case ambiguous && m.Method != "roots/list":
		return nil, mcp.Errorf(mcp.Refused, "calls from several hosts are open, so Sluice cannot tell whom to ask")
	case v != nil:
		p = v.call.Load().Peer()
	}
	p = c.in.audience(p, m.Method)
	switch {
	case v != nil && v.questions != nil && v.call.Load().Peer().Client.Lacks(m.Method, m.Params) == nil:
		q := &question{m.Method, m.Params, make(chan rawjson.Value, 1)}
		select {
		case v.questions <- q:
		case <-ctx.Done():
		}
		select {
		case answer := <-q.answer:
			return answer, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	case v != nil:
		return v.call.Load().Ask(ctx, m.Method, m.Params)
	case p != nil && p.Host != nil && !p.Client.Modern:
		return c.source.Outlet.Ask(ctx, p, m.Method, m.Params)
	case m.Method == "roots/list": // a modern host cannot be asked between calls
		return rawjson.Value(`{"roots":[]}`), nil
	}
	return nil, mcp.Errorf(mcp.Refused, "no call is open, so there is nobody to ask")
}

// hear handles a notification from the server.
func (c *conn) hear(m mcp.Message, related *exchange) {
	shared := c.source.Server.Shared
	params := rawjson.Set(m.Params, nil, "_meta", mcp.MetaSubscription)
	switch m.Method {
	case "notifications/progress":
		if x := c.lookup(rawjson.Get(params, "progressToken")); x != nil && x.visit != nil {
			x.visit.call.Load().Notify(m.Method, params)
		}
	case "notifications/cancelled":
		id := rawjson.Get(params, "requestId")
		c.mu.Lock()
		cancel := c.serving[string(id)]
		c.mu.Unlock()
		if cancel != nil {
			cancel()
		} else if x := c.lookup(id); x != nil && x.acknowledged != nil {
			x.settle(mcp.Empty, nil)
		}
	case "notifications/subscriptions/acknowledged":
		if x := c.lookup(rawjson.Get(m.Params, "_meta", mcp.MetaSubscription)); x != nil && x.acknowledged != nil && !process.Closed(x.acknowledged) {
			close(x.acknowledged)
		}
	case "notifications/resources/updated":
		uri := rawjson.Text(rawjson.Get(params, "uri"))
		c.in.broadcast(m.Method, params, func(l *listener) bool { return l.watches(uri) })
	default:
		if strings.HasSuffix(m.Method, "/list_changed") {
			c.in.invalidate()
			c.in.broadcast(m.Method, nil, func(*listener) bool { return true })
			return
		}
		if shared && (related == nil || related.visit == nil) {
			return // it could be about any caller's work
		}
		if v, _ := c.visitor(related); v != nil && m.Method != "notifications/tasks" {
			v.call.Load().Notify(m.Method, params)
		} else {
			c.in.broadcast(m.Method, params, func(*listener) bool { return true })
		}
	}
}
