// Package upstream is the source for the user's own MCP servers, over stdio,
// Streamable HTTP or the 2024 HTTP+SSE transport, in either era.
//
// A Source keeps an instance (a process or a session) for each caller and kind
// of host. Each speaks its host's era if the server can, and is translated if
// not. A call that may have run is never sent again.
package upstream

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/process"
	"sluice/internal/rawjson"
)

// Options are what a Source needs beside its own configuration.
type Options struct {
	Name   string
	Server *config.Server
	Limit  config.Size
	Home   home.Home
	Outlet *gate.Outlet
	// Hide names the key files outside the home that a process must not read.
	Hide []string
	// Credentials is nil where Sluice does not sign in.
	Credentials Credentials
	// Echo also gets what is written to the server's log. It may be nil.
	Echo io.Writer
}

// Credentials supplies the tokens of an HTTP server that wants a sign-in.
type Credentials interface {
	// Token returns the bearer token to send for a caller, or "" for none.
	Token(ctx context.Context, caller *policy.Caller) (string, error)
	// Rejected hears that the server answered 401 or 403 with these
	// WWW-Authenticate values. It returns nil if Token now has a better one,
	// and otherwise an error that says what the person must do.
	Rejected(ctx context.Context, caller *policy.Caller, token string, status int, challenges []string) error
}

// maxInstances bounds the processes or sessions that one caller keeps of a source.
const maxInstances = 32

var errStopped = errors.New("the server was stopped")

// Source implements gate.Source.
type Source struct {
	Options
	log    *serverLog
	ctx    context.Context // ends with the Source
	cancel context.CancelFunc
	conns  sync.WaitGroup

	// mu guards what follows, and every instance.
	mu        sync.Mutex
	instances map[string][]*instance // by caller; "" when shared
	latest    map[listKey]*snapshot  // so that instances which list the same share a catalog
	parked    map[string]*parked
	pools     map[string]*pool
	draining  bool
}

// New returns a Source. Nothing starts until it is asked for its catalog.
func New(o Options) *Source {
	s := &Source{
		Options:   o,
		log:       &serverLog{path: LogPath(o.Home, o.Name), echo: o.Echo, redact: o.Outlet.Redact},
		instances: map[string][]*instance{},
		latest:    map[listKey]*snapshot{},
		parked:    map[string]*parked{},
		pools:     map[string]*pool{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close ends every process and session, and returns when they are gone.
func (s *Source) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.conns.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pools {
		p.close()
	}
	return s.log.Close()
}

// Drain is Close, once the calls in flight are done.
func (s *Source) Drain() error {
	s.mu.Lock()
	s.draining = true
	for owner, all := range s.instances {
		for _, in := range slices.Clone(all) {
			s.remove(owner, in)
		}
	}
	s.mu.Unlock()
	s.conns.Wait()
	return s.Close()
}

// Inherit takes over the subscriptions of the Source that this one replaces.
func (s *Source) Inherit(old *Source) {
	old.mu.Lock()
	defer old.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range slices.Concat(slices.Collect(maps.Values(old.instances))...) {
		for host, l := range in.hosts {
			if len(l.watching) > 0 {
				heir := s.instance(l.peer)
				heir.hosts[host] = &listener{l.peer, slices.Clone(l.watching)}
				heir.start()
			}
		}
	}
}

// Probe lists the server afresh as a client of a profile, in a process or session of its own.
func (s *Source) Probe(caller *policy.Caller, profile string) (*gate.Catalog, error) {
	modern := strings.Contains(profile, modernMark)
	peer := &gate.Peer{Caller: caller, Client: mcp.ClientOf(modern, profile)}
	c, err := s.open(&instance{source: s, caller: caller, client: peer.Client, lastPeer: peer}, modern)
	if err != nil {
		return nil, err
	}
	defer c.link.close()
	defer c.end(errStopped)
	return c.fetchCatalog(listKey{c.modern, peer.Client.Profile, false}, peer.Client)
}

func (s *Source) owner(p *gate.Peer) string {
	if s.Server.Shared {
		return ""
	}
	if p.Caller.Owner == "" {
		return p.Caller.Name
	}
	return p.Caller.Name + "\x00" + p.Caller.Owner // one name may act for several people, each with their own credentials
}

// find returns the instance that serves p, or nil. The caller holds mu.
func (s *Source) find(p *gate.Peer) (found *instance) {
	for _, in := range s.instances[s.owner(p)] {
		if in.serves(p) && (found == nil || in.boundTo != nil) {
			found = in
		}
	}
	return found
}

// sharedClient is what a shared server is told, since its hosts differ. It has
// no roots: those of one caller would become everyone's.
var sharedClient = sync.OnceValue(func() *mcp.Client {
	return mcp.ClientOf(true, "elicitation,elicitation.url,sampling,sampling.tools")
})

// instance is find, but makes one if need be, and has p's host told of its events.
func (s *Source) instance(p *gate.Peer) *instance {
	in := s.find(p)
	if in == nil {
		in = &instance{source: s, caller: p.Caller, lastPeer: p, removed: s.draining, used: time.Now(), client: p.Client, lists: map[listKey]*listing{}, hosts: map[gate.Listening]*listener{}}
		if s.Server.Shared {
			in.client = &mcp.Client{Modern: p.Client.Modern, Capabilities: sharedClient().Capabilities, Profile: sharedClient().Profile}
		}
		all := s.instances[s.owner(p)]
		if len(all) >= maxInstances {
			s.remove(s.owner(p), slices.MinFunc(all, func(a, b *instance) int { return a.used.Compare(b.used) }))
		}
		s.instances[s.owner(p)] = append(s.instances[s.owner(p)], in)
	}
	if p.Host != nil && in.hosts[p.Host] == nil && !process.Closed(p.Done) {
		in.hosts[p.Host] = &listener{peer: p}
	}
	return in
}

func (s *Source) remove(owner string, in *instance) {
	s.instances[owner] = slices.DeleteFunc(s.instances[owner], func(other *instance) bool { return other == in })
	in.removed = true
	in.retire()
}

// Tell implements gate.Listener.
func (s *Source) Tell(p *gate.Peer, method string, params rawjson.Value) {
	s.mu.Lock()
	in := s.find(p)
	var c *conn
	if in != nil && !s.Server.Shared {
		c = in.conn
	}
	s.mu.Unlock()
	switch {
	case c == nil || c.modern:
	case method == "logging/setLevel":
		c.wantLogs(rawjson.Text(rawjson.Get(params, "level")))
	default:
		c.notify(method, params)
	}
}

// Leave implements gate.Listener.
func (s *Source) Leave(p *gate.Peer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range slices.Clone(s.instances[s.owner(p)]) {
		l := in.hosts[p.Host]
		delete(in.hosts, p.Host)
		switch {
		case in.boundTo == p.Done && in.boundTo != nil && process.Closed(p.Done):
			s.remove(s.owner(p), in)
		case l != nil && len(l.watching) > 0 && in.conn != nil:
			go func(c *conn) { _ = c.syncWatches(c.ctx) }(in.conn) // at worst the server keeps telling nobody
		}
	}
}
