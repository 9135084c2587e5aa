package oauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"sluice/internal/web"
)

const (
	requestTimeout = 20 * time.Second
	dialTimeout    = 5 * time.Second
	maxDocument    = 1 << 20
	maxRedirects   = 3
)

// zone ranks an address by how much a stranger could gain by sending Sluice there.
type zone int

const (
	public zone = iota
	private
	loopback
	forbidden
)

func zoneOf(ip netip.Addr) zone {
	ip = ip.Unmap().WithZone("")
	within := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return netip.MustParsePrefix(p).Contains(ip) })
	}
	switch {
	case within("64:ff9b::/96"): // NAT64, which leads to the IPv4 address at its end
		return zoneOf(netip.AddrFrom4([4]byte(ip.AsSlice()[12:])))
	case ip.IsLoopback():
		return loopback
	case !ip.IsGlobalUnicast(), within("0.0.0.0/8", "192.0.0.0/24", "240.0.0.0/4", "::/96", "2001::/32", "2002::/16"),
		within("100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32", "fd20:ce::/32"): // clouds' own services that are not link-local
		return forbidden
	case ip.IsPrivate(), within("100.64.0.0/10", "64:ff9b:1::/48", "fec0::/10"):
		return private
	}
	return public
}

// reach is where a sign-in may send requests. The server chooses the
// addresses, so it comes only from what the person wrote, and never from DNS.
type reach struct {
	// Zone is that of the server's URL as written.
	Zone zone `json:"zone"`
	// Named are the server's host and port, and those of auth.issuer. They may be anywhere.
	Named []string `json:"named"`
}

func reachOf(server *url.URL, issuer string) reach {
	r := reach{Named: []string{web.HostPort(server)}}
	if u, err := web.ParseURL(issuer); err == nil {
		r.Named = append(r.Named, web.HostPort(u))
	}
	if web.Loopback(server.Hostname()) {
		r.Zone = loopback
	} else if ip, err := netip.ParseAddr(server.Hostname()); err == nil && zoneOf(ip) == private {
		r.Zone = private
	}
	return r
}

// check reports why hostPort, which has these addresses, is out of reach.
func (r reach) check(hostPort string, ips ...netip.Addr) error {
	for _, ip := range ips {
		switch z := zoneOf(ip); {
		case z == forbidden:
			return fmt.Errorf("the sign-in leads to %s, a reserved address where Sluice sends nothing", ip)
		case z > r.Zone && !slices.Contains(r.Named, strings.ToLower(hostPort)):
			return fmt.Errorf("the sign-in leads to %s, which is not a public address; if that is your own authorization server, name it in auth.issuer or with --issuer", ip)
		}
	}
	return nil
}

// checkURL is check without a look-up, and also wants https. It serves for pages that a browser opens.
func (r reach) checkURL(address string) error {
	u, err := web.ParseURL(address)
	if err != nil {
		return err
	} else if ip, err := netip.ParseAddr(u.Hostname()); err == nil {
		return r.check(web.HostPort(u), ip)
	} else if web.Loopback(u.Hostname()) {
		return r.check(web.HostPort(u), netip.IPv6Loopback())
	}
	return nil
}

// network is the way out, which tests replace.
type network struct {
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
	proxy  func(*url.URL) (*url.URL, error)
}

func systemNetwork() network {
	return network{net.DefaultResolver.LookupNetIP, (&net.Dialer{Timeout: dialTimeout}).DialContext,
		func(u *url.URL) (*url.URL, error) { return httpproxy.FromEnvironment().ProxyFunc()(u) }}
}

var errRedirects = errors.New("it redirects more than 3 times")

// client returns an HTTP client that stays within reach.
func (n network) client(r reach) *http.Client {
	client := web.Client(requestTimeout)
	client.Transport = guard{n, r}
	client.CheckRedirect = func(_ *http.Request, via []*http.Request) error {
		if via[0].Method != http.MethodGet { // a POST carries secrets
			return http.ErrUseLastResponse
		} else if len(via) > maxRedirects {
			return errRedirects
		}
		return nil
	}
	return client
}

type guard struct {
	network
	reach reach
}

// RoundTrip connects to the very addresses that it checked, so that a second look-up cannot change them.
func (g guard) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := g.reach.checkURL(req.URL.String()); err != nil {
		return nil, err
	}
	proxy, err := g.proxy(req.URL)
	if err != nil {
		return nil, errors.New("the proxy setting in the environment is not a URL")
	}
	ips, err := g.lookup(req.Context(), "ip", req.URL.Hostname())
	if err != nil && proxy == nil { // behind a proxy, outside names often resolve only there
		return nil, err
	}
	if err := g.reach.check(web.HostPort(req.URL), ips...); err != nil {
		return nil, err
	}
	transport := &http.Transport{DisableKeepAlives: true, Proxy: http.ProxyURL(proxy), DialContext: g.dial, MaxResponseHeaderBytes: maxDocument}
	if proxy == nil {
		transport.DialContext = func(ctx context.Context, network, address string) (conn net.Conn, err error) {
			_, port, _ := net.SplitHostPort(address)
			for _, ip := range ips {
				if conn, err = g.dial(ctx, network, net.JoinHostPort(ip.Unmap().String(), port)); err == nil {
					break
				}
			}
			return conn, err
		}
	}
	req = req.Clone(req.Context())
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "sluice")
	return transport.RoundTrip(req)
}
