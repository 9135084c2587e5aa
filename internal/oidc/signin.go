package oidc

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"sluice/internal/config"
	"sluice/internal/console"
	"sluice/internal/keys"
	"sluice/internal/rawjson"
	"sluice/internal/web"
)

// The paths of a sign-in. The provider must know the second as the client's redirect URI.
const (
	LoginPath    = "/oidc/login"
	CallbackPath = "/oidc/callback"
)

const (
	attemptLife  = 10 * time.Minute
	cookiePrefix = "sluice-sign-in-"
)

// SignIn signs people in to the console through the provider.
type SignIn struct {
	Callers  *Callers
	Sessions *console.Sessions
	// Box seals an attempt into its browser's cookie, so that any replica can finish it.
	Box keys.Box
	// Expand fills in the client's secret.
	Expand func(string) (string, error)
}

type attempt struct {
	Nonce, Verifier, Next string
	Expires               time.Time
}

// ServeHTTP serves LoginPath and CallbackPath.
func (s *SignIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	cfg := s.Callers.settings()
	if cfg.OIDC == nil || cfg.OIDC.Console == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	have, err := s.Callers.providerOf(cfg.OIDC).current(cfg.OIDC.RefreshKeys.D())
	if err != nil {
		http.Error(w, "You are not signed in: "+errAway.Error()+". Try again shortly.", http.StatusServiceUnavailable)
		return
	}
	step := s.begin
	if r.URL.Path == CallbackPath {
		step = s.finish
	}
	if err := step(w, r, cfg, have); err != nil {
		slog.Info("a sign-in failed", "error", err)
		http.Error(w, fmt.Sprintf("You are not signed in: %v.\nTo try again, open %s%s", err, cfg.HTTP.URL, LoginPath), http.StatusForbidden)
	}
}

func client(cfg *config.Config, have *published) *oauth2.Config {
	c := &oauth2.Config{
		ClientID: cfg.OIDC.Console.ClientID, RedirectURL: cfg.HTTP.URL + CallbackPath,
		Scopes:   slices.Compact(slices.Sorted(slices.Values(append([]string{"openid"}, cfg.OIDC.Console.Scopes...)))),
		Endpoint: oauth2.Endpoint{AuthURL: have.Authorize, TokenURL: have.Token, AuthStyle: oauth2.AuthStyleInHeader},
	}
	if cfg.OIDC.Console.ClientSecret == "" || have.ClientMethods != nil && !slices.Contains(have.ClientMethods, "client_secret_basic") {
		c.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return c
}

func attemptCookie(cfg *config.Config, state, value string, life time.Duration) *http.Cookie {
	return &http.Cookie{
		Name: cookiePrefix + state, Value: value, Path: CallbackPath, MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: strings.HasPrefix(cfg.HTTP.URL, "https:"),
	}
}

func (s *SignIn) begin(w http.ResponseWriter, r *http.Request, cfg *config.Config, have *published) error {
	for _, address := range []string{have.Authorize, have.Token} {
		if _, err := web.ParseURL(address); err != nil {
			return fmt.Errorf("the provider's metadata: %w", err)
		}
	}
	state, a := rand.Text(), attempt{Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Expires: time.Now().Add(attemptLife)}
	if next := r.URL.Query().Get("next"); len(next) <= 1024 { // it has to fit in a cookie
		a.Next = next
	}
	sealed := base64.RawURLEncoding.EncodeToString(s.Box.Seal(rawjson.From(a), []byte(state)))
	http.SetCookie(w, attemptCookie(cfg, state, sealed, attemptLife))
	http.Redirect(w, r, client(cfg, have).AuthCodeURL(state, oauth2.S256ChallengeOption(a.Verifier), oauth2.SetAuthURLParam("nonce", a.Nonce)), http.StatusSeeOther)
	return nil
}

// attempt returns what this browser began under a state, or nil.
func (s *SignIn) attempt(r *http.Request, state string) *attempt {
	cookie, err := r.Cookie(cookiePrefix + state)
	if err != nil {
		return nil
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // what does not decode does not open
	var a attempt
	if plain, err := s.Box.Open(sealed, []byte(state)); err != nil || json.Unmarshal(plain, &a) != nil || time.Now().After(a.Expires) {
		return nil
	}
	return &a
}

func (s *SignIn) finish(w http.ResponseWriter, r *http.Request, cfg *config.Config, have *published) error {
	query := r.URL.Query()
	a := s.attempt(r, query.Get("state"))
	if a == nil {
		return errors.New("this sign-in has expired, or was begun in another browser or at another address")
	}
	http.SetCookie(w, attemptCookie(cfg, query.Get("state"), "", -time.Second))
	if query.Has("error") {
		return fmt.Errorf("the provider answered %.60q", query.Get("error"))
	} else if query.Has("iss") && query.Get("iss") != have.Issuer {
		return errors.New("the answer came from another provider")
	}
	claims, err := s.redeem(cfg, have, a, query.Get("code"))
	if err != nil {
		return err
	}
	who, err := callerOf(claims, cfg.OIDC.Claims)
	if err == nil {
		err = s.Callers.checkName(who.Owner)
	}
	if err != nil {
		return err
	}
	role := roleOf(cfg.OIDC.Console, who.Groups)
	if role == "" {
		return fmt.Errorf("%s is in no group that has a role here; an administrator can add one under oidc.console", who.Name)
	}
	return s.Sessions.Start(w, r, console.Person{Name: who.Name, Groups: who.Groups, Role: role}, a.Next)
}

// redeem returns the claims of the person that a code stands for.
func (s *SignIn) redeem(cfg *config.Config, have *published, a *attempt, code string) (_ rawjson.Value, err error) {
	ctx, c := context.WithValue(context.Background(), oauth2.HTTPClient, web.Client(fetchTimeout)), client(cfg, have)
	if c.ClientSecret, err = s.Expand(cfg.OIDC.Console.ClientSecret); err != nil {
		return nil, fmt.Errorf("oidc.console.client_secret: %w", err)
	}
	tokens, err := c.Exchange(ctx, code, oauth2.VerifierOption(a.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its body may repeat the request
		return nil, fmt.Errorf("the provider refused the code with %d %.60q", refusal.Response.StatusCode, refusal.ErrorCode)
	} else if err != nil {
		return nil, err
	}
	idToken, _ := tokens.Extra("id_token").(string)
	v, err := s.Callers.providerOf(cfg.OIDC).verify(idToken, cfg.OIDC.RefreshKeys.D())
	if err != nil {
		return nil, err
	}
	claims, use := v.claims, cfg.OIDC.Claims
	party := rawjson.Text(rawjson.Get(claims, "azp"))
	if !slices.Contains(texts(rawjson.Get(claims, "aud")), c.ClientID) || party != "" && party != c.ClientID || rawjson.Text(rawjson.Get(claims, "nonce")) != a.Nonce {
		return nil, errors.New("the ID token is not for this sign-in")
	}
	if have.UserInfo == "" || claim(claims, use.Name) != nil && claim(claims, use.Groups) != nil {
		return claims, nil
	}
	// Some providers keep all but sub out of the ID token.
	info, err := get(ctx, have.UserInfo, tokens.AccessToken)
	if err != nil {
		return nil, err
	} else if rawjson.Text(rawjson.Get(info, "sub")) != rawjson.Text(rawjson.Get(claims, "sub")) {
		return nil, errors.New("the provider's userinfo is about someone else")
	}
	for name, value := range rawjson.Members(claims) {
		info = rawjson.Set(info, value, string(name))
	}
	return info, nil
}

func roleOf(c *config.OIDCConsole, groups []string) console.Role {
	member := func(group string) bool { return group == "*" || slices.Contains(groups, group) }
	switch {
	case slices.ContainsFunc(c.Admins, member):
		return console.Admin
	case slices.ContainsFunc(c.Approvers, member):
		return console.Approver
	case slices.ContainsFunc(c.Viewers, member):
		return console.Viewer
	}
	return ""
}
