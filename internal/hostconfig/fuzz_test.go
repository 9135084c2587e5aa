package hostconfig

import (
	"cmp"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"sluice/internal/config"
	"sluice/internal/rawjson"
)

// FuzzImport takes a text as a JSON file, as a TOML file, and as a setting of each host.
func FuzzImport(f *testing.F) {
	hosts := hostsIn(f)
	f.Setenv("A", "a$")
	for _, c := range layouts {
		f.Add(c.before)
	}
	for _, text := range []string{"$${A}", "$$$A", "${env:A}{A}", "${B:-{env:A}", "$${/}{A}", "$k${A:-${k}", "${input:k} ${B:-b} $${secret:v/k}"} {
		f.Add(text)
	}
	for _, text := range []string{
		"[[mcp_servers.a.x]]\nk = 1\n[mcp_servers.a]\nurl = 'u'\n[[mcp_servers.a.oauth]]\nk = 1979-05-27", "mcp_servers.a.env.K = 'v'", "[mcp_servers.a]\n[mcp_servers.b.env]\n[mcp_servers]",
		`{"mcpServers": {"a": {"command": "sluice", "args": ["mcp", "s"], "env": null}, "b": {"command": {"path": "p", "env": {}}, "env_vars": 1}}}`,
		"[mcp_servers.a]\nenv_vars = ['A', {name = 'B'}]\ncommand = ''\nargs = []\nenv = {}",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		comesBack(t, hosts, "a.json", text)
		comesBack(t, hosts, "a.toml", text)
		for _, id := range []string{zed, ClaudeCode, vsCode, gemini, openCode} {
			if host, _ := Named(hosts, id); utf8.ValidString(text) && !strings.Contains(text, "file:") { // which would be read
				meansTheSame(t, host, text)
			}
		}
	})
}

var marker = regexp.MustCompile(`(?m)^\s*(?://|#) (\w+)$`)

// comesBack holds that a file which can be read can be switched and restored, with its meaning and its comments.
func comesBack(t *testing.T, hosts []*Host, name, text string) {
	f := &File{path: name, Raw: []byte(text)}
	var err error
	if _, f.Value, err = f.parse(f.Raw); err != nil || rawjson.Check(f.Value) != nil {
		return
	}
	if plain, err := hujson.Minimize([]byte(strings.TrimPrefix(text, bom))); err == nil && name == "a.json" && !same(plain, f.Value) {
		t.Fatalf("it was read as %s, want %s", f.Value, plain)
	}
	var edits []Edit
	for _, e := range (Place{Path: name}).Entries(hosts, f) {
		if isObject(e.Value) && e.Off == "" {
			edits = append(edits, Edit{e.Keys, e.Value, e.Redirected(Launcher{Command: "sluice"}, "s", new(Translation))})
		}
	}
	switched, err := f.Edited(edits...)
	if err != nil {
		t.Fatal(err)
	}
	back, err := f.Undone(switched, edits)
	if err != nil || !same(parsed(t, name, string(back)).Value, f.Value) {
		t.Fatalf("it came back as:\n%s\n%v", back, err)
	}
	for _, m := range marker.FindAllStringSubmatch(text, -1) {
		if !strings.Contains(string(back), m[1]) {
			t.Fatalf("%q is gone from:\n%s", m[1], back)
		}
	}
}

// meansTheSame holds that Sluice expands a translated text to what the host would have made of it.
func meansTheSame(t *testing.T, host *Host, text string) {
	tr := &Translation{StandIns: map[string]string{}, entry: &Entry{Place: Place{Host: host, Project: "/p$"}}, carried: map[string]string{}}
	translated, want := tr.text(text), text
	if d := host.dialect; d != nil {
		want = d.syntax().ReplaceAllStringFunc(text, func(whole string) string {
			group := func(name string) string { return d.syntax().ReplaceAllString(whole, "${"+name+"}") }
			value, _ := tr.constant(whole, group("other"))
			if group("name") == "" {
				return value
			}
			return cmp.Or(os.Getenv(group("name")), strings.TrimPrefix(group("default"), ":-"))
		})
	}
	for name := range tr.StandIns { // an unset variable is empty for the host
		if strings.Contains(translated, "${"+name+":-") || tr.StandIns[name] != "" && !strings.HasPrefix(name, "HOST_") {
			return
		}
	}
	if got, err := config.Expand(tr.fill(translated), nil); got != want || err != nil {
		t.Fatalf("%s: %q became %q, which gives %q (%v), want %q", host.Name, text, translated, got, err, want)
	}
}
