package oidc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/front"
	"sluice/internal/gate"
	"sluice/internal/home"
	"sluice/internal/policy"
	"sluice/internal/process"
	"sluice/internal/rawjson"
	"sluice/internal/store"
	"sluice/internal/token"
	"sluice/internal/web"
)

// maxKnown bounds the tokens that are remembered. Forgetting one costs a signature check.
const maxKnown = 20_000

// Callers is the front.Authenticator for the provider's access tokens. It follows the configuration as that changes.
type Callers struct {
	settings func() *config.Config
	revoked  *store.Cache[map[string]time.Time]
	tokens   *token.Tokens

	mu       sync.Mutex
	provider *provider
	known    map[token.Digest]*bearer
}

// bearer is what a token allows, under one configuration.
type bearer struct {
	*front.Identity
	settings *config.Config
	audience []string
	scopes   []string
}

// New returns the Callers of whichever provider settings names, which may be none.
func New(settings func() *config.Config, state *home.State) *Callers {
	return &Callers{settings: settings, revoked: revocations(state.Store), tokens: token.Open(state.Store, state.Ledger), known: map[token.Digest]*bearer{}}
}

func (cs *Callers) providerOf(o *config.OIDC) *provider {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.provider == nil || cs.provider.issuer != o.Issuer {
		cs.provider = &provider{issuer: o.Issuer}
	}
	return cs.provider
}

// Follow keeps the provider's keys fresh, until ctx ends.
func (cs *Callers) Follow(ctx context.Context) {
	const retry = 15 * time.Second
	for pause := time.Duration(0); process.Sleep(ctx, pause) == nil; {
		pause = time.Second
		if o := cs.settings().OIDC; o != nil {
			p := cs.providerOf(o)
			if have := p.latest.Load(); have == nil || time.Since(have.fetched) >= o.RefreshKeys.D() {
				if _, err := p.refresh(time.Now()); err != nil {
					slog.Warn("the identity provider's keys were not refreshed", "error", err)
					pause = min(retry, o.RefreshKeys.D())
				}
			}
		}
	}
}

// Authenticate implements front.Authenticator.
func (cs *Callers) Authenticate(c front.Credentials) (*front.Identity, error) {
	cfg, text := cs.settings(), web.Bearer(c.Authorization)
	if cfg.OIDC == nil || text == "" {
		return nil, nil
	}
	b, err := cs.bearer(cfg, text)
	if err == nil {
		err = b.Valid()
	}
	if errors.Is(err, errAway) { // the cause is in the log, and not for strangers
		return nil, &front.Challenge{Status: http.StatusServiceUnavailable, Err: fmt.Errorf("%w, so the token cannot be checked; try again shortly", errAway)}
	} else if errors.Is(err, errNoStore) {
		return nil, &front.Challenge{Status: http.StatusServiceUnavailable, Err: err}
	} else if errors.Is(err, errNameTaken) { // a new token would not help
		return nil, &front.Challenge{Status: http.StatusForbidden, Err: err}
	} else if err != nil {
		return nil, err
	}
	if !b.isFor("") && !b.isFor(c.Endpoint) {
		return nil, fmt.Errorf("the token's audience is not %s", audience(cfg, c.Endpoint))
	}
	if !b.has(cfg.OIDC.Scopes) || !b.has(cfg.OIDC.SourceScopes[c.Endpoint]) {
		needed := strings.Join(slices.Concat(cfg.OIDC.Scopes, cfg.OIDC.SourceScopes[c.Endpoint]), " ")
		header := `Bearer realm="sluice", error="insufficient_scope", scope="` + needed + `"`
		return nil, &front.Challenge{Status: http.StatusForbidden, Header: header, Err: errors.New("the token needs these scopes: " + needed)}
	}
	return b.Identity, nil
}

func audience(cfg *config.Config, endpoint string) string {
	if cfg.OIDC.Audience != "" {
		return cfg.OIDC.Audience
	}
	return cfg.HTTP.URL + front.Path(endpoint)
}

// isFor reports whether the token was issued for a source's endpoint or, given "", for the whole gateway.
func (b *bearer) isFor(endpoint string) bool {
	cfg := b.settings
	return slices.ContainsFunc(b.audience, func(aud string) bool {
		if cfg.OIDC.Audience != "" {
			return aud == cfg.OIDC.Audience
		}
		path, ours := strings.CutPrefix(strings.TrimSuffix(aud, "/"), cfg.HTTP.URL)
		return ours && (path == "" || path == front.Path(endpoint))
	})
}

func (b *bearer) has(scopes []string) bool {
	return !slices.ContainsFunc(scopes, func(scope string) bool { return !slices.Contains(b.scopes, scope) })
}

func (cs *Callers) bearer(cfg *config.Config, text string) (*bearer, error) {
	hash := token.Hash(text)
	cs.mu.Lock()
	b := cs.known[hash]
	cs.mu.Unlock()
	if b != nil && b.settings == cfg {
		return b, nil
	}
	p := cs.providerOf(cfg.OIDC)
	v, err := p.verify(text, cfg.OIDC.RefreshKeys.D())
	if err != nil {
		return nil, err
	} else if rawjson.Get(v.claims, "cnf") != nil {
		return nil, errors.New("the token is bound to a key, and Sluice takes only bearer tokens")
	}
	caller, err := callerOf(v.claims, cfg.OIDC.Claims)
	if err != nil {
		return nil, err
	}
	id := &front.Identity{Caller: caller, Expires: v.expires, Valid: func() error { return cs.stands(p, v, caller) }}
	b = &bearer{id, cfg, texts(rawjson.Get(v.claims, "aud")), scopesOf(v.claims)}
	if !b.isFor("") || len(cfg.OIDC.SourceScopes) > 0 { // scripts and the merged endpoint must get no further than the token
		id.Sources = slices.DeleteFunc(slices.AppendSeq(slices.Clone(config.Builtins), maps.Keys(cfg.Servers)), func(name string) bool {
			return !b.isFor("") && !b.isFor(name) || !b.has(cfg.OIDC.SourceScopes[name])
		})
	}

	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.known) >= maxKnown {
		clear(cs.known)
	}
	cs.known[hash] = b
	return b, nil
}

var errNoStore = errors.New("the store cannot be read, so no call runs")

// stands reports whether a token that was verified is still good.
func (cs *Callers) stands(p *provider, v *verified, who *policy.Caller) error {
	o, have := cs.settings().OIDC, p.latest.Load()
	revoked, err := cs.revoked.Get()
	at, wasRevoked := revoked[who.Name]
	_, published := have.keys[v.key]
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errNoStore, err)
	case o == nil || o.Issuer != p.issuer, wasRevoked && !v.issued.After(at):
		return front.ErrRevoked
	case !time.Now().Before(v.expires):
		return errExpired // which is routine, and so ends neither sessions nor the calls that are running
	case !published:
		return fmt.Errorf("the provider has withdrawn the key that signed the token, so %w", front.ErrRevoked)
	case time.Since(have.fetched) > o.RefreshKeys.D()+outage:
		return errAway
	}
	return cs.checkName(who.Owner)
}

var errNameTaken = errors.New("another caller has this name here")

// checkName keeps a person from the logins and keys of a caller that has no owner, and so goes by its own name.
func (cs *Callers) checkName(person string) error {
	switch taken, err := cs.tokens.IsPerson(person); {
	case err != nil:
		return fmt.Errorf("%w: %w", errNoStore, err)
	case taken:
		return fmt.Errorf("%w; an administrator can free it with `sluice token revoke %s --release`", errNameTaken, gate.ShellWord(person))
	case person == "local":
		return fmt.Errorf("%w: it is that of this machine's own agents", errNameTaken)
	}
	return nil
}
