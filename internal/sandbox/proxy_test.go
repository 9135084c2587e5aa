package sandbox

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"sync/atomic"
	"testing"

	"sluice/internal/config"
)

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func TestListedNameCannotPointInward(t *testing.T) {
	for _, c := range []struct {
		name, ip string
		ok       bool
	}{
		{"api.example", "192.0.2.1", true},
		{"intranet.example", "10.0.0.1", true},
		{"localhost", "127.0.0.1", true},
		{"127.0.0.1", "127.0.0.1", true},
		{"api.example", "127.0.0.1", false},
		{"api.example", "::ffff:127.0.0.1", false},
		{"api.example", "0.0.0.0", false},
		{"api.example", "169.254.0.1", false},
	} {
		if err := checkAddress(c.name, netip.MustParseAddr(c.ip)); (err == nil) != c.ok {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestProxyGoesThroughTheMachinesProxy(t *testing.T) {
	target := httptest.NewTLSServer(http.HandlerFunc(hello))
	defer target.Close()
	network := config.Network{Hosts: []config.Host{{Name: "127.0.0.1"}}}
	var credential atomic.Value
	outer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		credential.Store(r.Header.Get("Proxy-Authorization"))
		(&proxy{network, nil, http.ProxyURL(nil)}).ServeHTTP(w, r)
	}))
	defer outer.Close()
	via := &url.URL{Scheme: "http", Host: outer.Listener.Addr().String(), User: url.UserPassword("a", "b")}
	inner := httptest.NewServer(&proxy{network, nil, http.ProxyURL(via)})
	defer inner.Close()

	client := target.Client()
	client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: inner.Listener.Addr().String()})
	reply, err := client.Get(target.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	if body, _ := io.ReadAll(reply.Body); string(body) != "hello" || credential.Load() != "Basic YTpi" {
		t.Errorf("got %q, and the outer proxy saw %v", body, credential.Load())
	}
}
