package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/policy"
	"sluice/internal/web"
)

// Prompt is what a person needs in order to sign in.
type Prompt struct {
	Page, Issuer string
	Scopes       []string
	// Code is a device code to enter on the page.
	Code string
	// Paste, where there is no Code, takes the address that a browser on another machine ended at.
	// It fails only for an address that has left the sign-in waiting.
	Paste func(address string) error
}

// Attempt is one sign-in at a terminal.
type Attempt struct {
	// By is who the ledger names. Person is whose login it will be, for a per_user source.
	By, Person string
	// Device asks for a device code, in place of a browser that comes back.
	Device bool
	// Show must not block.
	Show func(Prompt)

	mu        sync.Mutex
	challenge challenge
}

// Token makes an Attempt the credentials of someone who has none, for finding out what the server wants.
func (*Attempt) Token(context.Context, *policy.Caller) (string, error) { return "", nil }

// Rejected notes what the server wants.
func (at *Attempt) Rejected(_ context.Context, _ *policy.Caller, _ string, status int, challenges []string) error {
	at.mu.Lock()
	defer at.mu.Unlock()
	at.challenge = parseChallenge(status, challenges)
	return &gate.SignIn{Message: "it wants a sign-in"}
}

// Login signs in, by what the server has last asked for.
func (s *Source) Login(ctx context.Context, at *Attempt) error {
	ctx, cancel := context.WithTimeoutCause(ctx, flowTime, errTooLate)
	defer cancel()
	a, err := s.account(at.Person)
	switch {
	case err != nil:
		return err
	case s.auth.Grant == config.ClientCredentials:
		return await(ctx, a.renew(&at.challenge))
	case at.Device:
		return a.byDevice(ctx, at)
	}
	return a.byBrowser(ctx, at)
}

// byBrowser listens on loopback for the browser's return (RFC 8252).
func (a *account) byBrowser(ctx context.Context, at *Attempt) error {
	redirect, err := url.Parse(cmp.Or(a.source.auth.RedirectURI, "http://127.0.0.1:0/callback"))
	if err != nil {
		return err
	}
	ln, err := net.Listen("tcp", redirect.Host)
	if err != nil {
		return fmt.Errorf("%w; is another sign-in under way?", err)
	}
	defer ln.Close()
	if redirect.Port() == "0" {
		redirect.Host = ln.Addr().String()
	}
	f, page, err := a.begin(ctx, redirect.String(), at.challenge)
	if err != nil {
		return err
	}

	serving, stop := context.WithCancel(ctx)
	defer stop()
	var mu sync.Mutex
	outcome := errOtherFlow
	answer := func(query url.Values) error {
		mu.Lock()
		defer mu.Unlock()
		if !errors.Is(outcome, errOtherFlow) {
			return errOtherFlow
		}
		if outcome = a.finish(ctx, at.By, f, query); !errors.Is(outcome, errOtherFlow) {
			stop()
		}
		return outcome
	}
	at.Show(Prompt{Page: page, Issuer: f.Login.Provider.Issuer, Scopes: f.Login.Scopes, Paste: func(address string) error {
		u, err := url.Parse(strings.Trim(address, `"' `))
		if err != nil || errors.Is(answer(u.Query()), errOtherFlow) {
			return fmt.Errorf("%w; copy the whole address, which begins with %s", errOtherFlow, redirect)
		}
		return nil
	}})
	err = web.Serve(serving, ln, web.Guard{}.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := answer(r.URL.Query()); err != nil {
			render(w, http.StatusBadRequest, view{Title: "Not signed in", Notice: err.Error()})
			return
		}
		render(w, http.StatusOK, view{Title: "Signed in to " + a.source.Name, Notice: "You can close this tab."})
	})))
	mu.Lock()
	defer mu.Unlock()
	if errors.Is(outcome, errOtherFlow) {
		return cmp.Or(err, context.Cause(ctx))
	}
	return outcome
}
