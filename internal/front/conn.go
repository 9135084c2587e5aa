package front

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"sluice/internal/config"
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
	from              netip.Addr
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

// locate returns id with the address that the request came from.
func (x *exchange) locate(id *Identity) *Identity {
	c, from := x.conn, x.origin()
	if c.identity != id || c.from != from {
		located, caller := *id, *id.Caller
		if located.Caller, caller.Front = &caller, "http"; from.IsValid() {
			caller.Address = from.String()
		}
		c.identity, c.from, c.located = id, from, &located
	}
	return c.located
}

// origin returns the nearest address that is not a named proxy's. Each proxy appends its own
// peer to X-Forwarded-For, so all that stands left of that address is the caller's own word.
// It is the zero Addr if a proxy wrote something else.
func (x *exchange) origin() netip.Addr {
	var addr netip.Addr
	if peer, ok := x.conn.RemoteAddr().(*net.TCPAddr); ok {
		addr = peer.AddrPort().Addr().Unmap()
	}
	isProxy := func(n config.Proxy) bool { return n.Contains(addr) }
	if !slices.ContainsFunc(x.settings.HTTP.Proxies, isProxy) {
		return addr
	}
	hops := bytes.FieldsFunc(bytes.Join(x.Request.Header.PeekAll("X-Forwarded-For"), []byte(",")), func(r rune) bool { return r == ',' })
	for _, hop := range slices.Backward(hops) {
		text := string(bytes.TrimSpace(hop))
		if host, _, err := net.SplitHostPort(text); err == nil {
			text = host
		}
		addr, _ = netip.ParseAddr(text)
		if addr = addr.Unmap().WithZone(""); !slices.ContainsFunc(x.settings.HTTP.Proxies, isProxy) {
			break
		}
	}
	return addr
}
