package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"golang.org/x/sync/errgroup"

	"sluice/internal/nostr"
	"sluice/internal/rawjson"
)

// session is one client's connection.
type session struct {
	relay     *Relay
	host      string
	challenge string
	alive     context.Context
	end       context.CancelFunc
	socket    *websocket.Conn
	// live holds new events until they are written, and queued is their size.
	live   chan []byte
	queued atomic.Int64

	// A run of events of one kind is taken in at once, to share syncs. Any other
	// message waits for it, so that an approval never overtakes its request.
	run     errgroup.Group
	runKind int

	mu            sync.Mutex
	keys          []string
	subscriptions map[string][]nostr.Filter
}

func newSession(req *http.Request, r *Relay) *session {
	s := &session{relay: r, host: req.Host, challenge: rand.Text(), live: make(chan []byte, 2048), subscriptions: map[string][]nostr.Filter{}}
	s.alive, s.end = context.WithCancel(req.Context())
	s.run.SetLimit(64)
	return s
}

func (s *session) serve(socket *websocket.Conn) {
	defer socket.CloseNow() //nolint:errcheck // nothing more is said on it
	defer s.settle()
	socket.SetReadLimit(maxMessage)
	s.socket = socket
	go s.forward()
	s.send("AUTH", rawjson.Quote(s.challenge))
	for {
		_, data, err := socket.Read(s.alive)
		if err != nil {
			s.end()
			return
		}
		switch verb, parts := nostr.ParseMessage(data); verb {
		case "EVENT":
			s.receive(parts[0])
		case "AUTH":
			s.acknowledge(parts[0], s.authenticate(parts[0]))
		case "REQ":
			s.settle()
			if err := s.subscribe(rawjson.Text(parts[0]), parts[1:]); err != nil {
				s.unsubscribe(rawjson.Text(parts[0]))
				s.send("CLOSED", rawjson.Quote(rawjson.Text(parts[0])), reason(err))
			}
		case "CLOSE":
			s.unsubscribe(rawjson.Text(parts[0]))
		default:
			s.send("NOTICE", rawjson.Quote("invalid: this relay takes EVENT, REQ, CLOSE and AUTH messages"))
		}
	}
}

func (s *session) settle() { _ = s.run.Wait() } // nothing in it fails

func (s *session) forward() {
	for {
		select {
		case <-s.alive.Done():
			return
		case message := <-s.live:
			s.write(message)
			s.queued.Add(-int64(len(message)))
		}
	}
}

func (s *session) write(message []byte) {
	ctx, cancel := context.WithTimeout(s.alive, 30*time.Second)
	defer cancel()
	if s.socket.Write(ctx, websocket.MessageText, message) != nil {
		s.end()
	}
}

func (s *session) send(verb string, parts ...rawjson.Value) { s.write(nostr.Message(verb, parts...)) }

// offer never waits. A client that has fallen far behind is dropped, and catches up from the store.
func (s *session) offer(record Record, encoded func() rawjson.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, filters := range s.subscriptions {
		if slices.ContainsFunc(filters, func(f nostr.Filter) bool { return f.Matches(record.Event) }) && s.relay.visible(s.keys)(record) {
			message := nostr.Message("EVENT", rawjson.Quote(id), encoded())
			if s.queued.Add(int64(len(message))) > maxQueued || len(s.live) == cap(s.live) {
				s.end()
				return
			}
			s.live <- message
		}
	}
}

func (s *session) receive(raw rawjson.Value) {
	e, err := nostr.ParseEvent(raw)
	if err != nil {
		s.acknowledge(raw, nostr.Rejection("invalid: "+err.Error()))
		return
	}
	if e.Kind != s.runKind {
		s.settle()
		s.runKind = e.Kind
	}
	s.run.Go(func() error {
		err := Check(e)
		if err == nil {
			err = s.relay.host.Receive(e)
		}
		s.acknowledge(raw, err)
		return nil
	})
}

func (s *session) acknowledge(event rawjson.Value, err error) {
	taken := err == nil || errors.Is(err, ErrDuplicate)
	s.send("OK", rawjson.Quote(rawjson.Text(rawjson.Get(event, "id"))), rawjson.From(taken), reason(err))
}

// reason keeps what went wrong inside the node from the client.
func reason(err error) rawjson.Value {
	rejection, ok := errors.AsType[nostr.Rejection](err)
	if err != nil && !ok {
		slog.Error("the relay failed", "error", err)
		rejection = "error: the relay failed; see its log"
	}
	return rawjson.Quote(string(rejection))
}

func (s *session) authenticate(raw rawjson.Value) error {
	e, err := nostr.ParseEvent(raw)
	if err != nil || e.Kind != nostr.KindAuth || e.Tag("challenge") != s.challenge || !e.Within(10*time.Minute, time.Now()) {
		return nostr.Rejection("invalid: this is not a fresh answer to the challenge")
	}
	// Without this, another relay could pass our challenge on to its own clients.
	u, err := url.Parse(e.Tag("relay"))
	if err != nil || !strings.EqualFold(u.Host, s.host) && !slices.Contains(s.relay.guard.Hosts, u.Hostname()) {
		return nostr.Rejection("invalid: the relay tag names another relay")
	}
	if err := Check(e); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(s.keys, e.PubKey) {
		return nil
	} else if len(s.keys) >= maxKeys {
		return nostr.Rejection("restricted: too many keys on one connection")
	}
	s.keys = append(s.keys, e.PubKey)
	return nil
}

func (s *session) subscribe(id string, raw []rawjson.Value) error {
	filters, err := parseFilters(id, raw)
	if err != nil {
		return err
	}
	forSigners := func(f nostr.Filter) bool { return slices.Equal(f.Kinds, []int{nostr.KindSigner}) }
	stored := slices.DeleteFunc(slices.Clone(filters), forSigners)

	// New events flow from here on, so one may come twice but none is missed.
	s.mu.Lock()
	keys := s.keys
	switch {
	case len(keys) == 0 && len(stored) > 0:
		err = nostr.Rejection("auth-required: answer the challenge to read")
	case len(s.subscriptions) >= maxSubscriptions && s.subscriptions[id] == nil:
		err = nostr.Rejection("rate-limited: too many open subscriptions")
	default:
		s.subscriptions[id] = filters
	}
	s.mu.Unlock()
	if err != nil {
		return err
	}

	sent := map[string]bool{}
	for _, f := range stored {
		records, err := s.relay.events.Query(&f, s.relay.visible(keys))
		if err != nil {
			return err
		}
		for _, r := range records {
			if !sent[r.ID] {
				sent[r.ID] = true
				s.send("EVENT", rawjson.Quote(id), r.JSON())
			}
		}
	}
	s.send("EOSE", rawjson.Quote(id))
	return nil
}

func parseFilters(id string, raw []rawjson.Value) (filters []nostr.Filter, err error) {
	raw = slices.DeleteFunc(raw, func(v rawjson.Value) bool { return v == nil })
	if id == "" || len(id) > 64 || len(raw) == 0 || len(raw) > maxFilters {
		return nil, nostr.Rejection("invalid: a REQ has an id of up to 64 characters, and 1 to 16 filters")
	}
	filters = make([]nostr.Filter, len(raw))
	for i := range filters {
		f := &filters[i]
		err = cmp.Or(err, json.Unmarshal(raw[i], f))
		values := len(f.IDs) + len(f.Authors) + len(f.Kinds)
		for _, tagged := range f.Tags {
			values += max(1, len(tagged))
		}
		if err != nil || values > maxValues {
			return nil, nostr.Rejection("invalid: a filter is malformed or has over 1024 values")
		}
	}
	return filters, nil
}

func (s *session) unsubscribe(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.subscriptions, id)
}
