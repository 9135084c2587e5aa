package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"sluice/internal/jws"
	"sluice/internal/rawjson"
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

// withProof returns a login's client with its secret or key.
func (a *account) withProof(in *login) (c client, err error) {
	s := a.source
	c = in.Client
	switch {
	case c.Method == byNothing:
	case c.Configured:
		// The proof of a new client must not go to the provider of an old one.
		if id, err := s.expand(a.person, s.auth.ClientID); err != nil {
			return c, err
		} else if id != c.ID || s.auth.Issuer != "" && !sameIssuer(s.auth.Issuer, in.Provider.Issuer) {
			return c, fmt.Errorf("%w: it was made with another client_id or issuer", errEnded)
		}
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
	p, m := &in.Provider, in.Provider.offers
	const remedy = "register one there, and give it as auth.client_id or with --client-id"
	if m.Registration == "" {
		return fmt.Errorf("%s does not register clients by itself; %s", p.Issuer, remedy)
	}
	wish := struct {
		Name   string   `json:"client_name"`
		Kind   string   `json:"application_type"`
		Method string   `json:"token_endpoint_auth_method"`
		Grants []string `json:"grant_types"`
		// These two go out even when empty, since their absence means a browser's flow.
		Redirects []string `json:"redirect_uris"`
		Responses []string `json:"response_types"`
	}{Name: "Sluice", Kind: "native", Method: byNothing, Grants: []string{grant}}
	if m.Grants == nil || slices.Contains(m.Grants, "refresh_token") {
		wish.Grants = append(wish.Grants, "refresh_token")
	}
	if m.AuthMethods != nil && !slices.Contains(m.AuthMethods, byNothing) {
		wish.Method = m.secretMethod()
	}
	if u, err := web.ParseURL(redirect); err == nil {
		if wish.Redirects, wish.Responses = []string{redirect}, []string{"code"}; !web.Loopback(u.Hostname()) {
			wish.Kind = "web"
		}
	}
	got, err := l.send(ctx, p, m.Registration, http.Header{"Content-Type": {"application/json"}}, string(rawjson.From(wish)))
	in.Client = client{ID: text(got, "client_id"), Method: cmp.Or(text(got, "token_endpoint_auth_method"), wish.Method), proof: text(got, "client_secret")}
	if in.Client.ID == "" {
		return fmt.Errorf("no client could be registered (%w); %s", cmp.Or(err, errors.New("the answer holds no client_id")), remedy)
	} else if in.Client.proof == "" {
		in.Client.Method = byNothing
	} else if text(got, "token_endpoint_auth_method") == "" && m.AuthMethods == nil {
		in.Client.Method = byBasic
	}
	return nil
}

func text(object rawjson.Value, name string) string { return rawjson.Text(rawjson.Get(object, name)) }

// assertion is the signed JWT with which a client proves that it has its key (RFC 7523).
func (c client) assertion(issuer string) (string, error) {
	key := jws.ParsePrivate([]byte(c.proof))
	if key == nil {
		return "", errors.New("auth.private_key is not an RSA, EC or Ed25519 key in PEM form, without a passphrase")
	}
	now := time.Now().Unix()
	return jws.Sign(key, jws.Header{KeyID: c.keyID}, struct {
		Issuer   string `json:"iss"`
		Subject  string `json:"sub"`
		Audience string `json:"aud"`
		ID       string `json:"jti"`
		Issued   int64  `json:"iat"`
		Expires  int64  `json:"exp"`
	}{c.ID, c.ID, issuer, rand.Text(), now, now + 120})
}
