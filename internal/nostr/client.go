package nostr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"
	"time"

	"sluice/internal/web"
)

// CheckURL reports why address is not a relay's. It never quotes address.
func CheckURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.User != nil || u.Scheme != "ws" && u.Scheme != "wss" {
		return errors.New("a relay's address is a ws:// or wss:// URL, such as ws://127.0.0.1:4848")
	}
	return nil
}

// OnLoopback reports whether a relay is on this machine.
func OnLoopback(address string) bool {
	u, err := url.Parse(address)
	return err == nil && web.Loopback(u.Hostname())
}

// Client keeps one connection to a relay, and makes a new one when it is lost.
type Client struct {
	url   string
	key   *Key
	setup func(context.Context, *Conn) error

	open    context.Context
	close   context.CancelFunc
	dialing chan struct{}
	current atomic.Pointer[Conn]
}

// NewClient returns a Client that connects on first use. setup, if not nil,
// runs on each new connection before anyone else gets it.
func NewClient(url string, key *Key, setup func(context.Context, *Conn) error) *Client {
	c := &Client{url: url, key: key, setup: setup, dialing: make(chan struct{}, 1)}
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

// Close ends the connection for good.
func (c *Client) Close() { c.close() }

// Conn returns the connection. It goes on trying for as long as patience
// lasts, and tries once if that is zero.
func (c *Client) Conn(ctx context.Context, patience time.Duration) (*Conn, error) {
	if conn := c.current.Load(); conn != nil && conn.alive.Err() == nil {
		return conn, nil
	}
	deadline := time.Now().Add(patience)
	for pause := 25 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		conn, err := c.connect(ctx)
		if err == nil {
			return conn, nil
		}
		if _, refused := errors.AsType[Rejection](err); !refused && time.Until(deadline) > pause {
			select {
			case <-time.After(pause):
				continue
			case <-ctx.Done():
			case <-c.open.Done():
			}
		}
		return nil, fmt.Errorf("cannot use the relay %s: %w", c.url, err)
	}
}

func (c *Client) connect(ctx context.Context) (*Conn, error) {
	select {
	case c.dialing <- struct{}{}:
		defer func() { <-c.dialing }()
	case <-ctx.Done():
	}
	if err := cmp.Or(ctx.Err(), c.open.Err()); err != nil {
		return nil, err
	}
	if conn := c.current.Load(); conn != nil && conn.alive.Err() == nil {
		return conn, nil
	}
	conn, err := dial(ctx, c.url, c.key)
	if err != nil {
		return nil, err
	}
	release := context.AfterFunc(c.open, conn.drop)
	context.AfterFunc(conn.alive, func() { release() })
	if c.setup != nil {
		if err := c.setup(ctx, conn); err != nil {
			conn.drop()
			return nil, err
		}
	}
	c.current.Store(conn)
	return conn, nil
}
