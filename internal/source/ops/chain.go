package ops

import (
	"cmp"
	"slices"
	"sync"

	"sluice/internal/mcp"
	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
)

// The phases of an operation.
const (
	requested = "REQUESTED"
	approved  = "APPROVED"
	executing = "EXECUTING"
	rejected  = "REJECTED"
	succeeded = "SUCCEEDED"
	failed    = "FAILED"
)

// chain is the events of one operation, which come in any order and any number
// of times. An event is verified when it is first read, so none is believed
// unchecked and none is checked in vain.
type chain struct {
	id     string
	key    *nostr.Key
	server string
	admins []string
	// unsent says that the relay never confirmed the request.
	unsent bool

	mu      sync.Mutex
	arrived []*nostr.Event
	wake    chan struct{}

	// Only the goroutine that reads the chain uses these.
	events   []*nostr.Event
	verified map[*nostr.Event]bool
}

func (s *Source) newChain(id string) *chain {
	return &chain{id: id, key: s.settings.Agent, server: s.server(), admins: s.admins(), wake: make(chan struct{}, 1), verified: map[*nostr.Event]bool{}}
}

// add takes an event that claims a fitting author.
func (c *chain) add(e *nostr.Event) {
	switch e.Kind {
	case operation.Request:
		if e.ID != c.id || e.PubKey != c.key.Public() {
			return
		}
	case operation.Approval, operation.Rejection:
		if operation.Subject(e) != c.id || !slices.Contains(c.admins, e.PubKey) {
			return
		}
	default:
		if operation.Subject(e) != c.id || e.PubKey != c.server {
			return
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.arrived = append(c.arrived, e)
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// collect returns the events that have arrived since it last ran.
func (c *chain) collect() []*nostr.Event {
	c.mu.Lock()
	fresh := c.arrived
	c.arrived = nil
	c.mu.Unlock()
	c.events = append(c.events, fresh...)
	slices.SortStableFunc(c.events, func(a, b *nostr.Event) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	return fresh
}

func (c *chain) genuine(e *nostr.Event) bool {
	ok, known := c.verified[e]
	if !known {
		ok = e.Verify() == nil
		c.verified[e] = ok
	}
	return ok
}

// first returns the earliest genuine event of a kind, or nil.
func (c *chain) first(kind int) *nostr.Event {
	for _, e := range c.events {
		if e.Kind == kind && c.genuine(e) {
			return e
		}
	}
	return nil
}

// content returns what a genuine event says.
func (c *chain) content(e *nostr.Event) rawjson.Value {
	content, err := operation.Content(c.key, e)
	if err != nil {
		return member("error", "the node's answer cannot be read: "+err.Error())
	}
	return content
}

// ending returns the result or the rejection that ends the operation, or nil.
func (c *chain) ending() *nostr.Event {
	if result := c.first(operation.Result); result != nil {
		return result
	}
	for _, e := range c.events {
		if e.Kind != operation.Rejection || !c.genuine(e) || c.first(operation.Started) != nil {
			continue
		}
		// An admin's no comes too late after a yes. The node's own is its verdict.
		if yes := c.first(operation.Approval); yes == nil || e.CreatedAt < yes.CreatedAt || e.PubKey == c.server {
			return e
		}
	}
	return nil
}

// phase folds the chain, and returns the content of its ending if it has one.
func (c *chain) phase() (string, rawjson.Value) {
	switch end := c.ending(); {
	case end != nil && end.Kind == operation.Rejection:
		return rejected, c.content(end)
	case end != nil:
		content := c.content(end)
		if rawjson.IsTrue(rawjson.Get(content, "ok")) {
			return succeeded, content
		}
		return failed, content
	case c.first(operation.Started) != nil:
		return executing, nil
	case c.first(operation.Approval) != nil:
		return approved, nil
	}
	return requested, nil
}

// latestProgress returns the content of the furthest progress report, or the empty object.
func (c *chain) latestProgress() rawjson.Value {
	latest, at := mcp.Empty, int64(0)
	for _, e := range slices.Backward(c.events) {
		if e.Kind != operation.Progress || e.CreatedAt < at || !c.genuine(e) {
			continue
		}
		if content := c.content(e); at == 0 || fraction(content) > fraction(latest) {
			latest, at = content, e.CreatedAt
		}
	}
	return latest
}

func fraction(progress rawjson.Value) float64 {
	return min(max(rawjson.Float(rawjson.Get(progress, "progress")), 0), 1)
}
