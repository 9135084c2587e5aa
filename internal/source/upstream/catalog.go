package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/web"
)

const (
	maxPages = 1000

	// A server may change a tool without a word, so no list is believed for longer than this.
	localAge  = time.Second
	remoteAge = 30 * time.Second

	// relistWait is how long a host's list waits for news before it gets the last one.
	relistWait = time.Second
)

// listKey tells apart the lists of one server. Resources are listed on their
// own, because there may be many and no call needs them.
type listKey struct {
	modern    bool
	profile   string
	resources bool
}

// modernMark is in the pins' profile of a modern list, because a server may define a tool differently for each era.
const modernMark = "modern"

func (k listKey) pinProfile() string {
	if !k.modern {
		return k.profile
	}
	names := append(strings.FieldsFunc(k.profile, func(r rune) bool { return r == ',' }), modernMark)
	slices.Sort(names)
	return strings.Join(names, ",")
}

// snapshot is a catalog with the pages that it was made from.
type snapshot struct {
	pages   []rawjson.Value
	catalog *gate.Catalog
}

// listing is the last list that an instance gave. The source's lock guards it.
type listing struct {
	conn     *conn
	catalog  *gate.Catalog
	err      error
	asked    time.Time     // when the request behind catalog or err was sent
	took     time.Duration // and how long its answer took
	changed  time.Time     // when the server last announced a change
	fetching chan struct{} // nil unless a request is out
}

// Catalog implements gate.Source.
func (s *Source) Catalog(ctx context.Context, p *gate.Peer, need gate.Need) (*gate.Catalog, error) {
	_, catalog, err := s.catalog(ctx, p, need)
	return catalog, err
}

func (s *Source) catalog(ctx context.Context, p *gate.Peer, need gate.Need) (*conn, *gate.Catalog, error) {
	for retried := false; ; retried = true {
		in, c, err := s.connect(ctx, p, need)
		if err != nil {
			return nil, nil, err
		}
		catalog, err := in.list(ctx, c, p, need)
		if err == nil || retried || !c.gone() {
			return c, catalog, err
		}
	}
}

// gone reports whether c has ended, and if so makes sure that its instance knows.
func (c *conn) gone() bool {
	if c.ctx.Err() == nil {
		return false
	}
	c.source.mu.Lock()
	defer c.source.mu.Unlock()
	c.in.lose(c)
	return true
}

func (in *instance) list(ctx context.Context, c *conn, p *gate.Peer, need gate.Need) (*gate.Catalog, error) {
	s, client := in.source, in.client
	if c.modern {
		client = p.Client
	}
	key := listKey{c.modern, client.Profile, need == gate.ToBrowse || need == gate.ToRoute}
	s.mu.Lock()
	defer s.mu.Unlock()
	l := in.lists[key]
	if l == nil || l.conn != c {
		l = &listing{conn: c}
		in.lists[key] = l
	}
	since := c.believedSince(l, need, p.Merged)
	if need == gate.ToCall && l.err == nil && l.asked.After(l.changed) && l.asked.Before(since) && c.idleFor() == 0 {
		// A list could queue behind a long call, so this call does not wait for it.
		l.refresh(key, client)
		return l.catalog, nil
	}
	var patience <-chan time.Time
	for l.asked.IsZero() || l.asked.Before(since) {
		if l.refresh(key, client); need == gate.ToPeek {
			return nil, gate.ErrNotUp
		}
		if need.Lists() && patience == nil && (p.Merged || l.catalog != nil) {
			patience = time.After(max(relistWait, time.Until(in.started.Add(startGrace))))
		}
		fetching := l.fetching
		s.mu.Unlock()
		select {
		case <-fetching:
			s.mu.Lock()
		case <-patience:
			if s.mu.Lock(); l.catalog == nil {
				return nil, gate.ErrNotUp
			}
			return l.catalog, nil
		case <-ctx.Done():
			s.mu.Lock()
			return nil, context.Cause(ctx)
		}
	}
	if l.err != nil {
		return nil, l.err
	}
	return l.catalog, nil
}

// believedSince returns the earliest time at which a list may have been asked for, to serve a need.
func (c *conn) believedSince(l *listing, need gate.Need, merged bool) time.Time {
	now, age := time.Now(), localAge
	if c.launch.url != nil && !web.Loopback(c.launch.url.Hostname()) {
		age = remoteAge
	}
	age += l.took // or a slow list would be too old on arrival
	switch {
	case need == gate.ToPeek:
		return time.Time{}
	case need == gate.ToConfirm, need == gate.ToBrowse, l.err != nil:
		return now
	case need == gate.ToList && !c.announces():
		if l.catalog == nil {
			return time.Time{}
		}
		age = min(age, l.catalog.TTL)
	case need == gate.ToList && merged: // it would have announced a change, and a call checks anyway
		age = remoteAge
	}
	if since := now.Add(-age); since.After(l.changed) {
		return since
	}
	return l.changed
}

func (c *conn) announces() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pushing > 0 && c.has("tools", "listChanged")
}

func (l *listing) refresh(key listKey, client *mcp.Client) {
	if l.fetching == nil {
		l.fetching = make(chan struct{})
		go l.fetch(key, client)
	}
}

func (l *listing) fetch(key listKey, client *mcp.Client) {
	s, asked := l.conn.source, time.Now()
	catalog, err := l.conn.fetchCatalog(key, client)
	if err != nil && l.conn.ctx.Err() == nil {
		s.log.notef("%v", err)
	}
	s.mu.Lock()
	changed := err == nil && catalog != l.catalog
	if l.asked, l.took, l.err = asked, time.Since(asked), err; err == nil {
		l.catalog = catalog
	}
	l.conn.in.awaitSignIn(err)
	close(l.fetching)
	l.fetching = nil
	s.mu.Unlock()
	if changed {
		s.Outlet.Changed()
	}
}

type listMethod struct{ method, member, capability string }

var (
	pinnedLists   = [2]listMethod{{"tools/list", "tools", "tools"}, {"prompts/list", "prompts", "prompts"}}
	resourceLists = [2]listMethod{{"resources/list", "resources", "resources"}, {"resources/templates/list", "resourceTemplates", "resources"}}
)

func (c *conn) fetchCatalog(key listKey, client *mcp.Client) (*gate.Catalog, error) {
	s, methods := c.source, pinnedLists
	if key.resources {
		methods = resourceLists
	}
	timeout := s.Server.StartTimeout.D()
	ctx, cancel := context.WithTimeoutCause(c.ctx, timeout, fmt.Errorf("no answer within %s", timeout))
	defer cancel()
	var lists [2][]rawjson.Value
	for i, m := range methods {
		declared := c.has(m.capability)
		if !declared && m.capability != "tools" { // some servers forget to declare their tools
			continue
		}
		pages, err := c.pages(ctx, client, m)
		if need, ok := errors.AsType[*gate.SignIn](err); ok {
			return nil, need
		}
		absent := mcp.Code(err) == mcp.MethodNotFound || !declared && mcp.Code(err) != 0
		if !absent && i > 0 && mcp.Code(err) != 0 { // broken prompts hide no tools, and broken templates no resources
			s.log.notef("%s failed: %v", m.method, err)
		} else if err != nil && !absent {
			return nil, fmt.Errorf("%s of %s failed: %s", m.method, s.Name, unlost(err).Error())
		}
		lists[i] = pages
	}

	pages := slices.Concat([]rawjson.Value{c.greeting}, lists[0], lists[1])
	s.mu.Lock()
	last := s.latest[key]
	s.mu.Unlock()
	if last != nil && slices.EqualFunc(last.pages, pages, func(a, b rawjson.Value) bool { return bytes.Equal(a, b) }) {
		return last.catalog, nil
	}
	catalog := c.newCatalog(key, pages[1:], entries(lists[0], methods[0]), entries(lists[1], methods[1]))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest[key] = &snapshot{pages, catalog}
	return catalog, nil
}

func (c *conn) pages(ctx context.Context, client *mcp.Client, m listMethod) ([]rawjson.Value, error) {
	var pages []rawjson.Value
	var params rawjson.Value
	for size := 0; len(pages) < maxPages; {
		page, err := c.ask(ctx, client, m.method, params)
		if mcp.Code(err) != 0 && string(rawjson.Get(params, "cursor")) == `""` {
			return pages, nil
		} else if err != nil {
			return nil, err
		}
		if list := rawjson.Get(page, m.member); list.Kind() != '[' && string(list) != "null" {
			return nil, fmt.Errorf("the reply has no %q list", m.member)
		}
		cursor := rawjson.Get(page, "nextCursor")
		// The empty cursor is valid, but some servers mean by it that there is no more.
		if string(cursor) == `""` && len(pages) > 0 && slices.ContainsFunc(pages, func(p rawjson.Value) bool { return bytes.Equal(p, page) }) {
			return pages, nil
		}
		if pages, size = append(pages, page), size+len(page); size > int(c.source.Limit) {
			return nil, fmt.Errorf("its pages together are over the limit of %s (limits.message)", c.source.Limit)
		} else if rawjson.IsNull(cursor) {
			return pages, nil
		}
		params = rawjson.Set(nil, cursor, "cursor")
	}
	return nil, fmt.Errorf("it has over %d pages", maxPages)
}

func entries(pages []rawjson.Value, m listMethod) (all []rawjson.Value) {
	for _, page := range pages {
		all = slices.AppendSeq(all, rawjson.Elements(rawjson.Get(page, m.member)))
	}
	return all
}

func (c *conn) newCatalog(key listKey, pages, first, second []rawjson.Value) *gate.Catalog {
	s, caller := c.source, c.in.caller
	catalog := &gate.Catalog{
		Instructions: rawjson.Text(rawjson.Get(c.greeting, "instructions")),
		Capabilities: rawjson.Get(c.greeting, "capabilities"),
		Modern:       c.modern,
		Profile:      key.pinProfile(),
		TTL:          remoteAge,
		Relist:       func(profile string) (*gate.Catalog, error) { return s.Probe(caller, profile) },
	}
	for _, page := range pages {
		ms, _ := rawjson.Int(rawjson.Get(page, "ttlMs"))
		catalog.TTL = min(catalog.TTL, time.Duration(min(max(ms, 0), 1<<31))*time.Millisecond)
	}
	if key.resources {
		catalog.Resources, catalog.Templates = first, second
		return catalog
	}
	catalog.Prompts = second
	_, overHTTP := c.link.(*httpLink)
	for _, definition := range first {
		if _, err := mcp.Mirrors(rawjson.Get(definition, "inputSchema")); err != nil && overHTTP && c.modern {
			s.log.notef("left out the tool %s: %v", rawjson.Get(definition, "name"), err)
			continue
		}
		catalog.Tools = append(catalog.Tools, gate.Tool{Definition: definition})
	}
	return catalog
}

// invalidate makes the next use of each list ask the server again.
func (in *instance) invalidate() {
	in.source.mu.Lock()
	defer in.source.mu.Unlock()
	for _, l := range in.lists {
		l.changed = time.Now()
	}
}
