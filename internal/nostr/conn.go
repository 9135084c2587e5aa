package nostr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"sluice/internal/rawjson"
	"sluice/internal/web"
)

const (
	// replyTimeout is how long a relay may take over one message before it counts as gone.
	replyTimeout = 10 * time.Second
	pingInterval = 30 * time.Second
	maxMessage   = 4 << 20
)

// Rejection is a relay's reason for turning a message down.
type Rejection string

func (r Rejection) Error() string { return fmt.Sprintf("the relay refused: %.300s", string(r)) }

// Is reports whether the reason has the same prefix, such as "duplicate:".
func (r Rejection) Is(target error) bool {
	prefix, ok := target.(Rejection)
	return ok && strings.HasPrefix(string(r), string(prefix))
}

// ErrDropped reports a lost connection. What was sent may or may not have arrived.
var ErrDropped = errors.New("the connection to the relay was lost")

// Conn is one connection to a relay. It answers NIP-42 challenges with its key.
type Conn struct {
	url    string
	key    *Key
	socket *websocket.Conn
	alive  context.Context
	drop   context.CancelFunc
	// authenticated ends when the relay has answered our first AUTH.
	authenticated context.Context
	answered      context.CancelFunc
	subscribed    atomic.Int64

	mu sync.Mutex
	// waiting is keyed by an event's id for its OK, and by a subscription's for its EOSE.
	waiting  map[string][]chan error
	handlers map[string]func(*Event)
}

func dial(ctx context.Context, url string, key *Key) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: web.Client(0)})
	if err != nil {
		return nil, err
	}
	socket.SetReadLimit(maxMessage)
	c := &Conn{url: url, key: key, socket: socket, waiting: map[string][]chan error{}, handlers: map[string]func(*Event){}}
	c.alive, c.drop = context.WithCancel(context.Background())
	c.authenticated, c.answered = context.WithCancel(c.alive)
	go c.read()
	go c.ping()
	return c, nil
}

// Done is closed when the connection is lost.
func (c *Conn) Done() <-chan struct{} { return c.alive.Done() }

func (c *Conn) read() {
	defer c.socket.CloseNow() //nolint:errcheck // it is lost already
	defer c.drop()
	for {
		_, data, err := c.socket.Read(c.alive)
		if err != nil {
			return
		}
		verb, parts := ParseMessage(data)
		id := rawjson.Text(parts[0])
		switch verb {
		case "EVENT":
			c.mu.Lock()
			handle := c.handlers[id]
			c.mu.Unlock()
			if e, err := ParseEvent(parts[1]); err == nil && handle != nil {
				handle(e)
			}
		case "OK":
			if rawjson.IsTrue(parts[1]) {
				c.reply(id, nil)
			} else {
				c.reply(id, Rejection(rawjson.Text(parts[2])))
			}
		case "EOSE":
			c.reply(id, nil)
		case "CLOSED":
			if !c.reply(id, Rejection(rawjson.Text(parts[1]))) && c.forget(id) {
				return // only a new connection brings a standing subscription back
			}
		case "AUTH":
			go c.authenticate(id)
		}
	}
}

func (c *Conn) ping() {
	for {
		select {
		case <-c.Done():
			return
		case <-time.After(pingInterval):
		}
		ctx, cancel := context.WithTimeout(c.alive, replyTimeout)
		if c.socket.Ping(ctx) != nil {
			c.drop()
		}
		cancel()
	}
}

func (c *Conn) authenticate(challenge string) {
	e := c.key.Sign(NewEvent(KindAuth, "", Tag{"relay", c.url}, Tag{"challenge", challenge}))
	_ = c.exchange(c.alive, e.ID, Message("AUTH", e.JSON())) // a refusal shows in whatever needed it
	c.answered()
}

// reply wakes those who wait on id, and reports whether there were any.
func (c *Conn) reply(id string, err error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiting := c.waiting[id]
	delete(c.waiting, id)
	for _, w := range waiting {
		w <- err
	}
	return waiting != nil
}

// write has a deadline of its own, because one that passes closes the socket for everyone.
func (c *Conn) write(message []byte) {
	ctx, cancel := context.WithTimeout(c.alive, replyTimeout)
	defer cancel()
	if c.socket.Write(ctx, websocket.MessageText, message) != nil {
		c.drop()
	}
}

func (c *Conn) exchange(ctx context.Context, id string, message []byte) error {
	reply := make(chan error, 1)
	c.mu.Lock()
	c.waiting[id] = append(c.waiting[id], reply)
	c.mu.Unlock()
	c.write(message)
	select {
	case err := <-reply:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(replyTimeout):
		c.drop()
	case <-c.Done():
	}
	return ErrDropped
}

// request is exchange, repeated once the relay has accepted our key if it wants one.
func (c *Conn) request(ctx context.Context, id string, message []byte) error {
	known := c.authenticated.Err() != nil
	err := c.exchange(ctx, id, message)
	if known || !errors.Is(err, Rejection("auth-required:")) && !errors.Is(err, Rejection("restricted:")) {
		return err
	}
	select {
	case <-c.authenticated.Done():
		return c.exchange(ctx, id, message)
	case <-ctx.Done():
	case <-time.After(replyTimeout):
	}
	return err
}

// Publish returns nil once the relay has e, whether or not it had it before.
func (c *Conn) Publish(ctx context.Context, e *Event) error {
	if err := c.request(ctx, e.ID, Message("EVENT", e.JSON())); !errors.Is(err, Rejection("duplicate:")) {
		return err
	}
	return nil
}

// Subscribe hands stored and then new events to handle, one at a time and not
// yet verified. It returns after the stored ones. handle must not wait on c.
func (c *Conn) Subscribe(ctx context.Context, handle func(*Event), filters ...Filter) (stop func(), err error) {
	id := strconv.FormatInt(c.subscribed.Add(1), 10)
	parts := []rawjson.Value{rawjson.Quote(id)}
	for _, f := range filters {
		parts = append(parts, rawjson.From(f))
	}
	c.mu.Lock()
	c.handlers[id] = func(e *Event) {
		if slices.ContainsFunc(filters, func(f Filter) bool { return f.Matches(e) }) {
			handle(e)
		}
	}
	c.mu.Unlock()
	stop = func() {
		c.forget(id)
		c.write(Message("CLOSE", parts[0]))
	}
	if err := c.request(ctx, id, Message("REQ", parts...)); err != nil {
		stop()
		return nil, err
	}
	return stop, nil
}

func (c *Conn) forget(subscription string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, found := c.handlers[subscription]
	delete(c.handlers, subscription)
	return found
}

// Query returns the stored events that the filters select, not yet verified.
func (c *Conn) Query(ctx context.Context, filters ...Filter) ([]*Event, error) {
	const most = 5000 // a relay that sends more is not honouring any limit
	// Some relays answer a filter that they have just seen from a cache, which lacks the newest events.
	filters, unique := slices.Clone(filters), time.Now().Unix()+3600+rand.Int64N(86400)
	for i := range filters {
		filters[i].Until = cmp.Or(filters[i].Until, &unique)
	}
	var mu sync.Mutex
	var events []*Event
	stop, err := c.Subscribe(ctx, func(e *Event) {
		mu.Lock()
		defer mu.Unlock()
		if len(events) < most {
			events = append(events, e)
		}
	}, filters...)
	if err != nil {
		return nil, err
	}
	stop()
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(events), nil
}

// QueryAll is Query, a page after another. It gives up on a relay that has more than anyone would replay.
func (c *Conn) QueryAll(ctx context.Context, f Filter) (all []*Event, err error) {
	const mostPages = 100
	f.Limit = new(500)
	seen := map[string]bool{}
	for range mostPages {
		page, err := c.Query(ctx, f)
		if err != nil || len(page) == 0 {
			return all, err
		}
		oldest, before := page[0].CreatedAt, len(all)
		for _, e := range page {
			if oldest = min(oldest, e.CreatedAt); !seen[e.ID+e.Sig] {
				seen[e.ID+e.Sig], all = true, append(all, e)
			}
		}
		// The next page starts in the same second, unless that gave nothing new.
		if len(all) == before {
			oldest--
		}
		f.Until = &oldest
	}
	return all, nil
}
