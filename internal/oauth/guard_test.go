package oauth

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// pretend is a network that connects nowhere. It notes what would have been dialled.
type pretend struct {
	names  map[string]string
	proxy  *url.URL
	answer string // to each plain HTTP request, over a pipe
	dialed []string
}

func (p *pretend) network() network {
	return network{
		lookup: func(_ context.Context, _, host string) (ips []netip.Addr, err error) {
			if ip, err := netip.ParseAddr(host); err == nil {
				return []netip.Addr{ip}, nil
			} else if p.names[host] == "" {
				return nil, errors.New("no such host")
			}
			for ip := range strings.FieldsSeq(p.names[host]) {
				ips = append(ips, netip.MustParseAddr(ip))
			}
			return ips, nil
		},
		dial: func(_ context.Context, _, address string) (net.Conn, error) {
			if p.dialed = append(p.dialed, address); p.answer == "" {
				return nil, errors.New("not connecting")
			}
			ours, theirs := net.Pipe()
			go func() {
				defer theirs.Close()
				if _, err := http.ReadRequest(bufio.NewReader(theirs)); err == nil {
					fmt.Fprint(theirs, p.answer)
				}
			}()
			return ours, nil
		},
		proxy: func(*url.URL) (*url.URL, error) { return p.proxy, nil },
	}
}

func parse(t *testing.T, address string) *url.URL {
	t.Helper()
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

func TestGuard(t *testing.T) {
	names := map[string]string{
		"id.example": "203.0.113.7", "corp.example": "10.0.0.7", "home.example": "127.0.0.1", "localhost": "127.0.0.1",
		"link.example": "169.254.0.7", "mixed.example": "203.0.113.7 10.0.0.7", "mapped.example": "::ffff:10.0.0.7",
	}
	const remote = "https://mcp.example/mcp"
	for _, c := range []struct{ server, issuer, proxy, target, dialed string }{
		{server: remote, target: "https://id.example/x", dialed: "203.0.113.7:443"},
		{server: remote, target: "http://id.example/x"},
		{server: remote, target: "file:///x"},
		{server: remote, target: "https://corp.example/x"},
		{server: remote, target: "https://mixed.example/x"},
		{server: remote, target: "https://mapped.example/x"},
		{server: remote, target: "https://home.example/x"},
		{server: remote, target: "http://localhost:9/x"},
		{server: remote, target: "https://0.0.0.0/x"},
		{server: remote, target: "https://100.64.0.7/x"},
		{server: remote, target: "https://[fd12::7]/x"},
		{server: remote, target: "https://[fe80::7%25eth0]/x"},
		{server: remote, target: "https://[64:ff9b::a00:7]/x"},
		{server: remote, issuer: "https://Corp.example/realm", target: "https://corp.example/x", dialed: "10.0.0.7:443"},
		{server: remote, issuer: "https://corp.example", target: "https://corp.example:8443/x"},
		{server: remote, issuer: "https://link.example", target: "https://link.example/x"},
		// What a server's name resolves to earns it nothing.
		{server: "https://home.example/mcp", target: "https://home.example/x", dialed: "127.0.0.1:443"},
		{server: "https://home.example/mcp", target: "https://home.example:9/x"},
		{server: "https://10.0.0.8/mcp", target: "https://corp.example/x", dialed: "10.0.0.7:443"},
		{server: "https://10.0.0.8/mcp", target: "http://127.0.0.1:9/x"},
		{server: "http://localhost:8/mcp", target: "http://127.0.0.1:9/x", dialed: "127.0.0.1:9"},
		{server: "http://localhost:8/mcp", target: "https://link.example/x"},
		{server: remote, proxy: "http://10.0.0.9:3128", target: "https://unknown.example/x", dialed: "10.0.0.9:3128"},
		{server: remote, proxy: "http://10.0.0.9:3128", target: "https://corp.example/x"},
	} {
		p := &pretend{names: names}
		if c.proxy != "" {
			p.proxy = parse(t, c.proxy)
		}
		_, err := fetchFirst[resourceMetadata](t.Context(), p.network().client(reachOf(parse(t, c.server), c.issuer)), c.target)
		if err == nil || !slices.Equal(p.dialed, strings.Fields(c.dialed)) {
			t.Errorf("%+v: dialled %q, with the error %v", c, p.dialed, err)
		}
	}
}

func TestGuardChecksRedirects(t *testing.T) {
	redirect := func(to string) *pretend {
		return &pretend{answer: "HTTP/1.1 307 Moved\r\nContent-Length: 0\r\nLocation: " + to + "\r\n\r\n"}
	}
	local := reachOf(parse(t, "http://127.0.0.1:8/mcp"), "")
	p := redirect("https://169.254.0.7/")
	_, err := fetchFirst[resourceMetadata](t.Context(), p.network().client(local), "http://127.0.0.1:8/x")
	if err == nil || !strings.Contains(err.Error(), "reserved address") || len(p.dialed) != 1 {
		t.Errorf("a GET dialled %q, with the error %v", p.dialed, err)
	}

	p = redirect("http://127.0.0.1:9/")
	_, err = (&Logins{network: p.network()}).post(t.Context(), &provider{Reach: local}, client{}, "http://127.0.0.1:8/token", url.Values{})
	if err == nil || len(p.dialed) != 1 {
		t.Errorf("a POST dialled %q, with the error %v", p.dialed, err)
	}
}

func TestCovers(t *testing.T) {
	for resource, want := range map[string]bool{
		"https://mcp.example/team/mcp": true, "https://MCP.example:443/team/mcp/": true, "https://mcp.example": true, "https://mcp.example/team": true,
		"https://mcp.example/te": false, "https://mcp.example/other": false, "https://mcp.example:8443/team/mcp": false,
		"https://mcp.example.org/team/mcp": false, "http://mcp.example/team/mcp": false, "": false,
	} {
		if covers(resource, parse(t, "https://mcp.example/team/mcp")) != want {
			t.Errorf("covers(%q) is not %v", resource, want)
		}
	}
}
