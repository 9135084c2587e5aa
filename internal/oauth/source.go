package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/policy"
	"sluice/internal/secret"
	"sluice/internal/store"
	"sluice/internal/web"
)

// personalVault holds each person's own keys, as PERSON:KEY.
const personalVault = "personal"

// Options say which source it is, and how a person reaches Sluice.
type Options struct {
	Name   string
	Server *config.Server
	// Command returns how a shell runs Sluice.
	Command func() string
	// Site returns the address under which Page is served, or "".
	Site func() string
}

// Source holds the credentials of one source. It implements upstream.Credentials.
type Source struct {
	Options
	logins *Logins
	auth   config.Auth
	// own means that logins are each person's, also where only the URL is.
	own      bool
	accounts *store.Cache[*sync.Map] // *account by person
	setbacks sync.Map                // *setback by login id
}

// Source returns the credentials of a source. It reads nothing yet.
func (l *Logins) Source(o Options) *Source {
	s := &Source{Options: o, logins: l, auth: *cmp.Or(o.Server.Auth, &config.Auth{}), own: o.Server.PerUser()}
	s.accounts = store.NewCache(l.store, func() (*sync.Map, error) { return new(sync.Map), nil })
	return s
}

// Person returns whom a caller acts for, or "" for a stranger.
func Person(c *policy.Caller) string {
	if c.Name == gate.Anonymous {
		return ""
	}
	return cmp.Or(c.Owner, c.Name)
}

// Wanted reports whether err says that a person must sign in, or give a key.
func Wanted(err error) bool {
	_, ok := errors.AsType[*gate.SignIn](err)
	return ok
}

// account is one person's standing with a source, at one moment.
type account struct {
	source     *Source
	id, person string
	// url is the server's, without what may be secret in it beside the path.
	url   *url.URL
	login *login // nil if there is none
}

// account reads the store once an epoch.
func (s *Source) account(person string) (*account, error) {
	if !s.own {
		person = ""
	} else if person == "" {
		return nil, s.noStrangers()
	}
	known, err := s.accounts.Get()
	if err != nil {
		return nil, err
	} else if a, ok := known.Load(person); ok {
		return a.(*account), nil
	}
	address := s.Server.URL
	if !s.Server.Wrapped {
		if address, err = s.expand(person, address); err != nil {
			return nil, err
		}
	}
	u, err := web.ParseURL(address)
	if err != nil {
		return nil, err
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"https": ":443", "http": ":80"}[u.Scheme])
	a := &account{source: s, person: person, url: &url.URL{Scheme: u.Scheme, Host: host, Path: u.Path, RawPath: u.RawPath}}
	a.id = loginID(s.Name, strings.TrimSuffix(a.url.String(), "/"), person, s.auth.Grant == config.ClientCredentials)
	if a.login, err = s.logins.read(a.id); err != nil {
		return nil, err
	}
	known.Store(person, a)
	return a, nil
}

// Grant names the caller's login, or is "". It stays the same when tokens are renewed.
func (s *Source) Grant(caller *policy.Caller) (string, error) {
	a, err := s.account(Person(caller))
	if err != nil || a.login == nil {
		return "", err
	}
	return a.login.Grant, nil
}

func (s *Source) noStrangers() error {
	return fmt.Errorf("%s uses each person's own credentials, and an anonymous caller has none", s.Name)
}

func (s *Source) expand(person, text string) (string, error) {
	return config.Expand(text, func(ref string) (string, error) {
		if key, ok := strings.CutPrefix(ref, config.Personal); ok {
			return s.key(person, key)
		}
		return s.logins.vault.Value(ref)
	})
}

// Key returns the caller's own value for ${secret:@me/KEY}.
func (s *Source) Key(caller *policy.Caller, key string) (string, error) {
	return s.key(Person(caller), key)
}

func personalKey(person, key string) string { return url.QueryEscape(person) + ":" + key }

func (s *Source) key(person, key string) (string, error) {
	if person == "" {
		return "", s.noStrangers()
	}
	ref := personalVault + "/" + personalKey(person, key)
	value, err := s.logins.vault.Value(ref)
	if errors.Is(err, secret.ErrNotFound) && !s.Server.Wrapped { // `sluice login` cannot see a wrapped server's headers
		err = s.signIn(person, fmt.Sprintf("needs %s's own key %q", person, key), func() bool {
			_, err := s.logins.vault.Value(ref)
			return err == nil
		})
	}
	return value, err
}

// HasKey reports whether a person has given one of the server's PersonalKeys.
func (s *Source) HasKey(person, key string) bool {
	_, _, err := s.logins.vault.Locate(secret.Owner, personalVault, personalKey(person, key))
	return err == nil
}

// SetKeys stores a person's own keys, by name. An empty value leaves its key as it is. by is for the ledger.
func (s *Source) SetKeys(by, person string, values map[string]string) error {
	var items []secret.Item
	for _, key := range s.Server.PersonalKeys() {
		if value := strings.TrimSpace(values[key]); value != "" {
			items = append(items, secret.Item{Vault: personalVault, Name: personalKey(person, key), Value: value})
		} else if !s.HasKey(person, key) {
			return fmt.Errorf("no value was given for the key %q", key)
		}
	}
	_, err := s.logins.vault.Set(secret.AsOwner(by), items...)
	return err
}

// signIn is the error that tells a person how to connect. done says whether they have.
func (s *Source) signIn(person, why string, done func() bool) *gate.SignIn {
	words := []string{"login", s.Name}
	if u, err := url.Parse(s.Server.URL); err == nil && s.Server.Wrapped {
		u.RawQuery, u.Fragment = "", ""
		words = []string{"login", u.String(), "--name", s.Name}
	}
	if person != "" {
		words = append(words, "--user", person)
	}
	command := "`" + s.Command() + " " + gate.ShellLine(words) + "`"
	need := &gate.SignIn{Message: fmt.Sprintf("%s %s; a person must run %s", s.Name, why, command)}
	if site := s.Site(); site != "" && person != "" {
		need.Page = site + PagePath + "?" + url.Values{"source": {s.Name}, "user": {person}}.Encode()
		need.Message = fmt.Sprintf("%s %s; the person must open %s (or an administrator can run %s)", s.Name, why, need.Page, command)
	}
	need.Wait = func(ctx context.Context) error {
		for {
			changed := s.logins.store.Changed()
			if done() {
				return nil
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return need
}
