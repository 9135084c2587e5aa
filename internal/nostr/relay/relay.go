// Package relay is the node's own Nostr relay (NIP-01, 11 and 42). It checks
// form, size and signatures, and leaves it to its Host which events to keep.
// Reading takes a key, which sees only the events that name it as a reader.
package relay

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/coder/websocket"

	"sluice/internal/nostr"
	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
	"sluice/internal/web"
)

const (
	maxMessage       = 512 << 10
	maxTags          = 256
	maxTagBytes      = 32 << 10
	maxConnections   = 256
	maxSubscriptions = 256
	maxFilters       = 16
	maxValues        = 1024 // in one filter
	maxLimit         = 500
	maxAnswer        = 8 << 20  // bytes of stored events for one filter
	maxQueued        = 64 << 20 // bytes of new events that wait for one slow client
	maxKeys          = 8        // that one connection authenticates as
)

// Host is what a relay serves.
type Host interface {
	// Receive takes a verified event. It stores and broadcasts it, or returns a nostr.Rejection.
	Receive(*nostr.Event) error
	// ReadsAll reports whether a key may read every event.
	ReadsAll(key string) bool
}

// Relay is an http.Handler that speaks Nostr.
type Relay struct {
	events *Store
	host   Host
	self   string
	guard  web.Guard

	mu       sync.RWMutex
	sessions map[*session]bool
}

// New returns a relay for the key self. hosts are its names besides loopback ones.
func New(events *Store, host Host, self string, hosts []string) *Relay {
	return &Relay{events: events, host: host, self: self, guard: web.Guard{Hosts: hosts, SameOrigin: true}, sessions: map[*session]bool{}}
}

func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if err := r.guard.Check(req.Host, req.Header.Get("Origin")); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	if !strings.EqualFold(req.Header.Get("Upgrade"), "websocket") {
		w.Header().Set("Content-Type", "application/nostr+json")
		fmt.Fprintf(w, `{"name":"Sluice node","description":"Signed operations","software":"sluice","pubkey":"%s","self":"%[1]s",`+
			`"supported_nips":[1,11,42],"limitation":{"max_message_length":%d,"max_content_length":%d,"max_event_tags":%d,`+
			`"max_subscriptions":%d,"max_filters":%d,"max_limit":%d,"max_subid_length":64,"restricted_writes":true}}`,
			r.self, maxMessage, operation.MaxContent, maxTags, maxSubscriptions, maxFilters, maxLimit)
		return
	}
	s := newSession(req, r)
	defer s.end()
	r.mu.Lock()
	full := len(r.sessions) >= maxConnections
	if !full {
		r.sessions[s] = true
	}
	r.mu.Unlock()
	if full {
		http.Error(w, "the relay has too many connections", http.StatusServiceUnavailable)
		return
	}
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.sessions, s)
	}()
	if socket, err := websocket.Accept(w, req, nil); err == nil {
		s.serve(socket)
	}
}

// Broadcast sends an event to the subscriptions that select it and may read it.
func (r *Relay) Broadcast(record Record) {
	encoded := sync.OnceValue(record.JSON)
	r.mu.RLock()
	defer r.mu.RUnlock()
	for s := range r.sessions {
		s.offer(record, encoded)
	}
}

// visible returns what a connection that proved these keys may read.
func (r *Relay) visible(keys []string) func(Record) bool {
	all := slices.ContainsFunc(keys, r.host.ReadsAll)
	return func(record Record) bool {
		// Messages to signers are encrypted, and signers do not all authenticate.
		return all || record.Kind == nostr.KindSigner || slices.ContainsFunc(keys, func(key string) bool {
			return key == record.PubKey || slices.Contains(record.Readers, key)
		})
	}
}

// Check reports why a client's event is too large, or not what its author signed.
func Check(e *nostr.Event) error {
	if len(e.Content) > operation.MaxContent {
		return nostr.Rejection(fmt.Sprintf("invalid: the content is over %d bytes", operation.MaxContent))
	}
	if len(e.Tags) > maxTags || len(rawjson.From(e.Tags)) > maxTagBytes {
		return nostr.Rejection(fmt.Sprintf("invalid: an event has at most %d tags, of %d bytes in all", maxTags, maxTagBytes))
	}
	if err := e.Verify(); err != nil {
		return nostr.Rejection("invalid: " + err.Error())
	}
	return nil
}
