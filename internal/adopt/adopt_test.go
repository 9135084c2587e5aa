package adopt

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sluice/internal/conceal"
	"sluice/internal/config"
	"sluice/internal/secret"
	"sluice/internal/source/upstream"
)

func planned(t *testing.T, held map[string]string, server config.Server) *Source {
	t.Helper()
	s, err := NewPlan(new(config.Config), func(ref string) (string, error) {
		if held[ref] == "" {
			return "", secret.ErrNotFound
		}
		return held[ref], nil
	}).Add("s", &server, nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

const key, hexKey = "Zq8xK2mVb7Lp4Rt9Wc3Ns6Hd", "3f2b8c1e7a4d4e9bb6c291d0e5f7a8b3"

func run(args ...string) config.Server { return config.Server{Command: "x", Args: args} }

func env(name, value string) config.Server {
	return config.Server{Command: "x", Env: map[string]string{name: value}}
}

func withSecrets() []config.Server {
	return []config.Server{
		run("--api-key", key), run("--token=" + key), run(key), run("--token", key+"==x"), run(key + "=="), run("API_KEY=" + key), run("--password", "a:"+key),
		run("--header", "Authorization: Bearer "+key), run("--header", "X-Api-Key:"+key), run("--config", `{"apiKey":"`+key+`"}`),
		run("-t", key), run("-k", hexKey), run("-token", hexKey), run("-c", "server -t "+hexKey), run("-c", "docker run -e DB_PW="+hexKey+" i"),
		run("-c", "db $${URL:-postgres://ada:"+key+"@db/x}"), env("DB", "postgres://ada:"+key+"@${PLACE:-db}/x"),
		run("--password=/" + key), run("--password", "-"+key), run("--password", "/"+key),
		run("postgres://ada:" + key + "@db/x"), run("--dsn=mysql://ada:p@" + key + "@db/x"), run("https://a.example/sse?api_key=" + key + "&a=b"),
		run("-c", "TOKEN="+key+" server"), run("-c", "server --api-key "+key), run("Server=db;Password=" + key + ";"),
		env("API_KEY", key), env("ANYTHING", key), env("DATABASE_URL", "postgres://ada:"+key+"@${HOST}/x"), env("TOKEN", "$${A}"+key),
		env("HEADERS", `{"Authorization": "Bearer `+key+`"}`), env("SLACK_WEBHOOK", "https://hooks.example/"+key),
		env("AUTH_HEADER", "Bearer "+key), env("DSN", "ada:"+key+"@tcp(db:3306)/x"), env("DB_PW", key+"!"), run("--oauth2Bearer", key+"!"),
		run("--config", `{"db":"postgres://ada:horse1234@db/x","apiKey":"`+key+`"}`), run("--config", `{"host":"${HOST}","apiKey":"`+key+`"}`),
		{URL: "https://a.example/fc-" + hexKey + "/v2/mcp"}, {URL: "https://a.example/mcp?config=eyJ" + key + "%3D%3D"},
		{URL: "https://a.example/s/" + key + "/mcp"}, {URL: "https://" + key + "@a.example"}, {URL: "https://a.example?x=1&token=" + key},
		{URL: "https://a.example", Headers: map[string]string{"Authorization": "Bearer " + key}},
	}
}

func TestSecretsLeaveAndComeBackTheSame(t *testing.T) {
	t.Setenv("HOST", "db.example")
	flat := func(s *config.Server) string { return fmt.Sprint(s.Args, s.Env, s.URL, s.Headers) }
	for _, server := range withSecrets() {
		s := planned(t, nil, server)
		got, err := config.Expand(flat(s.Server), func(ref string) (string, error) {
			return s.Secrets[slices.IndexFunc(s.Secrets, func(i secret.Item) bool { return Vault+"/"+i.Name == ref })].Value, nil
		})
		want, _ := config.Expand(flat(&server), nil)
		if strings.Contains(flat(s.Server), key) || strings.Contains(flat(s.Server), hexKey) || got != want || err != nil || len(conceal.Names(s.Server)) > 0 {
			t.Errorf("%s became %s, and then %s: %v", flat(&server), flat(s.Server), got, err)
		}
	}
	for _, server := range []config.Server{
		run("-y", "@modelcontextprotocol/server-filesystem@2025.8.21", "/home/ada/src", "--auth", "none", "--token-file", "/run/token", "--port=8080"),
		run("mcp-remote", "https://a.example/some-long-lowercase-path/mcp?readonly=true"), run("-e", "GITHUB_TOKEN", "ghcr.io/github/github-mcp-server"),
		env("TOKEN", "${HOST}"), env("USE_AUTH", "true"), env("MODE", "production"), env("AUTH_HEADER", "Bearer ${HOST}"),
		run("-t", "streamable-http", "-p", "80808080", "-p", "8080:80", "-p", "shop-2026", "-s", "/srv/db1234"),
		env("PLAN", "Basic subscription"), run("--config", `{"host":"db","projectId":"`+hexKey+`"}`),
	} {
		if s := planned(t, nil, server); len(s.Secrets) > 0 || flat(s.Server) != flat(&server) {
			t.Errorf("%s became %s", flat(&server), flat(s.Server))
		}
	}

	if s := planned(t, nil, run("postgres://ada:"+key+"@db/x")); s.Server.Args[0] != "postgres://ada:${secret:servers/s.url_password}@db/x" {
		t.Error("a URL no longer shows where it leads:", s.Server.Args)
	}

	s := planned(t, map[string]string{"servers/s.TOKEN": "another"}, config.Server{Command: "docker", Args: []string{"run", "-e", "TOKEN=" + key}})
	if got := flat(s.Server); got != "[run -e TOKEN] map[TOKEN:${secret:servers/s.TOKEN-2}]map[]" || s.Server.SecretsInArgs {
		t.Error("docker's variable became", got)
	}
}

func TestWhatMayBeAnIDIsNotMasked(t *testing.T) {
	for value, plain := range map[string]bool{"myproject1": true, "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d": true, hexKey: false} {
		server, watched := run("-t", value), false
		upstream.EachSetting(&server, func(_, _ string) { watched = true })
		if s := planned(t, nil, server); len(s.Secrets) != 1 || s.Secrets[0].Plain != plain || watched == plain {
			t.Errorf("%s is stored as %+v, and watched: %v", value, s.Secrets, watched)
		}
	}
}

func TestAScriptInTheVaultCanStillBeRead(t *testing.T) {
	s := planned(t, nil, config.Server{Command: "sh", Args: []string{"-c", "first; server --header 'Authorization: Bearer " + key + "'; last"}})
	if script := s.Script(); !strings.HasPrefix(script, "first; server") || !strings.HasSuffix(script, "; last") || strings.Contains(script, key) {
		t.Errorf("%v is shown as %q", s.Server.Args, script)
	}
}

const added = "  new:\n    command: x\n"

var configEdits = []struct{ before, after string }{
	{"", "servers:\n" + added},
	{"\r~", "servers:\n" + added},
	{"null\n", "servers:\n" + added},
	{"# mine\npins: {mode:   strict}", "# mine\npins: {mode:   strict}\nservers:\n" + added},
	{"servers: # none\n\n# pins\npins:\n", "servers: # none\n" + added + "\n# pins\npins:\n"},
	{"servers:\n    a:\n        command: a\n# old\n        args: [\n          b]\n\n# end\n", "servers:\n    a:\n        command: a\n# old\n        args: [\n          b]\n    new:\n        command: x\n\n# end\n"},
	{"\ufeffservers:\r\n  a: {command: a}\r\n", "\ufeffservers:\r\n  a: {command: a}\r\n  new:\r\n    command: x\r\n"},
	{"servers: {} # none\npins:   {}\n", "servers: # none\n" + added + "pins: {}\n"},
	{"servers: {a: {command: a}}\n", "servers:\n  a: {command: a}\n" + added},
	{"pins: {}\rservers:\r  a: {command: a}\r", "pins: {}\nservers:\n  a: {command: a}\n" + added},
	{`{"pins": {}}`, "\"pins\": {}\nservers:\n" + added},
}

func TestConfigEditsKeepTheRest(t *testing.T) {
	for _, c := range configEdits {
		path := filepath.Join(t.TempDir(), "sluice.yaml")
		plan := &Plan{Sources: []*Source{{Name: "new", New: true, Server: &config.Server{Command: "x"}}}}
		if err := os.WriteFile(path, []byte(c.before), 0o600); err != nil {
			t.Fatal(err)
		}
		err := plan.Save(path)
		if got, _ := os.ReadFile(path); string(got) != c.after {
			t.Errorf("%q became %q: %v", c.before, got, err)
		}
		err = RemoveServer(path, "new")
		if got, _ := os.ReadFile(path); err != nil || strings.Contains(string(got), "new") || strings.Count(string(got), "#") != strings.Count(c.before, "#") {
			t.Errorf("removal from %q left %q: %v", c.after, got, err)
		}
	}
}

func TestRemovalThatWouldBreakTheFileIsRefused(t *testing.T) {
	path, text := filepath.Join(t.TempDir(), "sluice.yaml"), "servers:\n  a: &a\n    command: a\n  b: *a\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	err := RemoveServer(path, "a")
	if got, _ := os.ReadFile(path); err == nil || string(got) != text {
		t.Fatalf("%v, and left %q", err, got)
	}
}
