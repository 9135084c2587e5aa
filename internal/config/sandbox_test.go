package config

import (
	"strings"
	"testing"
)

func TestSandboxMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"network: off":                        "write none, or a list",
		"network: [none]":                     "without the brackets",
		"network: [a, 'https://b/?key=1']":    "item 2 is not a host",
		"network: ['*']":                      "item 1 is not a host",
		"network: ['a:99999']":                "item 1 is not a host",
		"memory: 512":                         "with its unit",
		"processes: 0":                        "from 1 to",
		"{unconfined: true, network: none}":   "cannot go with",
		"{write: ~, network: none}":           "take a list of paths",
		"{write: [src], network: , read: []}": "sandbox.network has no value",
	} {
		if err := Decode("sluice.yaml", []byte(text), new(Sandbox)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestNetworkAllows(t *testing.T) {
	var s Sandbox
	if err := Decode("sluice.yaml", []byte(`network: [API.example.com, "*.cdn.example", "db.example:5432", "[::1]:80"]`), &s); err != nil {
		t.Fatal(err)
	}
	for host, want := range map[string]bool{
		"api.EXAMPLE.com.:443": true, "a.b.cdn.example:80": true, "db.example:5432": true, "[0:0::1]:80": true,
		"example.com:443": false, "api.example.com.evil.example:443": false, "cdn.example:80": false, "evilcdn.example:80": false, "db.example:22": false,
		"apİ.example.com:80": false, "[::1%.cdn.example]:22": false, "a b.cdn.example:80": false, "a.cdn.example]": false,
	} {
		if s.Network.Allows(ParseHost(host)) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}
