package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"sluice/internal/config"
	"sluice/internal/policy"
	"sluice/internal/process"
	"sluice/internal/secret"
)

const (
	// renewer is the ledger's name for whoever renews a token.
	renewer = "sluice"
	// forcedGap keeps a server that refuses every token from causing a renewal with each request.
	forcedGap = time.Minute
	// setbackTime is how long a failed renewal is the answer to further ones.
	setbackTime = 2 * time.Second
	retryPause  = 300 * time.Millisecond
)

// setback is a renewal that failed.
type setback struct {
	revision int64
	until    time.Time
	err      error
}

// Token returns the bearer token to send for a caller, or "" for none.
func (s *Source) Token(ctx context.Context, caller *policy.Caller) (string, error) {
	a, err := s.account(Person(caller))
	if err != nil {
		return "", err
	}
	if in := a.login; in != nil && in.Renewable && past(in.Due) {
		// A token that still stands goes out while the next is fetched.
		if renewal := a.renew(nil); past(in.Expires) {
			// Without a login, it is for the server to say what it wants.
			if err := await(ctx, renewal); err != nil && !errors.Is(err, errEnded) {
				return "", err
			}
			if a, err = s.account(a.person); err != nil {
				return "", err
			}
		}
	}
	if a.login == nil || a.login.Ended {
		return "", nil
	}
	return a.login.access, nil
}

// Rejected hears that the server answered a token with 401, or with 403 for
// too little scope. It returns nil if Token now has a better one.
func (s *Source) Rejected(ctx context.Context, caller *policy.Caller, token string, status int, challenges []string) error {
	// Another process may have renewed the token a moment ago.
	if err := s.logins.store.Refresh(); err != nil {
		return err
	}
	a, err := s.account(Person(caller))
	if err != nil {
		return err
	}
	in, c := a.login, parseChallenge(status, challenges)
	why := "wants a sign-in"
	switch unattended := s.auth.Grant == config.ClientCredentials; {
	case in != nil && !in.Ended && in.access != token:
		return nil
	case in != nil && !c.Refused && len(union(in.Scopes, c.More)) == len(in.Scopes):
		return fmt.Errorf("%s says that the login has too little scope, though Sluice asked for all that it names; the account may lack the right", s.Name)
	case unattended && c.Refused && in != nil && time.Since(in.Forced) < forcedGap:
		return fmt.Errorf("%s refuses the tokens that %s issues for it", s.Name, in.Provider.Issuer)
	case unattended && !c.Refused && in != nil && s.auth.Scopes != nil:
		return fmt.Errorf("%s wants the scopes %q; a person must add them to its auth.scopes", s.Name, c.More)
	case unattended:
		return await(ctx, a.renew(&c))
	case in == nil && !c.bearer:
		why = "answered HTTP 401, so it wants an API key in its headers, or else a sign-in"
	case in == nil:
	case !c.Refused:
		why = "wants more scopes than its login has"
	case in.Renewable && time.Since(in.Forced) > forcedGap:
		if err = await(ctx, a.renew(&c)); !errors.Is(err, errEnded) {
			return err
		}
		why = fmt.Sprintf("wants a new sign-in (%v)", err)
	default:
		why = "no longer accepts its login"
	}
	c.Revision = in.version()
	if err := a.remember(c); err != nil {
		return err
	}
	return s.signIn(a.person, why, func() bool {
		now, err := s.account(a.person)
		return err == nil && now.login != nil && !now.login.Ended && now.login.access != token
	})
}

func await(ctx context.Context, renewal <-chan singleflight.Result) error {
	select {
	case r := <-renewal:
		return r.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// errEnded means that only a person can get another token.
var errEnded = errors.New("the login cannot be renewed")

// renew replaces the account's token, unless someone else has. It goes on when
// its caller leaves. refused is the server's challenge, if that is the reason.
func (a *account) renew(refused *challenge) <-chan singleflight.Result {
	s, l, seen := a.source, a.source.logins, a.login.version()
	return l.renewals.DoChan(fmt.Sprint(a.id, " ", seen), func() (any, error) {
		l.open.RLock()
		defer l.open.RUnlock()
		if l.closed {
			return nil, errors.New("the gateway is shutting down")
		}
		if last, ok := s.setbacks.Load(a.id); ok {
			if last := last.(*setback); last.revision == seen && !past(last.until) {
				return nil, last.err
			}
		}
		ctx, cancel := context.WithTimeout(context.Background(), 2*leaseTime)
		defer cancel()
		err := a.leased(ctx, func(ctx context.Context) error {
			in, err := l.read(a.id)
			switch {
			case err != nil || in.version() != seen:
				return err
			case s.auth.Grant == config.ClientCredentials:
				return a.signInAsClient(ctx, in, refused)
			}
			return a.refresh(ctx, in, refused != nil)
		})
		if err == nil {
			return nil, l.store.Refresh()
		} else if !errors.Is(err, errEnded) {
			err = fmt.Errorf("no new token could be had for %s: %w; any login is kept, and the next call tries again", s.Name, err)
		}
		s.setbacks.Store(a.id, &setback{seen, time.Now().Add(setbackTime), err})
		return nil, err
	})
}

// version is the login's revision in the vault, or 0 if there is none.
func (in *login) version() int64 {
	if in == nil {
		return 0
	}
	return in.revision
}

// refresh spends the refresh token. The caller holds the lease.
func (a *account) refresh(ctx context.Context, in *login, forced bool) error {
	l := a.source.logins
	refresh, err := l.part(a.id, refreshKey)
	if err != nil {
		return err
	}
	c, err := a.withProof(in)
	if err != nil {
		return err
	}
	issued, err := l.askTwice(ctx, &in.Provider, c, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refresh}})
	if refusal, ok := errors.AsType[*providerError](err); ok && !refusal.passing() {
		// Any other refusal may come of a setting that can be put right.
		if refusal.code == "invalid_grant" {
			in.Ended, in.Renewable = true, false
			if err := l.save(renewer, a.id, in, &in.revision, nil); err != nil && !errors.Is(err, secret.ErrConflict) {
				return err
			}
		}
		return fmt.Errorf("%w: %w", errEnded, err)
	} else if err != nil {
		return err
	}
	in.take(issued, forced)
	for { // the old refresh token is spent, so the new one must outlast a store that is briefly away
		err := l.save(renewer, a.id, in, &in.revision, map[string]string{refreshKey: issued.RefreshToken})
		if err == nil || errors.Is(err, secret.ErrConflict) { // a conflict is a newer sign-in
			return nil
		} else if errors.Is(err, secret.ErrInvalid) || process.Sleep(ctx, retryPause) != nil {
			return err
		}
	}
}

// signInAsClient gets a token by the client credentials grant. old may be nil. The caller holds the lease.
func (a *account) signInAsClient(ctx context.Context, old *login, refused *challenge) error {
	var asked challenge
	if old != nil {
		asked.Metadata = old.Provider.Metadata
	}
	if refused != nil {
		asked = asked.and(*refused)
	}
	in, err := a.plan(ctx, old, asked) // afresh, since the settings may have changed
	if err != nil {
		return err
	} else if scopes := a.source.auth.Scopes; scopes != nil {
		in.Scopes = scopes
	}
	c, err := a.withProof(in)
	if err != nil {
		return err
	}
	l := a.source.logins
	issued, err := l.askTwice(ctx, &in.Provider, c, withScopes(url.Values{"grant_type": {config.ClientCredentials}}, in.Scopes))
	if err != nil {
		return err
	}
	in.Renewable = true
	in.take(issued, old != nil && refused != nil && refused.Refused)
	return l.save(renewer, a.id, in, new(old.version()), nil)
}

// union returns the distinct words of the lists, in their order.
func union(lists ...[]string) (all []string) {
	seen := map[string]bool{}
	for _, word := range slices.Concat(lists...) {
		if !seen[word] {
			seen[word], all = true, append(all, word)
		}
	}
	return all
}
