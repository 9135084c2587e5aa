package front

import (
	"errors"
	"net"
	"os"
	"time"
)

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c}, nil
}

// conn is a host's connection. It can notice a hang-up while a request is
// being served, which fasthttp does not.
type conn struct {
	net.Conn
	early []byte // what watch read of the next request

	// identity is the last caller on this connection, and located the same with its address.
	identity, located *Identity
}

func (c *conn) Read(b []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(b)
	}
	n := copy(b, c.early)
	c.early = c.early[n:]
	return n, nil
}

// watch calls gone if the host hangs up before stop is called.
func (c *conn) watch(gone func()) (stop func()) {
	ended := make(chan struct{})
	_ = c.SetReadDeadline(time.Time{})
	go func() {
		defer close(ended)
		var b [1]byte
		n, err := c.Conn.Read(b[:])
		if c.early = append(c.early, b[:n]...); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			gone()
		}
	}()
	return func() {
		_ = c.SetReadDeadline(time.Unix(1, 0))
		<-ended
		_ = c.SetReadDeadline(time.Time{})
	}
}

func (c *conn) locate(id *Identity) *Identity {
	if c.identity != id {
		caller := *id.Caller
		caller.Front = "http"
		caller.Address, _, _ = net.SplitHostPort(c.RemoteAddr().String())
		c.identity, c.located = id, &Identity{&caller, id.Sources, id.Valid}
	}
	return c.located
}
