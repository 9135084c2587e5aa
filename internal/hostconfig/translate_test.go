package hostconfig

import (
	"fmt"
	"strings"
	"testing"

	"sluice/internal/rawjson"
)

func TestTranslate(t *testing.T) {
	hosts := hostsIn(t)
	// Each case has the server as "argv env pass_env url headers", and what the new entry hands on.
	for _, c := range []struct{ host, entry, server, handed string }{
		{"claude-desktop", `{"command": "x", "args": ["${A}"], "env": {"N": 5, "K": "${secret:a/b}"}}`, `["x" "$${A}"] map[K:$${secret:a/b} N:5] [A]  map[]`, ``},
		{ClaudeCode, `{"command": "x 'a b' ${A}", "env": {"K": "${B:-1}"}}`, `["x" "a b" "${A}"] map[K:${B:-1}] []  map[]`, `{"A":"${A}"}`},
		{ClaudeCode, `{"command": "docker", "args": ["run", "-e", "T", "-e", "U", "i"], "env": {"U": "u"}}`, `["docker" "run" "-e" "T" "-e" "U" "i"] map[U:u] [T]  map[]`, ``},
		{"cursor", `{"command": "x", "args": ["${workspaceFolder}/a", "${env:A}"]}`, `["x" "/p/a" "${A}"] map[] []  map[]`, `{"A":"${env:A}"}`},
		{vsCode, `{"url": "https://a.example", "headers": {"K": "${input:a-b}${input:a.b}"}}`, `[""] map[] [] https://a.example map[K:${HOST_INPUT_A_B}${HOST_INPUT_A_B_}]`,
			`{"HOST_INPUT_A_B":"${input:a-b}","HOST_INPUT_A_B_":"${input:a.b}"}`},
		{gemini, `{"httpUrl": "https://a.example/$A", "headers": {"K": "${B:-b}"}}`, `[""] map[] [] https://a.example/${A} map[K:${B:-b}]`, `{"A":"${A}","B":"${B}"}`},
		{openCode, `{"command": ["x"], "environment": {"K": "{file:~/k}"}}`, `["x"] map[K:${HOST_FILE_K}] []  map[]`, `{"HOST_FILE_K":"{file:~/k}"}`},
		{"cursor", `{"command": "x", "args": ["H:${OWN}"], "env": {"OWN": "v"}}`, `["x" "H:$${OWN}"] map[OWN:v] []  map[]`, ``},
		{gemini, `{"command": "x", "args": ["$OWN", "${A}"], "env": {"OWN": "v", "A": "$A"}}`, `["x" "$OWN" "${A}"] map[A:${A} OWN:v] []  map[]`, `{"A":"${A}"}`},
		{ClaudeCode, `{"command": "x", "env": {"K": "${B:-ada:horse1234@tcp(db)/x}"}}`, `["x"] map[K:${B}] []  map[]`, `{"B":"${B:-ada:horse1234@tcp(db)/x}"}`},
		{ClaudeCode, `{"command": "x", "args": ["5$${A}"]}`, `["x" "5${SLUICE_DOLLAR:-$}${A}"] map[] []  map[]`, `{"A":"${A}"}`},
		{"windsurf", `{"serverUrl": "https://a.example"}`, `[""] map[] [] https://a.example map[]`, ``},
		{codex, `{"url": "https://a.example", "bearer_token_env_var": "T", "env_http_headers": {"K": "U"}}`, `[""] map[] [] https://a.example map[Authorization:Bearer ${T} K:${U:-}]`, `["U","T"]`},
		{codex, `{"command": "x", "env_vars": ["T"]}`, `["x"] map[] [T]  map[]`, `["T"]`},
	} {
		host, _ := Named(hosts, c.host)
		e := &Entry{Place: Place{Host: host, Project: "/p"}, Value: []byte(c.entry)}
		translation, err := e.Translate()
		if err != nil {
			t.Fatal(c.entry, err)
		}
		s := translation.Server
		server := fmt.Sprintf("%q %v %v %s %v", s.Argv(), s.Env, s.PassEnv, s.URL, s.Headers)
		handed := first(e.Redirected(Launcher{Command: "sluice"}, "s", translation), "env", "environment", "env_vars")
		if server != c.server || string(handed) != c.handed {
			t.Errorf("%s\n gave %s\n and %s", c.entry, server, handed)
		}
	}
}

func TestTranslateSaysWhyNot(t *testing.T) {
	host := hostsIn(t)[1]
	for entry, why := range map[string]string{
		`7`: "not an object", `{}`: "no command or URL", `{"type": "ws", "url": "ws://a"}`: "transport is ws",
		`{"command": "x", "args": "y"}`: "not a list", `{"command": "x", "env": []}`: "not an object",
		`{"url": "https://a.example", "headersHelper": "x"}`: "credentials", `{"command": "x", "envFile": "/none"}`: "envFile",
	} {
		if _, err := (&Entry{Place: Place{Host: host}, Value: rawjson.Value(entry)}).Translate(); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%s gave %v", entry, err)
		}
	}
}

func TestClaudeCodesSwitchForAProject(t *testing.T) {
	hosts := hostsIn(t)
	host, _ := Named(hosts, ClaudeCode)
	f := &File{Value: []byte(`{"projects":{"/p":{"mcpServers":{"off":{"command":"x"},"on":{"command":"x"}},"disabledMcpServers":["off"]}}}`)}
	if entries := host.User().Entries(hosts, f); len(entries) != 2 || entries[0].Off == "" || entries[1].Off != "" {
		t.Errorf("the entries are %+v", entries)
	}
}
