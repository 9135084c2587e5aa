package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/policy"
	"sluice/internal/process"
	"sluice/internal/rawjson"
)

const (
	// startGrace is how long a merged list waits for a server that is starting.
	startGrace = 2 * time.Second

	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// steady is how long a server must stay up for its earlier failures to be forgotten.
	steady = 10 * time.Second
	// abandoned is how long a server runs on for an HTTP caller that has no session or stream open, and may never return.
	abandoned = time.Hour
)

// instance is one process or session of a server, through all its restarts.
// Its fields are guarded by the source's lock.
type instance struct {
	source *Source
	caller *policy.Caller
	client *mcp.Client // what the server is told of its client

	conn     *conn         // nil while down
	starting chan struct{} // nil unless starting
	started  time.Time
	up       time.Time
	// modern is the era that the server last spoke. oneEra means that it refused the other.
	modern, oneEra bool
	failure        error
	failures       int
	retryAt        time.Time
	removed        bool
	signingIn      bool

	lists map[listKey]*listing
	hosts map[gate.Listening]*listener

	used     time.Time
	lastPeer *gate.Peer
	// boundTo is the connection whose roots the server has been given. It then serves no other.
	boundTo <-chan struct{}
}

func (in *instance) serves(p *gate.Peer) bool {
	switch {
	case in.source.Server.Shared:
		return true
	case in.boundTo != nil && in.boundTo != p.Done, in.client.Modern != p.Client.Modern && !in.oneEra:
		return false
	}
	// A legacy server learns its client's capabilities once; a modern one, with each request.
	return in.modern || in.client.Profile == p.Client.Profile
}

// connect returns the connection that serves p, starting it if need be.
func (s *Source) connect(ctx context.Context, p *gate.Peer, need gate.Need) (*instance, *conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in := s.instance(p)
	if need != gate.ToPeek {
		in.used, in.lastPeer = time.Now(), p
	}
	if in.conn != nil && in.conn.launch.outdated(s, in.caller) {
		s.log.notef("restarting: a secret or setting that it was given has changed")
		in.retire()
	}
	hurried := need == gate.ToPeek || need.Lists() && p.Merged
	for waited := false; in.conn == nil; waited = true {
		asleep := s.Server.Lazy || s.Server.IdleStop > 0 && !in.started.IsZero()
		switch {
		case s.ctx.Err() != nil || in.removed:
			return nil, nil, errStopped
		case need.Lists() && need != gate.ToRoute && asleep && in.starting == nil && in.failure == nil && s.Outlet.Known(),
			hurried && in.failure != nil && !in.up.IsZero(): // a host keeps its list through a crash
			if in.failure != nil && need != gate.ToPeek {
				in.start()
			}
			return nil, nil, gate.ErrNotUp
		case (waited || hurried) && in.awaitSignIn(in.failure):
			return nil, nil, in.failure
		case in.failure != nil && (waited || hurried || time.Until(in.retryAt) > startGrace):
			if need != gate.ToPeek && !waited {
				in.start()
			}
			return nil, nil, fmt.Errorf("%w; `sluice logs %s` has more", in.failure, gate.ShellWord(s.Name))
		}
		if in.start(); need == gate.ToPeek {
			return nil, nil, gate.ErrNotUp
		}
		var patience <-chan time.Time
		if hurried {
			patience = time.After(time.Until(in.started.Add(startGrace)))
		}
		starting := in.starting
		s.mu.Unlock()
		var err error
		select {
		case <-starting:
		case <-patience:
			err = gate.ErrNotUp
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		s.mu.Lock()
		if err != nil {
			return nil, nil, err
		}
	}
	return in, in.conn, nil
}

// start begins a start, after any back-off, unless one is under way.
func (in *instance) start() {
	s := in.source
	if in.starting != nil || in.conn != nil || in.removed || s.ctx.Err() != nil {
		return
	}
	if time.Until(in.retryAt) > startGrace {
		return // the timer set by fail comes back
	}
	starting := make(chan struct{})
	in.starting = starting
	if in.failure == nil {
		in.started = time.Now()
	}
	modern, delay := in.client.Modern != in.oneEra, time.Until(in.retryAt)
	s.conns.Go(func() {
		var c *conn
		err := process.Sleep(s.ctx, delay)
		if err == nil {
			c, err = s.open(in, modern)
		}
		s.mu.Lock()
		in.starting = nil
		close(starting)
		if err != nil {
			in.fail(fmt.Errorf("%s did not start: %w", s.Name, err))
			s.mu.Unlock()
			s.Outlet.Changed()
			return
		}
		in.conn, in.failure, in.modern, in.oneEra = c, nil, c.modern, c.modern != in.client.Modern
		if in.up = time.Now(); in.removed {
			in.retire()
		}
		s.mu.Unlock()
		go c.watch()
		in.supervise(c)
	})
}

// supervise waits for a connection to end, and cleans up after it.
func (in *instance) supervise(c *conn) {
	s := in.source
	s.Outlet.Changed()
	limit := cmp.Or(s.Server.IdleStop.D(), abandoned)
	for tick := time.Tick(max(limit/4, 10*time.Millisecond)); c.ctx.Err() == nil; {
		select {
		case <-c.ctx.Done():
		case <-tick:
			s.mu.Lock()
			if in.conn == c && c.idleFor() > limit && (s.Server.IdleStop > 0 || len(in.hosts) == 0 && in.caller.Front == "http") {
				s.log.notef("stopping: idle for %s", limit)
				in.retire()
			}
			s.mu.Unlock()
		}
	}
	s.mu.Lock()
	in.lose(c)
	s.mu.Unlock()
	c.link.close()
}

// lose notes that a connection has ended.
func (in *instance) lose(c *conn) {
	if in.conn != c {
		return
	}
	if in.conn = nil; time.Since(in.up) > steady {
		in.failures = 0
	}
	if cause := context.Cause(c.ctx); !errors.Is(cause, errSessionGone) {
		in.fail(fmt.Errorf("%s stopped: %w", in.source.Name, cause))
	}
}

func (in *instance) fail(err error) {
	s := in.source
	if in.failure = err; s.ctx.Err() != nil {
		return
	}
	if s.log.notef("%v", err); in.failures == 0 && s.Echo == nil && len(in.hosts) > 0 {
		slog.Warn("a server is down", "error", err)
	}
	if in.awaitSignIn(err) { // only a person can mend it, and then the next call should work
		in.failures, in.retryAt = 1, time.Now().Add(firstBackoff)
		return
	}
	backoff := min(firstBackoff<<min(in.failures, 20), maxBackoff)
	in.failures, in.retryAt = in.failures+1, time.Now().Add(backoff)
	time.AfterFunc(backoff, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(in.hosts) > 0 && !s.Server.Lazy {
			in.start()
		}
	})
}

// retire takes the connection out of use, and ends it when its calls are done.
func (in *instance) retire() {
	if c := in.conn; c != nil {
		in.conn = nil
		c.drain()
	}
}

// audience returns the peer to ask when a server asks outside any call. Asking
// for roots ties the instance to that peer's connection.
func (in *instance) audience(p *gate.Peer, method string) *gate.Peer {
	in.source.mu.Lock()
	defer in.source.mu.Unlock()
	if in.source.Server.Shared {
		return p
	}
	if p == nil && (in.lastPeer.Done == in.boundTo || in.boundTo == nil) {
		p = in.lastPeer
	}
	if p == nil || process.Closed(p.Done) && p.Host == nil {
		return nil
	}
	if method == "roots/list" && !p.Client.Modern && in.boundTo == nil {
		in.boundTo = p.Done
	}
	return p
}

// broadcast passes a notification to the hosts of this instance for which wants is true.
func (in *instance) broadcast(method string, params rawjson.Value, wants func(*listener) bool) {
	var peers []*gate.Peer
	in.source.mu.Lock()
	for _, l := range in.hosts {
		if wants(l) {
			peers = append(peers, l.peer)
		}
	}
	in.source.mu.Unlock()
	for _, p := range peers {
		in.source.Outlet.Notify(p, method, params)
	}
}
