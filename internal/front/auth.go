package front

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"sluice/internal/gate"
	"sluice/internal/policy"
	"sluice/internal/visible"
)

// Authenticator knows callers by one kind of credential.
type Authenticator interface {
	// Authenticate returns nil, nil for a credential of another kind. It should
	// return the same *Identity for the same credential, while that stands.
	Authenticate(c Credentials) (*Identity, error)
}

// Credentials is the part of an HTTP request that can say who sent it.
type Credentials struct {
	// Authorization is that header's value, or "".
	Authorization string
	// Endpoint is the source that the request is for, or "" for the merged endpoint.
	Endpoint string
	x        *exchange
}

// Method returns the HTTP method.
func (c Credentials) Method() string { return string(c.x.Method()) }

// URL returns the address that the client asked for.
func (c Credentials) URL() string {
	scheme := "http://"
	if c.x.settings.HTTP.TLS != nil {
		scheme = "https://"
	}
	return scheme + string(c.x.Request.Header.Host()) + string(c.x.RequestURI())
}

// Body reads the request's body.
func (c Credentials) Body() ([]byte, error) { return c.x.body("", c.x.settings.Limits.Message) }

// Challenge is an Authenticator's error that chooses the response.
type Challenge struct {
	Status int
	// Header is the value of WWW-Authenticate.
	Header string
	Err    error
}

func (c *Challenge) Error() string { return c.Err.Error() }

// identify returns who is calling. If it cannot tell, it refuses the request and returns nil.
func (h *HTTP) identify(x *exchange, endpoint string) *Identity {
	credentials := Credentials{x.header("Authorization"), endpoint, x}
	if open := x.settings.HTTP.Anonymous; credentials.Authorization == "" && slices.Contains(open, endpoint) {
		return x.locate(&Identity{Caller: &policy.Caller{Name: gate.Anonymous}, Sources: []string{endpoint}})
	}
	challenge := &Challenge{http.StatusUnauthorized, `Bearer realm="sluice"`, errors.New("send a bearer token; `sluice token create NAME` makes one")}
	for _, a := range h.Authenticators {
		id, err := a.Authenticate(credentials)
		if id != nil && err == nil {
			return x.locate(id)
		} else if own, ok := errors.AsType[*Challenge](err); ok {
			challenge = own
			break
		} else if err != nil {
			challenge.Header, challenge.Err = challenge.Header+`, error="invalid_token"`, err
			break
		}
	}
	if challenge.Status != http.StatusServiceUnavailable {
		h.Strangers.Add(1)
	}
	if x.settings.OIDC != nil && h.Only == "" && strings.HasPrefix(challenge.Header, "Bearer ") {
		challenge.Header += fmt.Sprintf(`, resource_metadata="%s%s%s"`, x.settings.HTTP.URL, MetadataPath, Path(endpoint))
	}
	x.refuse(challenge.Status, "%v", challenge.Err)
	if challenge.Header != "" {
		x.Response.Header.Set("WWW-Authenticate", challenge.Header)
	}
	return nil
}

// MetadataPath goes before an endpoint's path, to where RFC 9728 says who issues its tokens.
const MetadataPath = "/.well-known/oauth-protected-resource"

// Path returns the path of a source's endpoint, or of the merged one for "".
func Path(endpoint string) string { return strings.TrimSuffix("/mcp/"+url.PathEscape(endpoint), "/") }

// expiry returns a channel that fires when the credential expires, if it does.
func (id *Identity) expiry() <-chan time.Time {
	if id.Expires.IsZero() {
		return nil
	}
	return time.After(time.Until(id.Expires))
}

// ErrRevoked is the error from Identity.Valid that also ends the sessions and streams that the credential opened.
var ErrRevoked = errors.New("the credential has been revoked or has expired")

// CheckCallerName reports why a token or --as cannot give a caller this name.
func CheckCallerName(name string) error {
	// A colon is for the names that other credentials give.
	odd := func(r rune) bool { return r == ':' || r == '*' || visible.Hidden(r) }
	if name == "" || len(name) > 100 || name == gate.Anonymous || name != strings.TrimSpace(name) || strings.ContainsFunc(name, odd) {
		return fmt.Errorf("%q cannot name a caller: use up to 100 bytes of printable text without : or *, other than %q", name, gate.Anonymous)
	}
	return nil
}
