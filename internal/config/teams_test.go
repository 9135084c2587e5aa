package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestTeamSettings(t *testing.T) {
	const url = "http: {url: 'https://Gate.Example:443/'}\n"
	c, err := Parse("sluice.yaml", []byte(url))
	if err != nil || c.HTTP.URL != "https://gate.example" || fmt.Sprint(c.HTTP.Hosts) != "[gate.example]" {
		t.Fatalf("got %+v, %v", c, err)
	}
	for text, want := range map[string]string{
		"http: {url: 'https://gate.example/mcp'}":                                              "leave out /mcp",
		"http: {url: 'http://gate.example'}":                                                   "unencrypted",
		"http: {proxies: [0.0.0.0/0]}":                                                         "every caller",
		"http: {proxies: [balancer]}":                                                          "an IP address",
		"oidc: {issuer: 'https://id.example'}":                                                 "needs http.url",
		url + "oidc:":                                                                          "oidc.issuer",
		url + "oidc: {issuer: 'https://id.example', scopes: [read write]}":                     "single words",
		url + "oidc: {issuer: 'https://id.example', source_scopes: {pya: [pay]}}":              "unknown source",
		url + "oidc: {issuer: 'https://id.example', console: {client_id: c}}":                  "nobody in",
		url + "oidc: {console: {client_id: c, client_secret: plain}}":                          "does not belong",
		url + "oidc: {issuer: 'https://a', audience: c, console: {client_id: c, admins: [x]}}": "ID tokens",
		"telemetry: {metrics: ':9464'}":                                                        "a host and a port",
		"telemetry: {traces: {url: 'http://collector', sample: 10}}":                           "from 0 to 1",
	} {
		if _, err := Parse("sluice.yaml", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestComposeExample(t *testing.T) {
	if c, err := Load("../../packaging/compose/sluice/sluice.yaml"); err != nil || c.OIDC == nil {
		t.Fatal(err)
	}
}
