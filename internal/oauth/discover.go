package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"sluice/internal/web"
)

// provider is what a login needs to know of its authorization server, for as long as it lasts.
type provider struct {
	Issuer     string `json:"issuer"`
	Token      string `json:"token_endpoint"`
	Revocation string `json:"revocation_endpoint,omitzero"`
	// Resource is the server's canonical address, which tokens are issued for.
	Resource string `json:"resource"`
	// Metadata is where the server said that its own metadata is, or "".
	Metadata string `json:"metadata,omitzero"`
	Reach    reach  `json:"reach"`

	offers *serverMetadata // set by discover only
	// suggested are the scopes that the resource lists.
	suggested []string
}

// serverMetadata is RFC 8414's.
type serverMetadata struct {
	Issuer        string   `json:"issuer"`
	Authorization string   `json:"authorization_endpoint"`
	Token         string   `json:"token_endpoint"`
	Registration  string   `json:"registration_endpoint"`
	Revocation    string   `json:"revocation_endpoint"`
	Device        string   `json:"device_authorization_endpoint"`
	Scopes        []string `json:"scopes_supported"`
	Grants        []string `json:"grant_types_supported"`
	AuthMethods   []string `json:"token_endpoint_auth_methods_supported"`
	PKCE          []string `json:"code_challenge_methods_supported"`
	TakesDocument bool     `json:"client_id_metadata_document_supported"`
	SendsIssuer   bool     `json:"authorization_response_iss_parameter_supported"`
}

// resourceMetadata is RFC 9728's.
type resourceMetadata struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
}

// discover finds the authorization server of the account's source.
func (a *account) discover(ctx context.Context, c challenge) (*provider, error) {
	pinned := a.source.auth.Issuer
	p := &provider{Resource: strings.TrimSuffix(a.url.String(), "/"), Metadata: c.Metadata, Reach: reachOf(a.url, pinned)}
	client := a.source.logins.network.client(p.Reach)

	const wellKnown = "/.well-known/oauth-protected-resource"
	root, path := split(a.url)
	resource, err := fetchFirst[resourceMetadata](ctx, client, c.Metadata, root+wellKnown+path, root+wellKnown)
	issuers := []string{cmp.Or(pinned, root)} // a server of 2025-03-26 has no such metadata, and is its own issuer
	if err != nil {
		return nil, err
	} else if resource != nil {
		if !covers(resource.Resource, a.url) {
			return nil, fmt.Errorf("its metadata is for %.200q, which is another server; if you trust that address, make it the server's url", resource.Resource)
		}
		if p.Resource, p.suggested = resource.Resource, resource.Scopes; len(resource.Issuers) > 0 {
			issuers = resource.Issuers
		}
	}
	i := slices.IndexFunc(issuers, func(issuer string) bool { return pinned == "" || sameIssuer(issuer, pinned) })
	if i < 0 {
		return nil, fmt.Errorf("it names the authorization server %.200q, and auth.issuer is %s", issuers[0], pinned)
	}
	issuer, err := web.ParseURL(issuers[i])
	if err != nil {
		return nil, fmt.Errorf("its authorization server: %w", err)
	}

	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	root, path = split(issuer)
	m, err := fetchFirst[serverMetadata](ctx, client, root+oauth+path, root+openID+path, root+path+openID)
	switch {
	case err != nil:
		return nil, err
	case m == nil:
		return nil, fmt.Errorf("%s publishes no OAuth metadata; if the server takes an API key, put that in its headers", root+path)
	case !sameIssuer(m.Issuer, issuers[i]):
		return nil, fmt.Errorf("the metadata of the authorization server %s is that of another, %.200q", root+path, m.Issuer)
	}
	if err := p.Reach.checkURL(m.Token); err != nil {
		return nil, fmt.Errorf("the token endpoint of %s: %w", root+path, err)
	}
	p.Issuer, p.Token, p.Revocation, p.offers = m.Issuer, m.Token, m.Revocation, m
	return p, nil
}

// split returns a URL's origin, and its path without a final slash.
func split(u *url.URL) (root, path string) {
	return u.Scheme + "://" + u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
}

// sameIssuer allows for a final slash, which leads to the same metadata and which many servers add or drop.
func sameIssuer(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// covers reports whether a resource is the server, or a folder of its origin that holds it.
func covers(resource string, server *url.URL) bool {
	u, err := url.Parse(resource)
	if err != nil || u.Scheme != server.Scheme || web.HostPort(u) != web.HostPort(server) {
		return false
	}
	return strings.HasPrefix(server.Path+"/", strings.TrimSuffix(u.Path, "/")+"/")
}

// fetchFirst returns the first JSON document at the addresses, or nil if none has one.
func fetchFirst[T any](ctx context.Context, client *http.Client, addresses ...string) (document *T, failure error) {
	for _, address := range union(addresses) {
		if address == "" {
			continue
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
		if err != nil {
			return nil, errors.New("the address of its metadata is not a URL")
		}
		// Many sites answer any path with a page, which is no document.
		switch reply, err := web.Fetch(client, req, maxDocument); {
		case errors.Is(err, web.ErrTooLarge), errors.Is(err, errRedirects):
			failure = err
		case err != nil:
			return nil, err
		case reply.Status >= 500 || reply.Status == http.StatusTooManyRequests:
			failure = fmt.Errorf("%s answered HTTP %d when asked for its metadata", req.URL.Host, reply.Status)
		case reply.Status == http.StatusOK:
			if document = new(T); json.Unmarshal(reply.Body, document) == nil {
				return document, nil
			}
		}
	}
	return nil, failure
}
