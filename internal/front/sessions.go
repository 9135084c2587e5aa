package front

import (
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"sluice/internal/mcp"
)

// evictable is how long a session must have been idle to make way for a new one. Many hosts never end theirs.
const evictable = 10 * time.Minute

// caller is what one caller has open.
type caller struct{ requests, sessions int }

// httpSession is a session with its bookkeeping, which HTTP.mu guards.
type httpSession struct {
	*session
	key      string
	identity *Identity
	requests int
	used     time.Time
}

// session returns the session for a request, counting the request as in flight
// until release. If there is none, it refuses the request and returns nil.
func (h *HTTP) session(x *exchange, id *Identity, endpoint string, create bool) *httpSession {
	name, limits := id.Caller.Name, x.settings.HTTP
	key, named := x.header(mcp.HeaderSession), true
	if create {
		key = rand.Text()
	} else if key == "" || x.modern {
		key, named = "\n"+endpoint+"/"+name, false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.callers[name]
	if c == nil {
		c = &caller{}
		h.callers[name] = c
	}
	s := h.sessions[key]
	switch {
	case x.IsPost() && !x.answers && c.requests >= limits.InFlight:
		x.tooMany("%d requests in flight (http.in_flight)", limits.InFlight)
		return nil
	case create && c.sessions >= limits.Sessions && !h.evict(name):
		x.tooMany("%d sessions open (http.sessions)", limits.Sessions)
		return nil
	case s == nil && (create || !named):
		s = &httpSession{session: newSession(h.watcher, endpoint), key: key}
		if h.sessions[key], s.shared = s, !named; named {
			c.sessions++
		}
	case s == nil || s.identity.Caller.Name != name || s.endpoint != endpoint:
		x.refuse(http.StatusNotFound, "the session is unknown or has ended; initialize again")
		return nil
	}
	s.identity = id
	s.requests++
	if x.IsPost() {
		c.requests++
	}
	return s
}

func (h *HTTP) release(x *exchange, s *httpSession) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s.requests--
	if s.used = time.Now(); x.IsPost() {
		h.callers[s.identity.Caller.Name].requests--
	}
}

func (h *HTTP) evict(name string) bool {
	for _, s := range h.sessions {
		if !s.shared && s.identity.Caller.Name == name && s.requests == 0 && time.Since(s.used) > evictable {
			h.remove(s)
			return true
		}
	}
	return false
}

func (h *HTTP) end(s *httpSession) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.remove(s)
}

func (h *HTTP) remove(s *httpSession) {
	if h.sessions[s.key] != s {
		return
	}
	if delete(h.sessions, s.key); !s.shared {
		h.callers[s.identity.Caller.Name].sessions--
	}
	s.hangUp()
	go s.close()
}

// sweep ends the sessions that are idle, or whose credential no longer holds.
func (h *HTTP) sweep() {
	idle := h.Gate.Config().HTTP.SessionIdle.D()
	h.mu.Lock()
	held := make(map[*httpSession]*Identity, len(h.sessions))
	for _, s := range h.sessions {
		if s.requests == 0 && time.Since(s.used) > idle {
			h.remove(s)
		} else if s.identity.Valid != nil {
			held[s] = s.identity
		}
	}
	maps.DeleteFunc(h.callers, func(_ string, c *caller) bool { return *c == caller{} })
	h.mu.Unlock()
	for s, id := range held {
		if s.shared {
			s.cancelRevoked()
		} else if errors.Is(id.Valid(), ErrRevoked) {
			h.end(s)
		}
	}
}

// cancelRevoked ends the requests whose own credential no longer holds. One caller may have several.
func (s *session) cancelRevoked() {
	s.mu.Lock()
	open := slices.Collect(maps.Keys(s.open))
	s.mu.Unlock()
	for _, r := range open {
		if valid := r.identity.Valid; valid != nil && errors.Is(valid(), ErrRevoked) {
			r.cancel(ErrRevoked)
		}
	}
}

func (h *HTTP) eachSession(f func(*session)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sessions {
		f(s.session)
	}
}
