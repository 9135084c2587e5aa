package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/valyala/fasthttp/fasthttpproxy"
	"golang.org/x/net/http/httpproxy"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/web"
)

const (
	maxIdle     = 256
	idleTimeout = 90 * time.Second
	dialTimeout = 15 * time.Second
	maxHeader   = 1 << 20
)

// pool keeps HTTP/1.1 connections to one origin. It stands in for
// http.Transport, which costs two goroutine switches a call and does not tell
// whether a failed request left this machine.
type pool struct {
	origin url.URL

	mu     sync.Mutex
	idle   []*wire // oldest first
	sweep  *time.Timer
	closed bool
}

// wire is one connection.
type wire struct {
	net.Conn
	tcp    net.Conn
	capped io.LimitedReader
	reader *bufio.Reader
	rested time.Time
}

type request struct {
	method, path, headers string
	body                  *mcp.Message
}

// response must end with readAll, finish or abort.
type response struct {
	*http.Response
	pool *pool
	wire *wire
	// unhook reports whether the request's context has left the connection alone.
	unhook func() bool
}

func (s *Source) pool(u *url.URL) *pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	origin := url.URL{Scheme: u.Scheme, Host: u.Host}
	if s.pools[origin.String()] == nil {
		s.pools[origin.String()] = &pool{origin: origin}
	}
	return s.pools[origin.String()]
}

var requestBuffers = sync.Pool{New: func() any { return new([]byte) }}

// do sends a request once. Its error is a *gate.Lost if the server may have got all of it.
func (p *pool) do(ctx context.Context, r request) (*response, error) {
	w, err := p.get(ctx)
	if err != nil {
		return nil, err
	}
	resp := &response{pool: p, wire: w, unhook: context.AfterFunc(ctx, func() { _ = w.tcp.Close() })}
	buffer := requestBuffers.Get().(*[]byte)
	var start int
	*buffer, start = r.encode((*buffer)[:0], p.origin.Host)
	_, err = w.Write((*buffer)[start:])
	requestBuffers.Put(buffer)
	if err != nil {
		resp.abort()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	w.capped.N = maxHeader
	for resp.Response == nil || resp.StatusCode < http.StatusOK {
		if resp.Response, err = http.ReadResponse(w.reader, nil); err != nil { //nolint:bodyclose // finish and abort end it
			if w.capped.N == 0 {
				err = fmt.Errorf("the reply's headers are over the limit of %s", config.Size(maxHeader))
			}
			resp.abort()
			return nil, &gate.Lost{Err: fmt.Errorf("the connection broke: %w", err)}
		}
	}
	w.capped.N = 1<<63 - 1
	return resp, nil
}

// encode writes the body first and then the head into the gap before it, since
// the head needs the body's length. It returns where the request starts.
func (r request) encode(b []byte, host string) ([]byte, int) {
	gap := len(r.path) + len(host) + len(r.headers) + 128
	if b = slices.Grow(b, gap)[:gap]; r.body != nil {
		b = r.body.AppendTo(slices.Grow(b, r.body.Size()))
	}
	head := b[:0]
	for _, part := range []string{r.method, " ", r.path, " HTTP/1.1\r\nHost: ", host, "\r\nUser-Agent: sluice\r\n", r.headers} {
		head = append(head, part...)
	}
	if r.body != nil {
		head = append(strconv.AppendInt(append(head, "Content-Length: "...), int64(len(b)-gap), 10), "\r\n"...)
	}
	head = append(head, "\r\n"...)
	copy(b[gap-len(head):], head)
	return b, gap - len(head)
}

func (p *pool) get(ctx context.Context) (*wire, error) {
	for {
		p.mu.Lock()
		last := len(p.idle) - 1
		if last < 0 {
			p.mu.Unlock()
			return p.dial(ctx)
		}
		w := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		p.mu.Unlock()
		// A request written to a connection that the server has closed would have an unknown outcome.
		if quiet(w.tcp) {
			return w, nil
		}
		_ = w.tcp.Close()
	}
}

func (p *pool) dial(ctx context.Context) (*wire, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	proxy, err := httpproxy.FromEnvironment().ProxyFunc()(&p.origin)
	if err != nil {
		return nil, errors.New("the proxy setting in the environment is not a URL")
	}
	w := &wire{}
	if proxy == nil {
		w.tcp, err = new(net.Dialer).DialContext(ctx, "tcp", web.HostPort(&p.origin))
	} else {
		w.tcp, err = fasthttpproxy.FasthttpHTTPDialerDualStackTimeout(proxy.String(), dialTimeout)(web.HostPort(&p.origin))
	}
	if err != nil {
		return nil, err
	}
	if w.Conn = w.tcp; p.origin.Scheme == "https" {
		secure := tls.Client(w.tcp, &tls.Config{ServerName: p.origin.Hostname()})
		if err := secure.HandshakeContext(ctx); err != nil {
			_ = w.tcp.Close()
			return nil, err
		}
		w.Conn = secure
	}
	w.capped.R = w.Conn
	w.reader = bufio.NewReader(&w.capped)
	return w, nil
}

func (p *pool) put(w *wire) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) >= maxIdle {
		_ = w.tcp.Close()
		return
	}
	w.rested = time.Now()
	if p.idle = append(p.idle, w); p.sweep == nil {
		p.sweep = time.AfterFunc(idleTimeout, p.closeRested)
	}
}

func (p *pool) closeRested() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && (p.closed || time.Since(p.idle[0].rested) >= idleTimeout) {
		_ = p.idle[0].tcp.Close()
		p.idle = p.idle[1:]
	}
	if p.sweep = nil; len(p.idle) > 0 {
		p.sweep = time.AfterFunc(idleTimeout-time.Since(p.idle[0].rested), p.closeRested)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeRested()
}

// readAll returns the body, and ends the response.
func (r *response) readAll(limit config.Size) (body []byte, err error) {
	switch {
	case r.ContentLength > int64(limit):
		err = &mcp.TooLarge{Limit: limit}
	case r.ContentLength >= 0:
		body = make([]byte, r.ContentLength)
		_, err = io.ReadFull(r.Body, body)
	default:
		if body, err = io.ReadAll(io.LimitReader(r.Body, int64(limit)+1)); len(body) > int(limit) {
			err = &mcp.TooLarge{Limit: limit}
		}
	}
	if err != nil {
		r.abort()
		return nil, err
	}
	r.reuse()
	return body, nil
}

// finish skips what is left of the body, without making the caller wait for it.
func (r *response) finish() {
	if !r.unhook() {
		r.abort()
		return
	}
	r.unhook = func() bool { return true }
	go func() {
		err := r.wire.SetReadDeadline(time.Now().Add(time.Second))
		if err == nil {
			_, err = io.CopyN(io.Discard, r.Body, 64<<10)
		}
		if errors.Is(err, io.EOF) && r.wire.SetReadDeadline(time.Time{}) == nil {
			r.reuse()
		} else {
			r.abort()
		}
	}()
}

func (r *response) reuse() {
	if r.unhook() && !r.Close && r.wire.reader.Buffered() == 0 {
		r.pool.put(r.wire)
	} else {
		r.abort()
	}
}

func (r *response) abort() {
	r.unhook()
	_ = r.wire.tcp.Close()
}
