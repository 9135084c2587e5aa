package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sluice/internal/web"
)

// Auth configures signing in to a remote server. Most servers need none of it.
type Auth struct {
	// PerUser gives each person a login of their own.
	PerUser bool `yaml:"per_user"`
	// Grant is authorization_code, where a person signs in, or ClientCredentials.
	Grant string `yaml:"grant"`
	// Scopes replace those that the server suggests.
	Scopes []string `yaml:"scopes"`
	// Issuer is the only authorization server to use. It may be on a private network.
	Issuer string `yaml:"issuer"`

	// ClientID names a client that was registered beforehand, which may have a secret or a PEM key.
	ClientID     string `yaml:"client_id"`
	ClientSecret string `yaml:"client_secret"`
	PrivateKey   string `yaml:"private_key"`
	KeyID        string `yaml:"key_id"`
	// ClientMetadataURL is a Client ID Metadata Document, for providers that take one.
	ClientMetadataURL string `yaml:"client_metadata_url"`
	// RedirectURI is the loopback address that `sluice login` listens at, in place of a free port.
	RedirectURI string `yaml:"redirect_uri"`
}

// ClientCredentials is the grant in which Sluice signs in as itself, with no person.
const ClientCredentials = "client_credentials"

// Check reports what is wrong with the settings.
func (a *Auth) Check() error { return a.check() }

func (a *Auth) check() error {
	proof := a.ClientSecret + a.PrivateKey
	switch {
	case a.ClientSecret != "" && a.PrivateKey != "":
		return errors.New("give client_secret or private_key, not both")
	case proof != "" && a.ClientID == "":
		return errors.New("client_secret and private_key need a client_id")
	case proof != "" && !strings.Contains(proof, "${"):
		return errors.New("a client's secret or key does not belong in this file; store it with `sluice secret set VAULT/KEY`, and write ${secret:VAULT/KEY}")
	case a.Grant == ClientCredentials && proof == "":
		return errors.New("the client_credentials grant needs client_id, and client_secret or private_key")
	case a.Grant == ClientCredentials && a.PerUser:
		return errors.New("the client_credentials grant has no person, so it cannot be per_user")
	case slices.ContainsFunc(a.Scopes, func(scope string) bool { return len(strings.Fields(scope)) != 1 }):
		return errors.New("write scopes as a list of single words, such as [read, write]")
	}
	if _, err := web.ParseURL(a.Issuer); a.Issuer != "" && err != nil {
		return fmt.Errorf("issuer: %w", err)
	}
	if u, err := web.ParseURL(a.ClientMetadataURL); a.ClientMetadataURL != "" && (err != nil || u.Scheme != "https" || len(u.Path) < 2) {
		return errors.New("client_metadata_url must be an https:// URL with a path")
	}
	if u, err := web.ParseURL(a.RedirectURI); a.RedirectURI != "" && (err != nil || u.Scheme != "http" || u.Port() == "") {
		return errors.New("redirect_uri must be on this machine and name a port, such as http://127.0.0.1:8976/callback")
	}
	if a.Grant == "" {
		return nil
	}
	return oneOf("grant", a.Grant, "authorization_code", ClientCredentials)
}

// Personal begins a reference to a key of which each person has their own: ${secret:@me/KEY}.
const Personal = "@me/"

// PersonalKeys names the keys that each person must bring to the server.
func (s *Server) PersonalKeys() (names []string) {
	for _, text := range slices.Concat([]string{s.URL}, s.Args, slices.Collect(maps.Values(s.Env)), slices.Collect(maps.Values(s.Headers))) {
		_, _ = Expand(text, func(ref string) (string, error) { // a variable that is not set is reported when the server starts
			if name, ok := strings.CutPrefix(ref, Personal); ok {
				names = append(names, name)
			}
			return "", nil
		})
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// PerUser reports whether each person has a login or keys of their own for the server.
func (s *Server) PerUser() bool { return s.Auth != nil && s.Auth.PerUser || len(s.PersonalKeys()) > 0 }

// SignsIn reports whether the Authorization header of the server's requests is left for a login to fill.
func (s *Server) SignsIn() bool {
	_, rest, _ := strings.Cut(s.URL, "://")
	authority, _, _ := strings.Cut(reference().ReplaceAllString(rest, ""), "/")
	own := func(name string) bool { return strings.EqualFold(name, "Authorization") }
	return s.URL != "" && !strings.Contains(authority, "@") && !slices.ContainsFunc(slices.Collect(maps.Keys(s.Headers)), own)
}

func (s *Server) checkAuth() error {
	switch {
	case s.Shared && s.PerUser():
		return errors.New("a server with each person's own login or keys cannot be shared")
	case s.Auth != nil && !s.SignsIn():
		return errors.New("auth sets the Authorization header; remove it, or the header or password that is given as well")
	}
	return nil
}
