package oauth

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/crypto/ssh"
	"golang.org/x/net/http/httpguts"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
	"sluice/internal/web"
)

// The ways in which a client proves itself.
const (
	byNothing = "none"
	byBasic   = "client_secret_basic"
	byPost    = "client_secret_post"
	byKey     = "private_key_jwt"
)

// client is Sluice as a provider knows it.
type client struct {
	ID     string `json:"id"`
	Method string `json:"method"`
	// Configured means that its proof is in sluice.yaml, and not with the login.
	Configured bool `json:"configured,omitzero"`

	proof string // a secret, or a PEM key
	keyID string
}

// secretMethod picks how to send a client secret. Basic is the default of RFC 8414.
func (m *serverMetadata) secretMethod() string {
	if slices.Contains(m.AuthMethods, byPost) && !slices.Contains(m.AuthMethods, byBasic) {
		return byPost
	}
	return byBasic
}

// configuredClient returns the client that the settings name, whose ID is empty if one must be registered.
func (a *account) configuredClient(m *serverMetadata) (c client, err error) {
	auth := &a.source.auth
	c = client{Method: byNothing, Configured: true}
	switch {
	case auth.ClientSecret != "":
		c.Method = m.secretMethod()
	case auth.PrivateKey != "":
		c.Method = byKey
	case auth.ClientID == "" && m.TakesDocument:
		c.ID = auth.ClientMetadataURL
		return c, nil
	}
	c.ID, err = a.source.expand(a.person, auth.ClientID)
	return c, err
}

// withProof fills in a client's secret or key.
func (a *account) withProof(c client) (_ client, err error) {
	s := a.source
	switch {
	case c.Method == byNothing:
	case c.Configured:
		c.keyID = s.auth.KeyID
		if c.proof, err = s.expand(a.person, s.auth.ClientSecret+s.auth.PrivateKey); err == nil {
			s.logins.vault.Watch("client_secret", c.proof)
		}
	default:
		c.proof, err = s.logins.part(a.id, clientKey)
	}
	return c, err
}

// register makes a client for one login. One kept from earlier might have been
// forgotten by the provider, which then tells only the browser.
func (l *Logins) register(ctx context.Context, in *login, grant, redirect string) error {
	p, m := &in.Provider, in.Provider.metadata
	if m.Registration == "" {
		return fmt.Errorf("%s does not register clients by itself; register one there, and give it as auth.client_id or with --client-id", p.Issuer)
	}
	wish := &oauthex.ClientRegistrationMetadata{
		ClientName: "Sluice", ApplicationType: "native", GrantTypes: []string{grant}, RedirectURIs: []string{},
		TokenEndpointAuthMethod: byNothing,
	}
	if m.Grants == nil || slices.Contains(m.Grants, "refresh_token") {
		wish.GrantTypes = append(wish.GrantTypes, "refresh_token")
	}
	if m.AuthMethods != nil && !slices.Contains(m.AuthMethods, byNothing) {
		wish.TokenEndpointAuthMethod = m.secretMethod()
	}
	if u, err := web.ParseURL(redirect); err == nil {
		if wish.RedirectURIs, wish.ResponseTypes = []string{redirect}, []string{"code"}; !web.Loopback(u.Hostname()) {
			wish.ApplicationType = "web"
		}
	}
	got, err := oauthex.RegisterClient(ctx, m.Registration, wish, l.network.client(p.Reach))
	if err != nil {
		// The library quotes a whole answer after its reason, and that may hold a secret.
		reason, _, _ := strings.Cut(err.Error(), "{")
		return fmt.Errorf("%s did not register Sluice as a client (%.300s); register one there, and give it as auth.client_id or with --client-id", p.Issuer, visible.Line(reason))
	}
	in.Client = client{ID: got.ClientID, Method: cmp.Or(got.TokenEndpointAuthMethod, wish.TokenEndpointAuthMethod), proof: got.ClientSecret}
	if got.ClientSecret == "" {
		in.Client.Method = byNothing
	} else if got.TokenEndpointAuthMethod == "" && wish.TokenEndpointAuthMethod == byNothing && m.AuthMethods == nil {
		in.Client.Method = byBasic
	}
	return nil
}

// assertion is the signed JWT with which a client proves that it has its key (RFC 7523).
func (c client) assertion(issuer string) (string, error) {
	key, _ := ssh.ParseRawPrivateKey([]byte(c.proof))
	var algorithm jose.SignatureAlgorithm
	switch k := key.(type) {
	case *rsa.PrivateKey:
		algorithm = jose.RS256
	case *ecdsa.PrivateKey:
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[k.Params().BitSize]
	case ed25519.PrivateKey:
		algorithm = jose.EdDSA
	default:
		return "", errors.New("auth.private_key is not an RSA, EC or Ed25519 key in PEM form, without a passphrase")
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: c.keyID}}, nil)
	if err != nil {
		return "", err
	}
	now := time.Now().Unix()
	signed, err := signer.Sign(rawjson.From(struct {
		Issuer   string `json:"iss"`
		Subject  string `json:"sub"`
		Audience string `json:"aud"`
		ID       string `json:"jti"`
		Issued   int64  `json:"iat"`
		Expires  int64  `json:"exp"`
	}{c.ID, c.ID, issuer, rand.Text(), now, now + 120}))
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}

// providerError is an authorization server's refusal.
type providerError struct {
	issuer, code, description string
	status                    int
}

func (e *providerError) Error() string {
	text := strings.TrimSuffix(cmp.Or(e.code, fmt.Sprint("HTTP ", e.status))+": "+e.description, ": ")
	return visible.Line(fmt.Sprintf("%s answered %.300s", e.issuer, text))
}

// passing reports whether the same request may work later.
func (e *providerError) passing() bool {
	return e.status >= 500 || e.status == http.StatusTooManyRequests || slices.Contains([]string{"", "server_error", "temporarily_unavailable"}, e.code)
}

// post sends a form as the client, and returns the answer's body.
func (l *Logins) post(ctx context.Context, p *provider, c client, endpoint string, form url.Values) (rawjson.Value, error) {
	if c.Method != byBasic {
		form.Set("client_id", c.ID)
	}
	switch c.Method {
	case byPost:
		form.Set("client_secret", c.proof)
	case byKey:
		assertion, err := c.assertion(p.Issuer)
		if err != nil {
			return nil, err
		}
		form.Set("client_assertion", assertion)
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"application/json"}}
	if c.Method == byBasic {
		req.SetBasicAuth(url.QueryEscape(c.ID), url.QueryEscape(c.proof))
	}
	resp, err := l.network.client(p.Reach).Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, fmt.Errorf("the answer of %s: %w", p.Issuer, err)
	} else if rawjson.Check(body) != nil {
		body = []byte("{}")
	}
	body = []byte(strings.TrimSpace(string(body)))
	// Some providers refuse with status 200.
	if code := rawjson.Text(rawjson.Get(body, "error")); code != "" || resp.StatusCode >= 300 {
		return nil, &providerError{p.Issuer, code, rawjson.Text(rawjson.Get(body, "error_description")), resp.StatusCode}
	}
	return body, nil
}

// tokens is a token endpoint's answer.
type tokens struct {
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token"`
	Type         string `json:"token_type"`
	// ExpiresIn is in seconds. Some providers quote it.
	ExpiresIn rawjson.Value `json:"expires_in"`
}

// ask makes one request for tokens.
func (l *Logins) ask(ctx context.Context, p *provider, c client, form url.Values) (*tokens, error) {
	form.Set("resource", p.Resource)
	body, err := l.post(ctx, p, c, p.Token, form)
	if err != nil {
		return nil, err
	}
	t := new(tokens)
	if json.Unmarshal(body, t) != nil || t.AccessToken == "" || !httpguts.ValidHeaderFieldValue(t.AccessToken) || strings.EqualFold(t.Type, "DPoP") {
		return nil, fmt.Errorf("the answer of %s holds no bearer token", p.Issuer)
	}
	return t, nil
}

// askTwice repeats a request that the provider said it could not serve. With no answer, the first may have been served.
func (l *Logins) askTwice(ctx context.Context, p *provider, c client, form url.Values) (*tokens, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	t, err := l.ask(ctx, p, c, form)
	if refusal, ok := errors.AsType[*providerError](err); ok && refusal.status == http.StatusServiceUnavailable && sleep(ctx, retryPause) == nil {
		return l.ask(ctx, p, c, form)
	}
	return t, err
}

// seconds reads a number of them, which may be quoted. It is 0 for anything else.
func seconds(v rawjson.Value) time.Duration {
	d, _ := time.ParseDuration(strings.Trim(string(v), `"`) + "s")
	return max(d, 0)
}

// take puts new tokens in a login.
func (in *login) take(t *tokens, forced bool) {
	now := time.Now()
	in.access, in.Due, in.Expires, in.Forced = t.AccessToken, time.Time{}, time.Time{}, time.Time{}
	if life := seconds(t.ExpiresIn); life > 0 {
		in.Due, in.Expires = now.Add(life-min(life/4, time.Minute)), now.Add(life)
	}
	if in.Renewable = in.Renewable || t.RefreshToken != ""; forced {
		in.Forced = now
	}
}

func withScopes(form url.Values, scopes []string) url.Values {
	if len(scopes) > 0 {
		form.Set("scope", strings.Join(scopes, " "))
	}
	return form
}

// revoke tells the provider, if it takes such news, that the account's tokens are no longer wanted.
func (a *account) revoke(ctx context.Context) error {
	l := a.source.logins
	in, err := l.read(a.id)
	if err != nil || in == nil || in.Provider.Revocation == "" || in.Ended {
		return err
	}
	refresh, err := l.part(a.id, refreshKey)
	if err != nil {
		return err
	}
	c, err := a.withProof(in.Client)
	if err == nil { // a refresh token takes its access tokens with it
		_, err = l.post(ctx, &in.Provider, c, in.Provider.Revocation, url.Values{"token": {cmp.Or(refresh, in.access)}})
	}
	return err
}
