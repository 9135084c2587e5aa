package upstream

import (
	"strings"
	"testing"

	"sluice/internal/config"
	"sluice/internal/redact"
)

func TestNameOf(t *testing.T) {
	for line, want := range map[string]string{
		"npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /src": "server-filesystem",
		"npx @playwright/mcp@latest":                                    "playwright-mcp",
		"cmd /c npx.cmd -y tracker-mcp@1.2":                             "tracker-mcp",
		"npx -y mcp-remote https://tracker.example/sse":                 "tracker.example",
		"uvx --python 3.12 mcp-server-git==0.6 --repository .":          "mcp-server-git",
		"python3.12 -m weather":                                         "weather",
		"env DEBUG=1 node /opt/notes/dist/index.js":                     "notes",
		"docker run -i --rm -e TOKEN registry.example/org/issues:v2":    "issues",
		`C:\tools\db.exe --ro`:                                          "db",
		"vault mcp":                                                     "vault-server",
		"node":                                                          "node",
	} {
		words := strings.Fields(line)
		if got := NameOf(&config.Server{Command: words[0], Args: words[1:]}); got != want {
			t.Errorf("%s is named %q, want %q", line, got, want)
		}
	}
	if got := NameOf(&config.Server{URL: "https://user:key@tracker.example:8443/v2/mcp?key=1"}); got != "tracker.example-8443" {
		t.Errorf("a URL is named %q", got)
	}
}

func TestTargetTellsDestinationsApart(t *testing.T) {
	seen := map[string]bool{}
	for i, s := range []*config.Server{
		{Command: "db", Args: []string{"a b"}}, {Command: "db", Args: []string{"a", "b"}},
		{Command: "db", Cwd: "/one"}, {Command: "db", Cwd: "/two"},
		{Command: "db", Env: map[string]string{"DB": "test"}}, {Command: "db", Env: map[string]string{"DB": "live"}},
		{URL: "https://user:hunter2@db.example"},
	} {
		if seen[Target(s, nil)] = true; len(seen) != i+1 || strings.Contains(Target(s, nil), "hunter2") {
			t.Errorf("%+v has the target %s", s, Target(s, nil))
		}
	}
}

func TestTargetHidesKeys(t *testing.T) {
	seen := map[string]bool{}
	for _, key := range []string{"Zq8xK2mVb7Lp4Rt9Wc3Ns6Hd", "3f2b8c1e7a4d4e9bb6c291d0e5f7a8b3", "hunter2hunter2hunter2"} {
		for _, args := range [][]string{
			{"db", "-t", key}, {"db", "-token", key}, {"db", "-k=" + key}, {"-c", "db -p " + key + " --ro"}, {"https://db.example?a=1&api_key=" + key},
			{"-c", "db --header 'Authorization: Bearer " + key + "'"},
		} {
			s, watched := &config.Server{Command: "x", Args: args}, ""
			EachSetting(s, func(_, value string) { watched += value })
			target := Target(s, nil)
			if strings.Contains(target, key) || !strings.Contains(target, "db") || seen[target] || !strings.Contains(watched, key) {
				t.Errorf("%q has the target %s, and %q is watched", args, target, watched)
			}
			seen[target] = true
		}
	}
}

func TestAKeyIsWatchedAsItsServerReadsIt(t *testing.T) {
	const hook = "https://chat.example/hooks/release-notes-7"
	for key, s := range map[string]*config.Server{
		hook:             {Command: "x", Args: []string{"--webhook", hook}},
		"open+sesame/7=": {URL: "https://db.example/mcp?api_key=open%2Bsesame%2F7%3D"},
		"open@sesame+7":  {Command: "x", Args: []string{"postgres://ada:open%40sesame+7@db.example/shop"}},
	} {
		var watched []string
		EachSetting(s, func(name, value string) {
			if redact.Secret(name, value) { // as the vault decides
				watched = append(watched, value)
			}
		})
		if out, masks := redact.New(watched).Text([]byte("refused " + key + " today")); masks == 0 {
			t.Errorf("%q is shown, with %q watched", out, watched)
		}
	}
}
