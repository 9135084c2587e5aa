package gate

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"strings"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
)

// On the merged endpoint a URI stays as its source wrote it, unless it would
// then lead elsewhere or nowhere. Such a one is written sluice://SOURCE/URI.
const wrapScheme = "sluice://"

// routes says which source a URI belongs to, as of one caller's last listing.
type routes struct {
	sources []string          // those that have resources
	exact   map[string]string // URI or template → source, or "" if several claim it
	prefix  map[string]string // the fixed start of a template → the same
	partial bool              // some source is not up, and may have any URI
}

func claim(claims map[string]string, key, source string) {
	if other, taken := claims[key]; taken && other != source {
		source = ""
	}
	claims[key] = source
}

func (r *routes) source(uri string) string {
	if source, listed := r.exact[uri]; listed {
		return source
	}
	found, longest := "", 0
	for prefix, source := range r.prefix {
		if len(prefix) > longest && strings.HasPrefix(uri, prefix) {
			found, longest = source, len(prefix)
		}
	}
	if longest == 0 && len(r.sources) == 1 && !r.partial {
		return r.sources[0]
	}
	return found
}

// expose returns v with the URI at path in the form that leads back to source.
func (r *routes) expose(source string, v rawjson.Value, path ...string) rawjson.Value {
	uri := rawjson.Text(rawjson.Get(v, path...))
	if uri == "" || r.source(uri) == source && !strings.HasPrefix(uri, wrapScheme) {
		return v
	}
	return rawjson.Set(v, rawjson.Quote(wrapScheme+mcp.Prefix(source)+"/"+uri), path...)
}

func (s *setup) cachedRoutes(p *Peer) *routes {
	r, _ := s.routes.Load(p.Caller.Name)
	known, _ := r.(*routes)
	return known
}

// browse lists the resources of every source on the endpoint, and notes their routes.
func (g *Gate) browse(ctx context.Context, s *setup, p *Peer, need Need) ([]*Mount, []*Catalog, *routes, error) {
	mounts := s.mountsOf(p)
	catalogs, errs := sideBySide(mounts, func(m *Mount) (*Catalog, error) { return m.Tools.Catalog(ctx, p, need) })
	if err := errors.Join(errs...); p.Endpoint != "" && err != nil && !errors.Is(err, ErrNotUp) {
		return nil, nil, nil, g.masked(err)
	}
	r := &routes{exact: map[string]string{}, prefix: map[string]string{}}
	for i, c := range catalogs {
		if c == nil {
			catalogs[i], r.partial = &Catalog{}, r.partial || errors.Is(errs[i], ErrNotUp)
			continue
		}
		name := mounts[i].Name
		if rawjson.Get(c.Capabilities, "resources") != nil {
			r.sources = append(r.sources, name)
		}
		for _, resource := range c.Resources {
			claim(r.exact, rawjson.Text(rawjson.Get(resource, "uri")), name)
		}
		for _, template := range c.Templates {
			text := rawjson.Text(rawjson.Get(template, "uriTemplate"))
			start, _, _ := strings.Cut(text, "{")
			claim(r.exact, text, name)
			claim(r.prefix, start, name)
		}
	}
	if p.Endpoint == "" {
		s.routes.Store(p.Caller.Name, r)
	}
	return mounts, catalogs, r, nil
}

func (g *Gate) listResources(ctx context.Context, p *Peer, method string) (*List, error) {
	mounts, catalogs, r, err := g.browse(ctx, g.setup.Load(), p, ToBrowse)
	if err != nil {
		return nil, err
	}
	list := &List{member: listMembers[method], Mark: g.Mark(ctx, p, method)}
	for i, c := range catalogs {
		if i == 0 || c.TTL < list.TTL {
			list.TTL = c.TTL
		}
		items, member := c.Resources, "uri"
		if method != "resources/list" {
			items, member = c.Templates, "uriTemplate"
		}
		for _, item := range items {
			if p.Endpoint == "" {
				item = r.expose(mounts[i].Name, item, member)
			}
			list.items = append(list.items, g.Redact(item))
		}
	}
	return list, nil
}

func (g *Gate) routeURI(ctx context.Context, c *Call, path ...string) (string, error) {
	uri := rawjson.Text(rawjson.Get(c.Params, path...))
	if uri == "" {
		return "", mcp.Errorf(mcp.InvalidParams, "%s needs params.%s", c.Method, strings.Join(path, "."))
	} else if c.Source != "" {
		return uri, nil
	}
	s := g.setup.Load()
	if wrapped, ok := strings.CutPrefix(uri, wrapScheme); ok {
		prefix, own, _ := strings.Cut(wrapped, "/")
		if m := s.byPrefix[prefix]; m != nil && !m.Apart {
			c.Source, c.Params, c.wrapped = m.Name, rawjson.Set(c.Params, rawjson.Quote(own), path...), true
			return own, nil
		}
	}
	if r := s.cachedRoutes(c.Peer); r != nil {
		c.Source = r.exact[uri]
	}
	if c.Source == "" {
		_, _, r, _ := g.browse(ctx, s, c.Peer, ToRoute) // which fails only on a source's own endpoint
		c.Source = r.source(uri)
	}
	if c.Source == "" {
		return "", mcp.Errorf(mcp.ResourceNotFound, "no one source has this resource; name it as %sSOURCE/URI", wrapScheme).With(rawjson.Quote(clip(uri)), "data", "uri")
	}
	return uri, nil
}

// exposeLinks keeps the resources that a result names readable through the merged endpoint.
func (g *Gate) exposeLinks(ctx context.Context, c *Call, result rawjson.Value) rawjson.Value {
	if c.wrapped {
		return eachElement(result, func(contents rawjson.Value) rawjson.Value { return new(routes).expose(c.Source, contents, "uri") }, "contents")
	}
	if !bytes.Contains(result, []byte(`_link"`)) {
		return result
	}
	_, _, r, _ := g.browse(ctx, g.setup.Load(), c.Peer, ToRoute) // which fails only on a source's own endpoint
	link := func(block rawjson.Value) rawjson.Value {
		// A host fetches a web link by itself.
		u, err := url.Parse(rawjson.Text(rawjson.Get(block, "uri")))
		if rawjson.Text(rawjson.Get(block, "type")) != "resource_link" || err == nil && (u.Scheme == "https" || u.Scheme == "http") {
			return block
		}
		return r.expose(c.Source, block, "uri")
	}
	result = eachElement(eachElement(result, link, "content"), link, "result", "content")
	return eachElement(result, func(message rawjson.Value) rawjson.Value {
		return rawjson.Set(message, link(rawjson.Get(message, "content")), "content")
	}, "messages")
}
