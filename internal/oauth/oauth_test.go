package oauth

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/policy"
	"sluice/internal/secret"
	"sluice/internal/sluicetest"
	"sluice/internal/store"
)

var local = &policy.Caller{Name: "local"}

// authority is a server that is its own provider. Its nth access token is access-n.
type authority struct {
	url string
	// realm is the path of its issuer, and pkce what it supports.
	realm, pkce string
	// during, if set, runs in each refresh.
	during func()
	issued atomic.Int64
}

func newAuthority(t *testing.T) *authority {
	a := &authority{pkce: "S256"}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.Contains(path, "protected-resource"):
			fmt.Fprintf(w, `{"resource": %q, "authorization_servers": [%q]}`, a.url, a.url+a.realm)
		case strings.Contains(path, "oauth-authorization-server"):
			fmt.Fprint(w, "<!doctype html>") // as sites do that answer every path
		case strings.Contains(path, "openid-configuration"):
			fmt.Fprintf(w, `{"issuer": %q, "authorization_endpoint": %[2]q, "token_endpoint": %[2]q, "code_challenge_methods_supported": [%q]}`, a.url+a.realm, a.url, a.pkce)
		default:
			if r.FormValue("refresh_token") != "" && a.during != nil {
				a.during()
			}
			fmt.Fprintf(w, `{"access_token": "access-%d", "refresh_token": "refresh-%[1]d", "expires_in": "3600", "scope": null}`, a.issued.Add(1))
		}
	}))
	t.Cleanup(server.Close)
	a.url = server.URL
	return a
}

// source is the authority's server as one process sees it.
func (a *authority) source(t *testing.T, h home.Home, clientID string) *Source {
	state := sluicetest.Reopen(t, h)
	l := Open(state.Store, secret.Open(state.Store, state.Ledger, state.Keys), state.Keys)
	t.Cleanup(func() { check(t, l.Close()) })
	server := &config.Server{URL: a.url, Auth: &config.Auth{ClientID: cmp.Or(clientID, "ours"), ClientSecret: "${UNSET:-made-up}"}}
	return l.Source(Options{Name: "notes", Server: server, Command: func() string { return "sluice" }, Site: func() string { return "" }})
}

func signIn(t *testing.T, s *Source) error {
	return s.Login(t.Context(), &Attempt{By: "test", Show: func(p Prompt) {
		check(t, p.Paste("/?code=c&state="+url.QueryEscape(parse(t, p.Page).Query().Get("state"))))
	}})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q", err, want)
	}
}

func hasToken(t *testing.T, s *Source, want string) {
	t.Helper()
	if got, err := s.Token(t.Context(), local); got != want || err != nil {
		t.Errorf("the token is %q (%v), want %q", got, err, want)
	}
}

func TestNoLoginCostsNothing(t *testing.T) {
	s := newAuthority(t).source(t, sluicetest.NewHome(t), "")
	ctx := t.Context()
	hasToken(t, s, "")
	if n := testing.AllocsPerRun(1000, func() { _, _ = s.Token(ctx, local) }); n != 0 {
		t.Errorf("Token makes %v allocations", n)
	}
}

func TestOneRefreshAcrossProcesses(t *testing.T) {
	for name, newHome := range map[string]func(t *testing.T) home.Home{
		"SQLite":     func(t *testing.T) home.Home { return sluicetest.NewHome(t) },
		"PostgreSQL": func(t *testing.T) home.Home { return sluicetest.SharedHome(t, sluicetest.Database(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			a, h := newAuthority(t), newHome(t)
			a.during = func() { time.Sleep(100 * time.Millisecond) }
			sources := []*Source{a.source(t, h, ""), a.source(t, h, ""), a.source(t, h, "")}
			check(t, signIn(t, sources[0]))
			// As a process leaves it that was killed in a renewal.
			check(t, sources[0].logins.store.Write(func(tx *store.Tx) error {
				return tx.Exec(`UPDATE logins SET lease = $1`, time.Now().Add(200*time.Millisecond).UnixMilli())
			}))
			var calls sync.WaitGroup
			for i := range 12 {
				calls.Go(func() {
					check(t, sources[i%3].Rejected(t.Context(), local, "access-1", http.StatusUnauthorized, nil))
					hasToken(t, sources[i%3], "access-2")
				})
			}
			calls.Wait()
			// A server that refuses the new token too does not get another.
			fails(t, sources[1].Rejected(t.Context(), local, "access-2", http.StatusUnauthorized, nil), "`sluice login notes`")
			if all, err := sources[2].logins.List(); err != nil || len(all) != 1 || all[0].State != NeedsSignIn || a.issued.Load() != 2 {
				t.Errorf("%d tokens were issued, and the list is %+v (%v)", a.issued.Load(), all, err)
			}
		})
	}
}

func TestRefreshOutlastsItsCaller(t *testing.T) {
	a, h := newAuthority(t), sluicetest.NewHome(t)
	s := a.source(t, h, "")
	check(t, signIn(t, s))
	ctx, leave := context.WithCancel(t.Context())
	a.during = func() { leave(); time.Sleep(100 * time.Millisecond) }
	fails(t, s.Rejected(ctx, local, "access-1", http.StatusUnauthorized, nil), "canceled")
	check(t, s.logins.Close())
	hasToken(t, a.source(t, h, ""), "access-2")
}

func TestClientSecretStaysWithItsProvider(t *testing.T) {
	a, h := newAuthority(t), sluicetest.NewHome(t)
	s := a.source(t, h, "")
	check(t, signIn(t, s))
	fails(t, a.source(t, h, "another").Rejected(t.Context(), local, "access-1", http.StatusUnauthorized, nil), "another client_id")
	a.realm = "/elsewhere"
	fails(t, signIn(t, s), "has changed")
	if a.issued.Load() != 1 {
		t.Errorf("the token endpoint got %d requests", a.issued.Load())
	}
}

func TestPKCEIsRequired(t *testing.T) {
	a := newAuthority(t)
	a.pkce = "plain"
	fails(t, signIn(t, a.source(t, sluicetest.NewHome(t), "")), "PKCE")
}
