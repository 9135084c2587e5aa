// Package web holds the guards that every HTTP listener and client in Sluice shares.
package web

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
)

// Guard keeps web pages from reaching a listener, directly or by DNS rebinding.
// The zero Guard takes loopback host names and no Origin.
type Guard struct {
	// Hosts are further exact Host values. One without a port matches any port.
	Hosts []string
	// Origins are exact Origin values.
	Origins []string
	// SameOrigin also takes the listener's own pages.
	SameOrigin bool
	// Exact takes no Host but those listed, port and all.
	Exact bool
}

// Check returns why a request with these headers is forbidden, or nil.
func (g Guard) Check(host, origin string) error {
	name := (&url.URL{Host: host}).Hostname()
	if (g.Exact || !Loopback(name)) && !slices.ContainsFunc(g.Hosts, func(h string) bool {
		return strings.EqualFold(h, host) || !g.Exact && strings.EqualFold(h, name)
	}) {
		return fmt.Errorf("the Host %q is not allowed", host)
	}
	own := g.SameOrigin && (origin == "http://"+host || origin == "https://"+host)
	if origin != "" && !own && !slices.Contains(g.Origins, origin) {
		return fmt.Errorf("the Origin %q is not allowed", origin)
	}
	return nil
}

// Wrap answers 403 to what Check forbids.
func (g Guard) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := g.Check(r.Host, r.Header.Get("Origin")); err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Loopback reports whether a host name, without a port, is this machine.
func Loopback(name string) bool {
	if strings.EqualFold(name, "localhost") {
		return true
	}
	addr, err := netip.ParseAddr(name)
	return err == nil && addr.IsLoopback()
}

// ParseURL parses the address of a service. Plain http is for loopback only.
// Its errors never quote the address, which may hold a key.
func ParseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil || u.Hostname() == "" || (u.Scheme != "https" && u.Scheme != "http"):
		return nil, errors.New("the address is not an https:// URL")
	case u.Scheme == "http" && !Loopback(u.Hostname()):
		return nil, fmt.Errorf("plain http:// to %s would travel unencrypted; use https://", u.Host)
	}
	return u, nil
}

// Client returns an HTTP client that follows no redirect.
func Client(timeout time.Duration) *http.Client {
	return &http.Client{
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Serve serves h on ln until ctx ends, and then gives open requests a moment to finish.
func Serve(ctx context.Context, ln net.Listener, h http.Handler) error {
	server := &http.Server{
		Handler:           h,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(ln) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}
