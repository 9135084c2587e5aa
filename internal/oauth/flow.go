package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"golang.org/x/oauth2"

	"sluice/internal/config"
	"sluice/internal/process"
	"sluice/internal/rawjson"
	"sluice/internal/store"
)

// flowTime is how long a person has to sign in.
const flowTime = 10 * time.Minute

// plan finds the provider, and chooses the client and the scopes for a login that replaces old, which may be nil.
func (a *account) plan(ctx context.Context, old *login, c challenge) (*login, error) {
	auth := &a.source.auth
	p, err := a.discover(ctx, c)
	if err != nil {
		return nil, err
	}
	in := &login{Provider: *p}
	if in.Client, err = a.configuredClient(p.offers); err != nil {
		return nil, err
	}
	if auth.Scopes != nil {
		c.Scopes = auth.Scopes
	}
	switch {
	case old != nil && old.Provider.Issuer == p.Issuer:
		in.Scopes = union(old.Scopes, c.Scopes, c.More)
	case old != nil && auth.ClientID != "" && auth.Issuer == "" && old.Client.ID == in.Client.ID:
		return nil, fmt.Errorf("its authorization server has changed from %s to %s, and its client belongs to the first; if that is expected, name the new one in auth.issuer", old.Provider.Issuer, p.Issuer)
	case auth.Scopes == nil && len(c.Scopes)+len(c.More) == 0:
		in.Scopes = union(p.suggested)
	default:
		in.Scopes = union(c.Scopes, c.More)
	}
	// Asked for alone, it would replace the provider's default scopes.
	if len(in.Scopes) > 0 && auth.Grant != config.ClientCredentials && slices.Contains(p.offers.Scopes, "offline_access") {
		in.Scopes = union(in.Scopes, []string{"offline_access"})
	}
	return in, nil
}

// start plans a person's sign-in from what the server has asked for, and sees to a client.
func (a *account) start(ctx context.Context, grant, redirect string, latest challenge) (*login, error) {
	l := a.source.logins
	c, err := a.asked(l.store)
	if err != nil {
		return nil, err
	}
	in, err := a.plan(ctx, a.login, c.and(latest))
	if err != nil {
		return nil, err
	}
	switch p := &in.Provider; {
	case grant == deviceGrant && p.offers.Device == "":
		err = fmt.Errorf("%s offers no device codes; use --no-browser", p.Issuer)
	case grant == codeGrant && !slices.Contains(p.offers.PKCE, "S256"):
		err = fmt.Errorf("%s does not say that it checks PKCE with S256, so a sign-in there could be stolen", p.Issuer)
	case in.Client.ID == "":
		err = l.register(ctx, in, grant, redirect)
	default:
		in.Client, err = a.withProof(in)
	}
	return in, err
}

// complete stores a new login in place of any other.
func (a *account) complete(ctx context.Context, by string, in *login, t *tokens) error {
	l, parts := a.source.logins, map[string]string{refreshKey: t.RefreshToken, clientKey: ""}
	in.Grant = rand.Text()
	if in.take(t, false); !in.Client.Configured {
		parts[clientKey] = in.Client.proof
	}
	return a.leased(context.WithoutCancel(ctx), func(context.Context) error {
		if err := l.save(by, a.id, in, nil, parts); err != nil {
			return err
		}
		for suffix, value := range parts {
			if value == "" {
				if _, err := l.remove(by, loginVault, a.id+suffix); err != nil {
					return err
				}
			}
		}
		return l.store.Write(func(tx *store.Tx) error { return tx.Exec(`UPDATE logins SET challenge = '' WHERE id = $1`, a.id) })
	})
}

const (
	codeGrant   = "authorization_code"
	deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"
)

// flow is a sign-in that waits for a browser to come back. It holds secrets.
type flow struct {
	Source, ID string
	Login      *login
	// Proof is that of a client which was registered for this flow.
	Proof                     string
	Redirect, State, Verifier string
	SendsIssuer               bool
	Expires                   time.Time
}

// begin returns a flow, and the provider's page that the person must open.
func (a *account) begin(ctx context.Context, redirect string, latest challenge) (*flow, string, error) {
	in, err := a.start(ctx, codeGrant, redirect, latest)
	if err != nil {
		return nil, "", err
	}
	p := &in.Provider
	if err := p.Reach.checkURL(p.offers.Authorization); err != nil {
		return nil, "", fmt.Errorf("the sign-in page of %s: %w", p.Issuer, err)
	}
	f := &flow{
		Source: a.source.Name, ID: a.id, Login: in, Redirect: redirect,
		State: rand.Text(), Verifier: oauth2.GenerateVerifier(), SendsIssuer: p.offers.SendsIssuer, Expires: time.Now().Add(flowTime),
	}
	if !in.Client.Configured {
		f.Proof = in.Client.proof
	}
	page, _ := url.Parse(p.offers.Authorization) // checkURL has parsed it
	query := page.Query()
	maps.Copy(query, withScopes(url.Values{
		"response_type": {"code"}, "client_id": {in.Client.ID}, "redirect_uri": {redirect}, "state": {f.State}, "resource": {p.Resource},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(f.Verifier)}, "code_challenge_method": {"S256"},
	}, in.Scopes))
	if slices.Contains(in.Scopes, "offline_access") {
		query.Set("prompt", "consent") // OpenID Connect drops that scope otherwise
	}
	page.RawQuery, page.Fragment = query.Encode(), ""
	return f, page.String(), nil
}

// errOtherFlow is for an answer that does not belong to the flow, and so does not end it.
var errOtherFlow = errors.New("this is not the answer to the sign-in that is under way")

// finish trades the provider's answer for tokens.
func (a *account) finish(ctx context.Context, by string, f *flow, answer url.Values) (err error) {
	in, p := f.Login, &f.Login.Provider
	switch {
	case subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(f.State)) != 1 || f.ID != a.id:
		return errOtherFlow
	case past(f.Expires):
		return errTooLate
	case answer.Has("iss") && answer.Get("iss") != p.Issuer:
		return fmt.Errorf("the answer came from %.200q, and not from %s", answer.Get("iss"), p.Issuer)
	case f.SendsIssuer && !answer.Has("iss"):
		return fmt.Errorf("the answer does not name its sender, though %s says that its answers do", p.Issuer)
	case answer.Get("code") == "":
		return &providerError{issuer: p.Issuer, code: cmp.Or(answer.Get("error"), "without a code"), description: answer.Get("error_description")}
	}
	if in.Client.proof = f.Proof; in.Client.Configured {
		if in.Client, err = a.withProof(in); err != nil {
			return err
		}
	}
	t, err := a.source.logins.ask(ctx, p, in.Client, url.Values{
		"grant_type": {codeGrant}, "code": {answer.Get("code")}, "redirect_uri": {f.Redirect}, "code_verifier": {f.Verifier},
	})
	if err != nil {
		return err
	}
	return a.complete(ctx, by, in, t)
}

var errTooLate = errors.New("the sign-in was not finished in time; begin it again")

// byDevice signs in with a code that the person enters on any other machine (RFC 8628).
func (a *account) byDevice(ctx context.Context, at *Attempt) error {
	in, err := a.start(ctx, deviceGrant, "", at.challenge)
	if err != nil {
		return err
	}
	l, p := a.source.logins, &in.Provider
	offer, err := l.post(ctx, p, in.Client, p.offers.Device, withScopes(url.Values{"resource": {p.Resource}}, in.Scopes))
	if err != nil {
		return err
	}
	page := cmp.Or(text(offer, "verification_uri_complete"), text(offer, "verification_uri"), text(offer, "verification_url"))
	if err := p.Reach.checkURL(page); err != nil {
		return fmt.Errorf("the sign-in page of %s: %w", p.Issuer, err)
	}
	at.Show(Prompt{Page: page, Code: text(offer, "user_code"), Issuer: p.Issuer, Scopes: in.Scopes})
	const step = 5 * time.Second
	for pause := max(cmp.Or(seconds(rawjson.Get(offer, "interval")), step), time.Second); ; {
		if err := process.Sleep(ctx, pause); err != nil {
			return err
		}
		t, err := l.ask(ctx, p, in.Client, url.Values{"grant_type": {deviceGrant}, "device_code": {text(offer, "device_code")}})
		switch refusal, _ := errors.AsType[*providerError](err); {
		case err == nil:
			return a.complete(ctx, at.By, in, t)
		case refusal == nil:
			return err
		case refusal.code == "slow_down" || refusal.passing():
			pause += step
		case refusal.code != "authorization_pending":
			return err
		}
	}
}
