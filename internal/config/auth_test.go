package config

import (
	"strings"
	"testing"
)

func TestAuthMistakes(t *testing.T) {
	for settings, want := range map[string]string{
		"auth: {client_id: a, client_secret: made-up-secret}":                      "does not belong in this file",
		"auth: {client_secret: '${S}'}":                                            "need a client_id",
		"auth: {grant: client_credentials, client_id: a}":                          "client_secret or private_key",
		"auth: {grant: password}":                                                  "authorization_code",
		"auth: {scopes: [read write]}":                                             "single words",
		"auth: {issuer: 'http://id.example'}":                                      "unencrypted",
		"auth: {client_metadata_url: 'https://me.example'}":                        "with a path",
		"auth: {redirect_uri: 'https://me.example/back'}":                          "on this machine",
		"auth: {per_user: true}, shared: true":                                     "cannot be shared",
		"headers: {X-Key: '${secret:@me/key}'}, shared: true":                      "cannot be shared",
		"auth: {scopes: [read]}, headers: {authorization: 'Bearer ${secret:a/b}'}": "remove it",
	} {
		_, err := Parse("sluice.yaml", []byte("servers: {s: {url: 'https://mcp.example', "+settings+"}}"))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "made-up-secret") {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func TestSignsIn(t *testing.T) {
	for url, want := range map[string]bool{
		"https://mcp.example/@team": true,
		"${URL}":                    true,
		"https://${secret:@me/tenant}.example/mcp": true,
		"https://ada:${secret:a/b}@mcp.example":    false,
	} {
		if (&Server{URL: url}).SignsIn() != want {
			t.Errorf("SignsIn for %s is not %v", url, want)
		}
	}
}
