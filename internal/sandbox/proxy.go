package sandbox

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"syscall"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"sluice/internal/config"
	"sluice/internal/web"
)

// proxy is the one way out for a server with a list of hosts.
type proxy struct {
	network config.Network
	refused func(host string)
	// upstream finds the proxy that this machine itself must go through, if any.
	upstream func(*http.Request) (*url.URL, error)
}

// maxConnections keeps a server from using up Sluice's files. Further ones wait.
const maxConnections = 512

// withProxy points programs at the proxy.
func withProxy(env []string, port int) []string {
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"} {
		env = setenv(env, name, fmt.Sprintf("http://127.0.0.1:%d", port))
	}
	return setenv(setenv(setenv(env, "NO_PROXY", ""), "no_proxy", ""), "NODE_USE_ENV_PROXY", "1")
}

// serveProxy serves until stop is called, which also ends open tunnels.
func (r *rules) serveProxy(ln net.Listener) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	// Each refusal is a ledger entry, so a flood of them is made to wait.
	pace := rate.NewLimiter(1, 100)
	refused := func(host string) {
		if r.Refused != nil && pace.Wait(ctx) == nil {
			r.Refused(host)
		}
	}
	p := &proxy{r.Narrow.Network, refused, http.ProxyFromEnvironment}
	ln = netutil.LimitListener(ln, maxConnections)
	go func() { _ = web.Serve(ctx, ln, p) }() // the server sees a failure as its network's
	return stop
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	to, tunnel := config.ParseHost(req.URL.Host), req.Method == http.MethodConnect
	if to.Port == "" {
		to.Port = map[string]string{"http": "80", "https": "443"}[req.URL.Scheme]
	}
	if to.Name == "" || to.Port == "" || len(req.URL.Host) > 260 {
		http.Error(w, "this is Sluice's egress proxy: send CONNECT or a whole URL, with a host of up to 260 bytes", http.StatusBadRequest)
		return
	}
	fail := func(w http.ResponseWriter, _ *http.Request, err error) {
		status, address := http.StatusBadGateway, net.JoinHostPort(to.Name, to.Port)
		if errors.Is(err, errRefused) {
			status = http.StatusForbidden
			p.refused(address)
		}
		http.Error(w, fmt.Sprintf("sluice: %s: %v", address, err), status)
	}
	if !p.network.Allows(to) {
		fail(w, req, errRefused)
	} else if !tunnel {
		transport := &http.Transport{Proxy: p.upstream, DialContext: dial, DisableKeepAlives: true, DisableCompression: true}
		(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: transport, FlushInterval: -1, ErrorHandler: fail}).ServeHTTP(w, req)
	} else if err := p.tunnel(w, req); err != nil {
		fail(w, req, err)
	}
}

var errRefused = errors.New("refused by this server's sandbox.network")

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: 30 * time.Second, Control: func(_, resolved string, _ syscall.RawConn) error {
		return checkAddress(config.ParseHost(address).Name, netip.MustParseAddrPort(resolved).Addr())
	}}
	return dialer.DialContext(ctx, network, address)
}

// checkAddress keeps whoever controls a listed name's DNS from pointing it at
// this machine or at a cloud's metadata service.
func checkAddress(name string, ip netip.Addr) error {
	_, notIP := netip.ParseAddr(name)
	if notIP != nil && !web.Loopback(name) && !ip.Unmap().IsGlobalUnicast() {
		return errRefused
	}
	return nil
}

func (p *proxy) tunnel(w http.ResponseWriter, req *http.Request) error {
	far, fromFar, err := p.connect(req.Context(), req.URL.Host)
	if err != nil {
		return err
	}
	defer far.Close()
	near, fromNear, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer near.Close()
	defer context.AfterFunc(req.Context(), func() { _, _ = near.Close(), far.Close() })()
	_, _ = io.WriteString(near, "HTTP/1.1 200 Connection established\r\n\r\n")
	early, _ := fromNear.Peek(fromNear.Reader.Buffered())
	_, _ = far.Write(early)
	sent := make(chan struct{})
	go func() {
		relay(far, near)
		close(sent)
	}()
	relay(near, fromFar)
	<-sent
	return nil
}

func relay(to net.Conn, from io.Reader) {
	_, _ = io.Copy(to, from)
	if tcp, ok := to.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	} else {
		to.Close()
	}
}

func (p *proxy) connect(ctx context.Context, address string) (net.Conn, io.Reader, error) {
	via, err := p.upstream(&http.Request{URL: &url.URL{Scheme: "https", Host: address}})
	switch {
	case err != nil || via != nil && via.Scheme != "http":
		return nil, nil, errors.New("HTTPS_PROXY must be an http:// address")
	case via == nil:
		conn, err := dial(ctx, "tcp", address)
		return conn, conn, err
	}
	port := via.Port()
	if port == "" {
		port = "80"
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(via.Hostname(), port))
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if password, _ := via.User.Password(); via.User != nil {
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	_ = req.Write(conn) // a failure shows in the reply
	reader := bufio.NewReader(conn)
	reply, err := http.ReadResponse(reader, req) //nolint:bodyclose // the body is the tunnel
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("this machine's proxy answered %d", reply.StatusCode)
	}
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, reader, nil
}
