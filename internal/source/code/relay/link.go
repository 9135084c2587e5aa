package relay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"sluice/internal/source/code/host"
)

// link is one generation of an enrolled host, and implements host.Host.
// Its unexported methods need mu held.
type link struct {
	mu         *sync.Mutex
	descriptor host.Descriptor

	contact time.Time
	// lost is when the host will have been silent for too long, and watch fires then.
	lost    time.Time
	watch   *time.Timer
	parked  int  // polls that are waiting, which count as contact
	dropped bool // it hung up on its last poll
	retired bool

	// changed is closed and replaced when a parked poll should look again.
	changed chan struct{}
	active  *run
	settled []settled
}

// run is a request that holds a host's slot.
type run struct {
	request *host.Request
	// offer is the newest command: execute, and later perhaps cancel.
	offer        command
	acknowledged bool
	// issued holds the ids of the first and the latest command that were handed out.
	issued []string

	// done is closed once result or err is set.
	done   chan struct{}
	result *host.Result
	err    error
}

// settled is a request that has ended, with the fingerprint of its result if it had one.
type settled struct{ id, fingerprint string }

func newLink(mu *sync.Mutex, d *host.Descriptor) *link {
	l := &link{mu: mu, descriptor: *d, changed: make(chan struct{})}
	l.watch = time.AfterFunc(heartbeatTTL, func() {
		mu.Lock()
		defer mu.Unlock()
		if l.parked == 0 && !time.Now().Before(l.lost) {
			l.abandon("the host's heartbeat was lost during the run")
		}
	})
	return l
}

func (l *link) touch() {
	l.contact, l.dropped = time.Now(), false
	l.expect(heartbeatTTL)
}

// hungUp takes a broken poll as an early sign that the host has died.
func (l *link) hungUp() {
	if l.parked == 0 {
		l.dropped = true
		l.expect(grace)
	}
}

func (l *link) expect(within time.Duration) {
	l.lost = time.Now().Add(within)
	l.watch.Reset(within)
}

func (l *link) state() string {
	if l.retired || l.dropped || l.parked == 0 && !time.Now().Before(l.lost) {
		return host.Offline
	}
	return l.descriptor.State
}

func (l *link) wake() {
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *link) retire(why string) {
	l.retired = true
	l.watch.Stop()
	l.abandon(why)
	l.wake()
}

func (l *link) abandon(why string) {
	if l.active != nil {
		l.active.err = host.Errorf(host.Unavailable, "%s", why)
		l.settle("")
	}
}

// settle frees the slot.
func (l *link) settle(fingerprint string) {
	l.settled = append(l.settled[max(0, len(l.settled)+1-remembered):], settled{l.active.request.ID, fingerprint})
	close(l.active.done)
	l.active = nil
}

func (l *link) recall(id string) int {
	return slices.IndexFunc(l.settled, func(s settled) bool { return s.id == id })
}

// Describe implements host.Host.
func (l *link) Describe() host.Descriptor {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.descriptor
	d.State, d.ObservedAt = l.state(), host.Time(l.contact)
	return d
}

// Run implements host.Host.
func (l *link) Run(ctx context.Context, req *host.Request) (*host.Result, error) {
	if err := deliverable(req, l.Describe().Kind); err != nil {
		return nil, err
	}
	r := &run{request: req, done: make(chan struct{}), offer: command{Kind: "execute", ID: "relay:" + req.ID + ":execute", Request: req}}
	l.mu.Lock()
	err := l.dispatch(r)
	l.mu.Unlock()
	if err != nil {
		return nil, err
	}
	select {
	case <-r.done:
		return r.result, r.err
	case <-ctx.Done():
		l.mu.Lock()
		defer l.mu.Unlock()
		l.cancel(r, ctx.Err())
		return nil, ctx.Err()
	}
}

func (l *link) dispatch(r *run) *host.Error {
	switch id := l.descriptor.ID; {
	case l.recall(r.request.ID) >= 0:
		return host.Errorf(host.RequestInvalid, "the request id %s has been used", r.request.ID)
	case l.state() != host.Ready:
		return host.Errorf(host.Unavailable, "host %s is %s", id, l.state())
	case l.active != nil:
		return host.Errorf(host.Busy, "host %s is running another request; try again when it has ended", id)
	}
	l.active = r
	l.wake()
	return nil
}

// cancel frees the slot at once if the host never saw the run. Otherwise the host is told, and has a while to stop.
func (l *link) cancel(r *run, cause error) {
	if l.active != r {
		return
	}
	if len(r.issued) == 0 {
		l.settle("")
		return
	}
	r.offer = command{Kind: "cancel", ID: "relay:" + r.request.ID + ":cancel", RequestID: r.request.ID, Reason: clientCancelled}
	if errors.Is(cause, context.DeadlineExceeded) {
		r.offer.Reason = deadlineExceeded
	}
	r.acknowledged = false
	l.wake()
	time.AfterFunc(grace, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.active == r {
			l.settle("")
		}
	})
}

// pending returns the command that the next poll gets, or nil.
func (l *link) pending() *command {
	if l.active == nil || l.active.acknowledged {
		return nil
	}
	return &l.active.offer
}

func (l *link) acknowledge(id string) *host.Error {
	switch r := l.active; {
	case id == "":
	case r == nil:
		return host.Errorf(requestUnknown, "no request is active")
	case !slices.Contains(r.issued, id):
		return host.Errorf(invalidRequest, "that command has not been issued for the active request")
	case id == r.offer.ID:
		r.acknowledged = true
	}
	return nil
}

// accept settles the active run with a result. A refused result leaves the run active.
func (l *link) accept(result *host.Result, fingerprint string, size int) (duplicate bool, err *host.Error) {
	if i := l.recall(result.RequestID); i >= 0 {
		if l.settled[i].fingerprint != fingerprint {
			return false, host.Errorf(terminalCollision, "this request has already ended in another way")
		}
		return true, nil
	}
	r := l.active
	switch {
	case r == nil || r.request.ID != result.RequestID:
		return false, host.Errorf(requestUnknown, "this is not the active request")
	case result.Runtime.Generation != l.descriptor.Generation:
		return false, host.Errorf(staleGeneration, "the result is from another generation")
	case !result.Answers(r.request, &l.descriptor):
		return false, host.Errorf(invalidRequest, "the result names another runtime, profile or source digest")
	case size > r.request.Limits.Output:
		return false, host.Errorf(invalidRequest, "the output has %d bytes, and the limit is %d", size, r.request.Limits.Output)
	case r.offer.Kind == "cancel" && result.Status != statusAfter(r.offer.Reason):
		return false, host.Errorf(invalidRequest, "after %s the status must be %s", r.offer.Reason, statusAfter(r.offer.Reason))
	}
	r.result = result
	l.settle(fingerprint)
	return false, nil
}
