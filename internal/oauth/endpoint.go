package oauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/net/http/httpguts"

	"sluice/internal/process"
	"sluice/internal/rawjson"
	"sluice/internal/visible"
	"sluice/internal/web"
)

// providerError is an authorization server's refusal.
type providerError struct {
	issuer, code, description string
	status                    int
}

func (e *providerError) Error() string {
	said := strings.TrimSuffix(cmp.Or(e.code, fmt.Sprint("HTTP ", e.status))+": "+e.description, ": ")
	return visible.Line(fmt.Sprintf("%s answered %.300s", e.issuer, said))
}

// passing reports whether the same request may work later.
func (e *providerError) passing() bool {
	return e.status >= 500 || e.status == http.StatusTooManyRequests || slices.Contains([]string{"", "server_error", "temporarily_unavailable"}, e.code)
}

// post sends a form as the client, and returns the answer's body.
func (l *Logins) post(ctx context.Context, p *provider, c client, endpoint string, form url.Values) (rawjson.Value, error) {
	header := http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}
	form.Set("client_id", c.ID)
	switch c.Method {
	case byBasic:
		form.Del("client_id")
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(c.ID)+":"+url.QueryEscape(c.proof))))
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
	return l.send(ctx, p, endpoint, header, form.Encode())
}

// send posts to one of a provider's endpoints. A refusal is a *providerError.
func (l *Logins) send(ctx context.Context, p *provider, endpoint string, header http.Header, content string) (rawjson.Value, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(content))
	if err != nil {
		return nil, err
	}
	req.Header = header
	reply, err := web.Fetch(l.network.client(p.Reach), req, maxDocument)
	if err != nil {
		return nil, err
	}
	body := bytes.TrimSpace(reply.Body)
	if rawjson.Check(body) != nil {
		body = []byte("{}")
	}
	// Some providers refuse with status 200.
	if code := text(body, "error"); code != "" || reply.Status >= 300 {
		return nil, &providerError{p.Issuer, code, text(body, "error_description"), reply.Status}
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
	if refusal, ok := errors.AsType[*providerError](err); ok && refusal.status == http.StatusServiceUnavailable && process.Sleep(ctx, retryPause) == nil {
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
