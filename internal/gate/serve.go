package gate

import (
	"context"
	"errors"
	"strings"

	"sluice/internal/ledger"
	"sluice/internal/mcp"
	"sluice/internal/pin"
	"sluice/internal/rawjson"
)

// Serve is Call for a request as a host wrote it: it finds the source behind
// the host's names, and returns what the host should get, a refusal included.
func (g *Gate) Serve(ctx context.Context, c *Call) (rawjson.Value, error) {
	result, err := g.serve(ctx, c)
	refusal, refused := errors.AsType[*Refusal](err)
	switch {
	case !refused:
		return result, err
	case c.Method == toolsCall:
		return refusal.Result(), nil
	case refusal.Status == ledger.Denied && c.Method != "prompts/get" && !isRead(c.Method):
		return nil, refusal.rpcError(mcp.MethodNotFound)
	}
	return nil, refusal.rpcError(mcp.Refused)
}

func (g *Gate) serve(ctx context.Context, c *Call) (rawjson.Value, error) {
	if c.Method == toolsCall {
		if result, err := g.operate(ctx, c); result != nil || err != nil {
			return result, err
		}
	}
	if c.Method == "tasks/list" {
		return g.listTasks(ctx, c)
	}
	if err := g.route(ctx, c); err != nil {
		return nil, err
	}
	result, err := g.callSignedIn(ctx, c)
	if err != nil {
		return nil, err
	}
	return g.expose(ctx, c, result)
}

// route fills in the call's source and name, and puts the source's own names in its params.
func (g *Gate) route(ctx context.Context, c *Call) (err error) {
	c.Source, c.Name = c.Peer.Endpoint, c.Method
	switch c.Method {
	case toolsCall:
		c.Name, err = g.routeName(ctx, c, pin.Tool, "name")
	case "prompts/get":
		c.Name, err = g.routeName(ctx, c, pin.Prompt, "name")
	case "resources/read", "resources/subscribe", "resources/unsubscribe":
		c.Name, err = g.routeURI(ctx, c, "uri")
	case "completion/complete":
		if rawjson.Text(rawjson.Get(c.Params, "ref", "type")) == "ref/prompt" {
			_, err = g.routeName(ctx, c, pin.Prompt, "ref", "name")
		} else {
			_, err = g.routeURI(ctx, c, "ref", "uri")
		}
	case "tasks/get", "tasks/result", "tasks/update", "tasks/cancel":
		var id string
		c.Source, id, err = g.openTask(c.Peer, rawjson.Text(rawjson.Get(c.Params, "taskId")))
		c.Params = rawjson.Set(c.Params, rawjson.Quote(id), "taskId")
	default:
		if c.Source == "" {
			return mcp.Errorf(mcp.MethodNotFound, "unknown method %q", clip(c.Method))
		}
	}
	return err
}

func (g *Gate) routeName(ctx context.Context, c *Call, kind pin.Kind, path ...string) (string, error) {
	name := rawjson.Text(rawjson.Get(c.Params, path...))
	if name == "" {
		return "", mcp.Errorf(mcp.InvalidParams, "%s needs params.%s", c.Method, strings.Join(path, "."))
	} else if c.Source != "" {
		return name, nil
	}
	s := g.setup.Load()
	m := s.byPrefix[mcp.PrefixOf(name)]
	if m == nil || m.Apart || !c.Peer.reaches(m.Name) {
		return "", mcp.Errorf(mcp.InvalidParams, "unknown %s %q; names here have the form SOURCE__NAME", kind, clip(name))
	}
	// Where the name is not found, Call refuses it with the reason.
	c.Source = m.Name
	own := strings.TrimPrefix(name, m.prefix+"__")
	if v, err := g.view(ctx, s, m, c.Peer, ToCall); err == nil && v.byMergedName[offerKey{kind, name}] != nil {
		own = v.byMergedName[offerKey{kind, name}].Name
	}
	c.Params = rawjson.Set(c.Params, rawjson.Quote(own), path...)
	return own, nil
}

// expose puts the names that the host knows into a result.
func (g *Gate) expose(ctx context.Context, c *Call, result rawjson.Value) (rawjson.Value, error) {
	if strings.HasPrefix(c.Method, "tasks/") {
		requests, err := g.admitRequests(c.Source, c.Peer, rawjson.Get(result, "inputRequests"))
		if err != nil {
			return nil, err
		}
		result = rawjson.Set(result, requests, "inputRequests")
	}
	if c.Peer.Endpoint == "" {
		result = g.exposeLinks(ctx, c, result)
	}
	return g.exposeTasks(c.Source, c.Peer, c.Method, result), nil
}

// eachElement returns v with f applied to each element of the array at path.
func eachElement(v rawjson.Value, f func(rawjson.Value) rawjson.Value, path ...string) rawjson.Value {
	array, changed := []byte("["), false
	for element := range rawjson.Elements(rawjson.Get(v, path...)) {
		mapped := f(element)
		array, changed = append(append(array, mapped...), ','), changed || len(mapped) != len(element)
	}
	if !changed {
		return v
	}
	return rawjson.Set(v, append(array[:len(array)-1], ']'), path...)
}
