// Package web holds the guards that every HTTP listener and client in Sluice shares.
package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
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

// Bearer returns the token in an Authorization header, or "" if it holds none.
func Bearer(header string) string {
	scheme, token, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
