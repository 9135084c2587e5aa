package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// visit is one call's stay at the server, which may outlast the request that began it.
type visit struct {
	call          atomic.Pointer[gate.Admitted] // the latest request for it
	wantsProgress bool
	// questions takes the server's requests where the host cannot be asked directly.
	questions chan *question
}

// Call implements gate.Source.
func (s *Source) Call(ctx context.Context, a *gate.Admitted) (rawjson.Value, error) {
	state := rawjson.Get(a.Params(), "requestState")
	if p := s.unpark(rawjson.Text(state)); p != nil {
		return p.resume(ctx, a)
	}
	for resent := false; ; resent = true {
		c, catalog, err := s.catalog(ctx, a.Peer(), gate.ToCall)
		if err != nil {
			return nil, err
		}
		if !a.CheckedAgainst(catalog) {
			return nil, gate.ErrChanged
		}
		result, err := c.call(ctx, a, state != nil)
		_, lost := errors.AsType[*gate.Lost](err)
		switch {
		case err == nil || lost:
		case mcp.Code(err) == mcp.HeaderMismatch && c.modern && !resent: // a legacy server may mean anything by this code
			c.in.invalidate()
			continue
		case mcp.Code(err) == 0 && c.gone() && !resent:
			continue // the session or process had ended before the call went out
		case mcp.Code(err) == mcp.HeaderMismatch || mcp.Code(err) == mcp.UnsupportedVersion:
			if mcp.Code(err) == mcp.UnsupportedVersion {
				c.end(errSessionGone) // the server was replaced; the next call finds its era
			}
			err = fmt.Errorf("%s refused how Sluice sent the call: %s", s.Name, err.Error())
		}
		return result, err
	}
}

func (c *conn) call(ctx context.Context, a *gate.Admitted, continues bool) (rawjson.Value, error) {
	if method := a.Method(); method == "resources/subscribe" || method == "resources/unsubscribe" {
		return mcp.Empty, c.watchResource(ctx, a.Peer(), a.Name(), method == "resources/subscribe")
	}
	v := &visit{wantsProgress: a.ProgressToken() != nil}
	v.call.Store(a)
	client := a.Peer().Client
	if c.modern {
		return c.callModern(ctx, v, client)
	}
	if continues {
		return nil, mcp.Errorf(mcp.InvalidParams, "the call that this requestState continues has ended, or is held by another Sluice process; make the call again without it")
	}
	if level := a.LogLevel(); level != "" {
		c.wantLogs(level)
	}
	if a.Relayed() && client.Profile != "" {
		return c.callParkable(ctx, v)
	}
	return c.callLegacy(ctx, v)
}

func (c *conn) callModern(ctx context.Context, v *visit, client *mcp.Client) (rawjson.Value, error) {
	a := v.call.Load()
	params := rawjson.Delete(a.Params(), "task")
	result, err := c.send(ctx, v, a.Method(), stamp(params, client.Capabilities, a.LogLevel()))
	if e, ok := errors.AsType[*mcp.Error](err); ok && !a.Relayed() && rawjson.Get(e.Raw, "data", "requiredCapabilities", "extensions", mcp.ExtensionTasks) != nil {
		return c.awaitModernTask(ctx, v, params, rawjson.Set(client.Capabilities, mcp.Empty, "extensions", mcp.ExtensionTasks))
	} else if ok && !client.Modern && a.Method() == "resources/read" && mcp.Code(err) == mcp.InvalidParams && rawjson.Get(e.Raw, "data", "uri") != nil {
		return nil, e.With(rawjson.Number(mcp.ResourceNotFound), "code")
	}
	return result, err
}

func (c *conn) callLegacy(ctx context.Context, v *visit) (rawjson.Value, error) {
	a := v.call.Load()
	params := rawjson.Delete(a.Params(), "inputResponses")
	if !a.Peer().Client.Modern {
		return c.send(ctx, v, a.Method(), params)
	}
	if rawjson.Text(rawjson.Get(a.Definition(), "execution", "taskSupport")) == "required" {
		return c.awaitLegacyTask(ctx, v, params)
	}
	result, err := c.send(ctx, v, a.Method(), rawjson.Delete(params, "task"))
	if e, ok := errors.AsType[*mcp.Error](err); ok && mcp.Code(err) == mcp.URLElicitation {
		return visitURLs(e), nil
	}
	return result, err
}

// visitURLs turns a legacy server's demand that a page be visited into modern form.
func visitURLs(e *mcp.Error) rawjson.Value {
	requests := mcp.Empty
	for i, params := range slices.Collect(rawjson.Elements(rawjson.Get(e.Raw, "data", "elicitations"))) {
		key := fmt.Sprint("url-", i+1)
		requests = rawjson.Set(requests, rawjson.Get(mcp.InputRequest(key, "elicitation/create", params), key), key)
	}
	return rawjson.Delete(mcp.InputRequired(requests, ""), "requestState")
}

// send makes one request for a visit, under the source's timeout.
func (c *conn) send(ctx context.Context, v *visit, method string, params rawjson.Value) (rawjson.Value, error) {
	a := v.call.Load()
	x := &exchange{modern: c.modern, caller: a.Peer().Caller, visit: v}
	if _, overHTTP := c.link.(*httpLink); overHTTP && c.modern && method == "tools/call" {
		var err error
		if x.headers, err = paramHeaders(a); err != nil {
			return nil, err
		}
	}
	params, err := a.WithPass(params)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.source.Server.Timeout.D(), errTimeout)
	defer cancel()
	return c.request(ctx, method, params, x)
}

var errTimeout = errors.New("it did not answer within its timeout")

// paramHeaders mirrors arguments from the outgoing body, and passes on the host's headers that we do not know.
func paramHeaders(a *gate.Admitted) (string, error) {
	var b strings.Builder
	unknown := maps.Clone(a.Headers())
	for _, m := range a.Mirrors() {
		delete(unknown, strings.ToLower(m.Header))
		text, sent := m.Text(a.Args())
		if written, _ := m.Text(a.ArgsAsWritten()); written != text {
			return "", fmt.Errorf("the argument %s also travels in an HTTP header, so it cannot hold a secret", strings.Join(m.Path, "."))
		}
		if sent {
			b.WriteString(mcp.HeaderParamPrefix + m.Header + ": " + mcp.EncodeHeader(text) + "\r\n")
		}
	}
	for name, value := range unknown {
		if httpguts.ValidHeaderFieldName(name) && httpguts.ValidHeaderFieldValue(value) {
			b.WriteString(mcp.HeaderParamPrefix + name + ": " + value + "\r\n")
		}
	}
	return b.String(), nil
}
