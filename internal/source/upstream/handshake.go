package upstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// probeWait is how long a server may stay silent before the other era is tried as well.
const probeWait = 1500 * time.Millisecond

// open starts a process or session, and greets it in the given era first.
func (s *Source) open(in *instance, modern bool) (*conn, error) {
	timeout := s.Server.StartTimeout.D()
	ctx, cancel := context.WithTimeoutCause(s.ctx, timeout, fmt.Errorf("no answer within its start_timeout of %s", timeout))
	defer cancel()
	l, err := s.prepare(in.caller)
	if err != nil {
		return nil, err
	}
	switch {
	case l.url == nil:
		c, err := s.attempt(ctx, in, l, startProcess, modern, !modern)
		if errors.Is(err, errExited) { // some servers exit on a method that they do not know
			c, err = s.attempt(ctx, in, l, startProcess, !modern)
		}
		return c, err
	case s.Server.Type == "sse":
		return s.attempt(ctx, in, l, openSSE, false)
	}
	c, err := s.attempt(ctx, in, l, openHTTP, modern, !modern)
	if slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, statusOf(err)) {
		if c, sseErr := s.attempt(ctx, in, l, openSSE, false); sseErr == nil {
			return c, nil
		}
	}
	return c, err
}

func (s *Source) attempt(ctx context.Context, in *instance, l *launch, dial func(context.Context, *conn) (link, error), eras ...bool) (*conn, error) {
	c := &conn{source: s, in: in, launch: l, pending: map[int64]*exchange{}, serving: map[string]context.CancelFunc{}}
	c.ctx, c.end = context.WithCancelCause(s.ctx)
	var err error
	if c.link, err = dial(ctx, c); err != nil {
		c.end(err)
		return nil, err
	}
	if err := c.handshake(ctx, eras); err != nil {
		c.end(err)
		c.link.close()
		return nil, err
	}
	return c, nil
}

// handshake tries each era in turn. After silence it tries the next without
// giving up on the last, since a slow starter will answer the first in the end.
// A process that is silent on initialize is only slow, and may exit on a probe.
func (c *conn) handshake(ctx context.Context, eras []bool) error {
	type answer struct {
		modern bool
		reply
	}
	greeting, stop := context.WithCancel(ctx)
	defer stop()
	answers := make(chan answer, len(eras))
	_, overHTTP := c.link.(*httpLink)
	var failure error
	for open := 0; len(eras) > 0 || open > 0; {
		var silence <-chan time.Time
		if len(eras) > 0 {
			go func(modern bool) {
				result, err := c.greet(greeting, modern)
				answers <- answer{modern, reply{result, err}}
			}(eras[0])
			if eras, open = eras[1:], open+1; len(eras) > 0 && overHTTP {
				silence = time.After(briefly)
			} else if len(eras) > 0 && !eras[0] {
				silence = time.After(probeWait)
			}
		}
		select {
		case <-silence:
		case a := <-answers:
			if a.err == nil {
				return c.adopt(a.modern, a.result)
			}
			if open--; failure == nil || !a.modern {
				failure = a.err
			}
			if !aboutEra(a.err) {
				return unlost(a.err)
			}
		}
	}
	return failure
}

var errWrongEra = errors.New("it speaks no revision of MCP that Sluice knows")

// aboutEra reports whether a greeting's failure may mean that the other era would work.
func aboutEra(err error) bool {
	if status := statusOf(err); status != 0 {
		return status < 500 && status != http.StatusTooManyRequests && status != http.StatusUnauthorized && status != http.StatusForbidden
	}
	return mcp.Code(err) != 0 || errors.Is(err, errWrongEra) || errors.Is(err, errNoReply)
}

// unlost drops the mark of an unknown outcome from a request that could change nothing.
func unlost(err error) error {
	if lost, ok := errors.AsType[*gate.Lost](err); ok {
		return lost.Err
	}
	return err
}

func (c *conn) greet(ctx context.Context, modern bool) (rawjson.Value, error) {
	capabilities := c.in.client.Capabilities
	if !modern {
		params := rawjson.Set(rawjson.Value(`{"protocolVersion":"`+mcp.NewestLegacy+`"}`), capabilities, "capabilities")
		result, err := c.request(ctx, "initialize", rawjson.Set(params, self(), "clientInfo"), &exchange{})
		if err == nil && !mcp.IsLegacy(rawjson.Text(rawjson.Get(result, "protocolVersion"))) {
			err = errWrongEra
		}
		return result, err
	}
	for retried := false; ; retried = true {
		result, err := c.request(ctx, "server/discover", stamp(nil, capabilities, ""), &exchange{modern: true})
		// A server may refuse our version and yet list it; it gets one more chance.
		if e, ok := errors.AsType[*mcp.Error](err); ok && !retried && listsModern(rawjson.Get(e.Raw, "data", "supported")) {
			continue
		}
		if err == nil && !listsModern(rawjson.Get(result, "supportedVersions")) {
			err = errWrongEra
		}
		return result, err
	}
}

func listsModern(versions rawjson.Value) bool {
	return slices.ContainsFunc(slices.Collect(rawjson.Elements(versions)), func(v rawjson.Value) bool { return rawjson.Text(v) == mcp.Modern })
}

func (c *conn) adopt(modern bool, greeting rawjson.Value) error {
	h, overHTTP := c.link.(*httpLink)
	c.mu.Lock()
	c.modern, c.greeting, c.lastCall = modern, greeting, time.Now()
	if !modern && !overHTTP {
		c.pushing = 1
	}
	c.mu.Unlock()
	if modern {
		return nil
	}
	if overHTTP {
		h.agree(rawjson.Text(rawjson.Get(greeting, "protocolVersion")))
	}
	return unlost(c.post(&mcp.Message{Method: "notifications/initialized"}))
}
