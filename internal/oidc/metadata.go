package oidc

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"sluice/internal/front"
	"sluice/internal/rawjson"
)

// ServeMetadata tells a client where to get a token (RFC 9728). It answers for any source's name, as anyone may ask.
func (cs *Callers) ServeMetadata(w http.ResponseWriter, r *http.Request) {
	cfg := cs.settings()
	path := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, front.MetadataPath), "/")
	endpoint, ofSource := strings.CutPrefix(path, "/mcp/")
	if cfg.OIDC == nil || path != "" && path != "/mcp" && !ofSource {
		http.NotFound(w, r)
		return
	}
	// The merged endpoint lists only the sources that the token has scopes for, so it suggests them all.
	scopes := slices.Concat(slices.Collect(maps.Values(cfg.OIDC.SourceScopes))...)
	if ofSource {
		path, scopes = front.Path(endpoint), cfg.OIDC.SourceScopes[endpoint]
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Access-Control-Allow-Origin", "*")
	_, _ = w.Write(rawjson.From(struct {
		Resource string   `json:"resource"`
		Name     string   `json:"resource_name"`
		Servers  []string `json:"authorization_servers"`
		Methods  []string `json:"bearer_methods_supported"`
		Scopes   []string `json:"scopes_supported,omitempty"`
	}{cfg.HTTP.URL + path, "Sluice", []string{cfg.OIDC.Issuer}, []string{"header"},
		slices.Compact(slices.Sorted(slices.Values(slices.Concat(cfg.OIDC.Scopes, scopes))))}))
}
