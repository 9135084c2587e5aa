// Package oidc knows people by an OpenID Connect provider: agents by their
// access tokens, and browsers by a sign-in for the console.
//
// Tokens are checked here, against the provider's published keys, so a call
// never waits for the provider. None is stored, logged or passed on.
package oidc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"

	"sluice/internal/jws"
	"sluice/internal/rawjson"
	"sluice/internal/web"
)

const (
	fetchTimeout = 5 * time.Second
	maxDocument  = 1 << 20
	// fetchGap is the least time between fetches, which any stranger's token can ask for.
	fetchGap = time.Second
	// outage is how long past their refresh keys are trusted while the provider is away.
	outage = time.Hour
	// skew is how far the provider's clock may be ahead.
	skew = time.Minute
)

var errAway = errors.New("the identity provider cannot be reached")

// provider is one issuer, and what it last published.
type provider struct {
	issuer string
	latest atomic.Pointer[published]

	mu      sync.Mutex // held through a fetch
	tried   time.Time
	failure error
}

type published struct {
	Issuer        string   `json:"issuer"`
	Keys          string   `json:"jwks_uri"`
	Authorize     string   `json:"authorization_endpoint"`
	Token         string   `json:"token_endpoint"`
	UserInfo      string   `json:"userinfo_endpoint"`
	ClientMethods []string `json:"token_endpoint_auth_methods_supported"`

	keys    map[string]jose.JSONWebKey // by id and thumbprint
	fetched time.Time
}

// current returns what the provider publishes, fetching it only if that is far overdue.
func (p *provider) current(every time.Duration) (*published, error) {
	if have := p.latest.Load(); have != nil && time.Since(have.fetched) < every+outage {
		return have, nil
	}
	return p.refresh(time.Now())
}

// refresh returns the outcome of a fetch that began after since. Those who wait share one.
func (p *provider) refresh(since time.Time) (*published, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.tried.After(since) {
		time.Sleep(time.Until(p.tried.Add(fetchGap)))
		p.tried = time.Now()
		if now, err := fetch(p.issuer); err != nil {
			p.failure = fmt.Errorf("%w: %w", errAway, err)
		} else {
			p.failure = nil
			p.latest.Store(now)
		}
	}
	return p.latest.Load(), p.failure
}

func fetch(issuer string) (*published, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	found := &published{keys: map[string]jose.JSONWebKey{}, fetched: time.Now()}
	document, err := get(ctx, strings.TrimSuffix(issuer, "/")+"/.well-known/openid-configuration", "")
	if err == nil {
		err = json.Unmarshal(document, found)
	}
	if err != nil {
		return nil, err
	} else if found.Issuer != issuer {
		return nil, fmt.Errorf("it calls itself %q; write exactly that as oidc.issuer", found.Issuer)
	}
	set, err := get(ctx, found.Keys, "")
	if err != nil {
		return nil, err
	}
	for text := range rawjson.Elements(rawjson.Get(set, "keys")) {
		var key jose.JSONWebKey
		// A key of a kind that we do not know must not spoil the others.
		if key.UnmarshalJSON(text) == nil && key.IsPublic() && key.Use != "enc" {
			found.keys[key.KeyID+jws.Thumbprint(key.Key)] = key
		}
	}
	return found, nil
}

// get fetches a JSON object, with a bearer token if one is given.
func get(ctx context.Context, address, bearer string) (rawjson.Value, error) {
	if _, err := web.ParseURL(address); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if req.Header.Set("Accept", "application/json"); bearer != "" {
		req.Header.Set("Authorization", "Bearer "+bearer)
	}
	reply, err := web.Fetch(web.Client(fetchTimeout), req, maxDocument)
	if err != nil {
		return nil, err
	}
	body := rawjson.Value(bytes.TrimSpace(reply.Body))
	if reply.Status != http.StatusOK || rawjson.Check(body) != nil || body.Kind() != '{' {
		return nil, fmt.Errorf("%s answered %d, and no JSON object", address, reply.Status)
	}
	return body, nil
}

// verified is a token that the provider signed, and that is in date.
type verified struct {
	claims          rawjson.Value
	key             string
	issued, expires time.Time
}

var errExpired = errors.New("the token has expired; get a new one and call again")

// verify checks all of a JWT but its audience. Its errors quote nothing of the token.
func (p *provider) verify(token string, every time.Duration) (*verified, error) {
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	})
	if err != nil {
		return nil, errors.New("the token is not a JWT signed with a public key; have the provider issue JWT access tokens for this gateway")
	}
	claims := rawjson.Value(bytes.TrimSpace(signed.UnsafePayloadWithoutVerification()))
	if rawjson.Check(claims) != nil {
		return nil, errors.New("the token's claims are not valid JSON")
	}
	now := time.Now()
	v := &verified{claims: claims, issued: date(claims, "iat"), expires: date(claims, "exp")}
	switch {
	case rawjson.Text(rawjson.Get(claims, "iss")) != p.issuer:
		return nil, fmt.Errorf("the token's issuer is not %s", p.issuer)
	case !now.Before(v.expires):
		return nil, errExpired
	case date(claims, "nbf").After(now.Add(skew)) || v.issued.After(now.Add(skew)):
		return nil, errors.New("the token is not valid yet; check the clocks")
	}
	have, err := p.current(every)
	if err == nil {
		if v.key = have.signer(signed); v.key == "" { // the provider may have a new key
			if have, err = p.refresh(now); err == nil {
				v.key = have.signer(signed)
			}
		}
	}
	if err != nil {
		return nil, err
	} else if v.key == "" {
		return nil, errors.New("the token is not signed by a key that the provider publishes")
	}
	return v, nil
}

// signer returns the key that made a signature, or "".
func (have *published) signer(signed *jose.JSONWebSignature) string {
	header := signed.Signatures[0].Header
	for name, key := range have.keys {
		if slices.Contains([]string{"", key.KeyID}, header.KeyID) && slices.Contains([]string{"", header.Algorithm}, key.Algorithm) {
			if _, err := signed.Verify(key.Key); err == nil {
				return name
			}
		}
	}
	return ""
}

// date returns a claim's time, which is 1970 if there is none.
func date(claims rawjson.Value, name string) time.Time {
	return time.Unix(int64(min(max(rawjson.Float(rawjson.Get(claims, name)), 0), 1<<40)), 0)
}

// Check fetches an issuer's keys, and returns how many can sign tokens.
func Check(issuer string) (int, error) {
	found, err := fetch(issuer)
	if err != nil {
		return 0, err
	}
	return len(found.keys), nil
}
