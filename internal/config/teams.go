package config

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"sluice/internal/web"
)

// OIDC names the identity provider whose tokens `sluice serve` takes.
type OIDC struct {
	Issuer string `yaml:"issuer"`
	// Audience replaces the endpoint's URL as what a token's aud must hold.
	Audience string `yaml:"audience"`
	// Scopes are needed for every request, and SourceScopes also for those sources.
	Scopes       Scopes            `yaml:"scopes"`
	SourceScopes map[string]Scopes `yaml:"source_scopes"`
	Claims       Claims            `yaml:"claims"`
	// RefreshKeys is how often the provider's keys are fetched, and so how long a withdrawn one lasts.
	RefreshKeys Duration     `yaml:"refresh_keys"`
	Console     *OIDCConsole `yaml:"console"`
}

func (o *OIDC) defaults() { o.RefreshKeys = Duration(5 * time.Minute) }

func (o *OIDC) check() error {
	if _, err := web.ParseURL(o.Issuer); err != nil {
		return fmt.Errorf("oidc.issuer: %w", err)
	}
	switch {
	case o.RefreshKeys.D() < time.Second:
		return errors.New("oidc.refresh_keys must be at least 1s")
	case o.Console != nil && o.Console.ClientID == o.Audience:
		return errors.New("oidc.audience is the console's client_id, so its ID tokens would pass as access tokens; register the two apart")
	}
	return nil
}

// Scopes is a list of OAuth scopes.
type Scopes []string

func (s *Scopes) check() error {
	odd := func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }
	if slices.ContainsFunc(*s, func(scope string) bool { return scope == "" || strings.ContainsFunc(scope, odd) }) {
		return errors.New("write scopes as a list of single words, such as [read, write]")
	}
	return nil
}

// Claims says which claims describe a caller. A dot leads into an object.
type Claims struct {
	Name   string `yaml:"name"`
	Groups string `yaml:"groups"`
	Tenant string `yaml:"tenant"`
}

func (c *Claims) defaults() { c.Name, c.Groups = "sub", "groups" }

// OIDCConsole is the client that the console signs people in with, and the groups that hold each role.
type OIDCConsole struct {
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       Scopes   `yaml:"scopes"`
	Viewers      []string `yaml:"viewers"`
	Approvers    []string `yaml:"approvers"`
	Admins       []string `yaml:"admins"`
}

func (c *OIDCConsole) defaults() { c.Scopes = Scopes{"profile", "email"} }

func (c *OIDCConsole) check() error {
	switch {
	case c.ClientID == "":
		return errors.New("oidc.console needs a client_id")
	case c.ClientSecret != "" && !strings.Contains(c.ClientSecret, "${"):
		return errors.New("a client's secret does not belong in this file; write ${VARIABLE} or ${secret:VAULT/KEY}")
	case len(c.Viewers)+len(c.Approvers)+len(c.Admins) == 0:
		return errors.New(`oidc.console would let nobody in; list groups under viewers, approvers or admins ("*" is everyone)`)
	}
	return nil
}

func (c *Config) checkOIDC() error {
	if c.OIDC == nil {
		return nil
	} else if c.HTTP.URL == "" {
		return errors.New("oidc needs http.url, the address that tokens are issued for")
	}
	sources := slices.Concat(slices.Sorted(maps.Keys(c.Servers)), Builtins)
	for name := range c.OIDC.SourceScopes {
		if !slices.Contains(sources, name) {
			return fmt.Errorf("oidc.source_scopes names the unknown source %q; %s", name, Suggest(name, sources))
		}
	}
	return nil
}

// Proxy is a proxy's IP address, or a range of them in CIDR notation.
type Proxy struct{ netip.Prefix }

// UnmarshalYAML implements yaml.Unmarshaler.
func (n *Proxy) UnmarshalYAML(node *yaml.Node) (err error) {
	if addr, notOne := netip.ParseAddr(node.Value); notOne == nil {
		n.Prefix, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
	} else if n.Prefix, err = netip.ParsePrefix(node.Value); err != nil {
		return errors.New("write an IP address or a range, such as 10.0.0.5 or 10.0.0.0/24")
	}
	if n.Bits() == 0 {
		return errors.New("this range would let every caller choose its own address; name the proxies")
	}
	return err
}

// Telemetry is what `sluice serve` tells its operators. It is read at start.
type Telemetry struct {
	// Metrics is the address of a listener of its own, which serves /metrics.
	Metrics string  `yaml:"metrics"`
	Traces  *Traces `yaml:"traces"`
	// Logs is text or json. LogCalls adds a line for each call.
	Logs     string `yaml:"logs"`
	LogCalls bool   `yaml:"log_calls"`
}

func (t *Telemetry) defaults() { t.Logs = "text" }

func (t *Telemetry) check() error {
	if host, _, _ := net.SplitHostPort(t.Metrics); t.Metrics != "" && host == "" {
		return errors.New("telemetry.metrics needs a host and a port: 127.0.0.1:9464, or 0.0.0.0:9464 for anyone who can reach this machine")
	}
	return oneOf("telemetry.logs", t.Logs, "text", "json")
}

// Traces names the collector that takes spans by OTLP over HTTP.
type Traces struct {
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	// Sample is the share of calls that are traced, of those that come with no traceparent.
	Sample float64 `yaml:"sample"`
}

func (t *Traces) defaults() { t.Sample = 1 }

func (t *Traces) check() error {
	if !strings.HasPrefix(t.URL, "http://") && !strings.HasPrefix(t.URL, "https://") && !strings.HasPrefix(t.URL, "${") {
		return errors.New("telemetry.traces.url must be the collector's address, such as http://127.0.0.1:4318")
	} else if t.Sample >= 0 && t.Sample <= 1 {
		return nil
	}
	return errors.New("telemetry.traces.sample must be from 0 to 1")
}
