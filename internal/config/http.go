package config

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"sluice/internal/web"
)

// HTTP configures `sluice serve`.
type HTTP struct {
	// URL is the origin at which people reach the gateway, or "".
	URL string `yaml:"url"`
	// Proxies are the only peers whose X-Forwarded-For counts.
	Proxies   []Proxy  `yaml:"proxies"`
	Anonymous []string `yaml:"anonymous"`
	Hosts     []string `yaml:"hosts"`
	Origins   []string `yaml:"origins"`
	TLS       *TLS     `yaml:"tls"`
	// Rate is in requests a second. It and the next two are per caller.
	Rate        int      `yaml:"rate"`
	InFlight    int      `yaml:"in_flight"`
	Sessions    int      `yaml:"sessions"`
	SessionIdle Duration `yaml:"session_idle"`
	// Linger is how long requests are still taken after /readyz has begun to fail. Drain follows it.
	Linger Duration `yaml:"linger"`
	Drain  Duration `yaml:"drain"`
}

func (h *HTTP) defaults() {
	h.Rate, h.InFlight, h.Sessions = 100_000, 1024, 4096
	h.SessionIdle, h.Linger, h.Drain = Duration(24*time.Hour), Duration(10*time.Second), Duration(30*time.Second)
}

func (h *HTTP) check() error {
	if h.Rate < 1 || h.InFlight < 1 || h.Sessions < 1 {
		return errors.New("http.rate, http.in_flight and http.sessions must each be at least 1")
	}
	for _, host := range h.Hosts {
		if strings.ContainsAny(host, "/*") {
			return fmt.Errorf("http.hosts takes exact names, such as gate.example or gate.example:8443, and %q is none", host)
		}
	}
	for i, origin := range h.Origins {
		h.Origins[i] = strings.TrimSuffix(origin, "/") // as an address bar gives it
		if _, host, _ := strings.Cut(h.Origins[i], "://"); origin != "null" && (host == "" || strings.ContainsAny(host, "/*")) {
			return fmt.Errorf("http.origins takes a scheme and an exact host, such as https://app.example, and %q is none", origin)
		}
	}
	if h.URL == "" {
		return nil
	}
	origin, err := web.ParseOrigin(h.URL) // clients spell the audience as a browser would
	if err != nil {
		return fmt.Errorf("http.url: %w", err)
	}
	_, host, _ := strings.Cut(origin, "://")
	h.URL, h.Hosts = origin, append(h.Hosts, host)
	return nil
}

// TLS names the PEM files to serve with.
type TLS struct {
	Cert Path `yaml:"cert"`
	Key  Path `yaml:"key"`
}

func (t *TLS) check() error {
	if t.Cert == "" || t.Key == "" {
		return errors.New("http.tls needs both cert and key")
	}
	return nil
}
