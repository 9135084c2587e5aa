package relay

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"sluice/internal/rawjson"
	"sluice/internal/source/code/host"
)

const (
	// heartbeatTTL is how long a host may be silent before it is offline.
	heartbeatTTL = 5 * time.Second
	// grace is how long a host has to answer a cancel, or to come back after it hangs up on a poll.
	grace = time.Second
	// remembered is how many settled requests are kept for each host.
	remembered = 16
)

// Options configure a Relay.
type Options struct {
	Token string
	// Origin is the one Origin header that is taken. Without it, none is.
	Origin string
	// Hosts is how many hosts may be enrolled at once.
	Hosts int
}

// Relay offers the hosts that dial in to a coordinator.
type Relay struct {
	options     Options
	coordinator *host.Coordinator
	closed      chan struct{}

	// enrolling orders changes to the coordinator, which calls back into mu.
	enrolling sync.Mutex
	// mu guards links, and all that they hold.
	mu    sync.Mutex
	links map[string]*link
}

// New returns a Relay, which is an http.Handler.
func New(c *host.Coordinator, o Options) *Relay {
	return &Relay{options: o, coordinator: c, closed: make(chan struct{}), links: map[string]*link{}}
}

// Close ends every run and poll, and refuses all further requests. Call it once.
func (r *Relay) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.closed)
	for _, l := range r.links {
		l.retire("the relay closed")
	}
}

func (r *Relay) register(_ context.Context, m *message) (rawjson.Value, *host.Error) {
	d := m.Descriptor
	known := false
	for _, profile := range host.Profiles {
		known = known || slices.Contains(d.Profiles, profile)
	}
	if !known || !slices.Contains(d.Operations, host.RuntimeGet) || d.State != host.Ready && d.State != host.Degraded {
		return nil, host.Errorf(host.Incompatible, "a host must be ready or degraded, and list runtime.get and a pure profile such as %s", host.Profiles["hara"])
	}
	r.enrolling.Lock()
	defer r.enrolling.Unlock()
	l, err := r.admit(d)
	if err == nil && l != nil {
		if err = r.coordinator.Add(l); err == nil {
			r.mu.Lock()
			r.links[d.ID] = l
			l.touch()
			r.mu.Unlock()
		}
	}
	if err != nil {
		return nil, err
	}
	return rawjson.From(map[string]any{
		"accepted": true, "hostId": d.ID, "generation": d.Generation,
		"heartbeatTtlMs": heartbeatTTL.Milliseconds(), "pollAfterMs": pollAfterMs,
	}), nil
}

// admit makes room for a host and returns its new link, or nil if its present one stands.
func (r *Relay) admit(d *host.Descriptor) (*link, *host.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.links[d.ID]
	switch {
	case old == nil && len(r.links) >= r.options.Hosts:
		for _, l := range r.links {
			if l.state() == host.Offline && (old == nil || l.contact.Before(old.contact)) {
				old = l
			}
		}
		if old == nil {
			return nil, host.Errorf(host.Collision, "the relay has all the hosts that it takes (%d); see code.relay.hosts", r.options.Hosts)
		}
	case old == nil || d.Generation > old.descriptor.Generation:
	case d.Generation < old.descriptor.Generation:
		return nil, host.Errorf(staleGeneration, "generation %d of this host has taken over", old.descriptor.Generation)
	case !bytes.Equal(manifest(*d), manifest(old.descriptor)):
		return nil, host.Errorf(manifestChanged, "a changed descriptor needs a higher generation")
	default:
		old.descriptor.State = d.State
		old.touch()
		return nil, nil
	}
	if old != nil {
		old.retire("the host was replaced during the run")
		delete(r.links, old.descriptor.ID)
		r.coordinator.Remove(old.descriptor.ID)
	}
	return newLink(&r.mu, d), nil
}

// manifest is the part of a descriptor that is fixed for a generation.
func manifest(d host.Descriptor) rawjson.Value {
	d.State, d.ObservedAt = "", ""
	return rawjson.From(d)
}

// sender returns the link of the host that sent m.
func (r *Relay) sender(m *message) (*link, *host.Error) {
	l := r.links[m.HostID]
	if l == nil || l.descriptor.Generation != m.Generation {
		return nil, host.Errorf(staleGeneration, "generation %d of host %s is not the one enrolled", m.Generation, m.HostID)
	}
	return l, nil
}

func (r *Relay) poll(ctx context.Context, m *message) (rawjson.Value, *host.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l, err := r.sender(m)
	if err != nil {
		return nil, err
	}
	l.touch()
	if err := l.acknowledge(m.Acknowledged); err != nil {
		return nil, err
	}
	wait, cancel := context.WithTimeout(ctx, time.Duration(m.WaitMs)*time.Millisecond)
	defer cancel()
	for l.pending() == nil && wait.Err() == nil && !l.retired {
		changed := l.changed
		l.parked++
		r.mu.Unlock()
		select {
		case <-changed:
		case <-wait.Done():
		}
		r.mu.Lock()
		l.parked--
	}
	switch {
	case r.isClosed():
		return nil, errClosed
	case l.retired:
		return nil, host.Errorf(staleGeneration, "another generation of this host has taken over")
	case ctx.Err() != nil:
		l.hungUp()
		return nil, host.Errorf(invalidRequest, "the host hung up")
	}
	l.touch()
	next := l.pending()
	if next == nil {
		return rawjson.From(command{Kind: "idle", RetryAfterMs: pollAfterMs}), nil
	}
	l.active.issued = append(l.active.issued[:min(1, len(l.active.issued))], next.ID)
	return rawjson.From(next), nil
}

func (r *Relay) result(_ context.Context, m *message) (rawjson.Value, *host.Error) {
	fingerprint, size := rawjson.Digest("relay result", rawjson.From(m.Result)), m.Result.Size()
	r.mu.Lock()
	defer r.mu.Unlock()
	l, err := r.sender(m)
	if err != nil {
		return nil, err
	}
	duplicate, err := l.accept(m.Result, fingerprint, size)
	if err != nil {
		return nil, err
	}
	l.touch()
	return rawjson.From(map[string]bool{"accepted": true, "duplicate": duplicate}), nil
}

// health reports the best state of any host.
func (r *Relay) health() rawjson.Value {
	r.mu.Lock()
	defer r.mu.Unlock()
	states := []string{"unknown", host.Offline, host.Degraded, host.Ready}
	best, active := 0, false
	for _, l := range r.links {
		best, active = max(best, slices.Index(states, l.state())), active || l.active != nil
	}
	return rawjson.From(map[string]any{"status": "ok", "hostState": states[best], "activeRequest": active})
}

var errClosed = &host.Error{Code: closed, Message: "the relay is closed"}

func (r *Relay) isClosed() bool {
	select {
	case <-r.closed:
		return true
	default:
		return false
	}
}
