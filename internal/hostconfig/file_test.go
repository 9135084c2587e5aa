package hostconfig

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/rawjson"
	_ "sluice/internal/sluicetest/seed"
)

func parsed(t rapid.TB, name, text string) *File {
	t.Helper()
	f := &File{path: name, Raw: []byte(text)}
	var err error
	if _, f.Value, err = f.parse(f.Raw); err != nil {
		t.Fatal(err)
	}
	return f
}

func hostsIn(t testing.TB) []*Host {
	t.Helper()
	for _, name := range []string{"HOME", "USERPROFILE", "AppData", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"} {
		t.Setenv(name, t.TempDir())
	}
	hosts, err := Hosts()
	if err != nil {
		t.Fatal(err)
	}
	return hosts
}

// redirect points every entry of a file at Sluice.
func redirect(t *testing.T, f *File) (string, []Edit) {
	t.Helper()
	var edits []Edit
	for _, e := range (Place{Path: f.path}).Entries(hostsIn(t), f) {
		translation, err := e.Translate()
		if err != nil {
			t.Fatal(err)
		}
		edits = append(edits, Edit{e.Keys, e.Value, e.Redirected(Launcher{Command: "/bin/sluice"}, "s", translation)})
	}
	text, err := f.Edited(edits...)
	if err != nil {
		t.Fatal(err)
	}
	return string(text), edits
}

var layouts = []struct{ name, before, after string }{
	{"comments.json", `// top
{
	"theme": 1e3, /* kept */
	"mcpServers": {
		"a": {
			"command": "npx", // runner
			"args": [
				"-y", // yes
			],
			"env": {"KEY": "k"},
			"timeout": 5, // slow
		},
	},
} // end`, `// top
{
	"theme": 1e3, /* kept */
	"mcpServers": {
		"a": {
			"command": "/bin/sluice", // runner
			// yes
			"args": ["mcp", "s"],
			"timeout": 5, // slow
		},
	},
} // end`},
	{"line.json", `{"servers": {"é b": {"url": "https://a.example", "type": "streamable_http", "headers": {"K": "${input:k}"}}}}`,
		`{"servers": {"é b": {"type": "stdio", "command": "/bin/sluice", "args": ["mcp", "s"], "env": {"HOST_INPUT_K": "${input:k}"}}}}`},
	{"array.json", `{"mcp": {"a": {"type": "local", "command": ["x", "{env:A}"]}}}`,
		`{"mcp": {"a": {"type": "local", "command": ["/bin/sluice", "mcp", "s"], "environment": {"A": "{env:A}"}}}}`},
	{"tables.toml", `model = 'x' # mine

[mcp_servers."a.b"] # first
command = "npx"  # runner
args = [
  "-y", # yes
]
tool_timeout_sec = 5.0

[mcp_servers."a.b".env]
KEY = """k"""

# second
[mcp_servers.c]
url = "https://a.example"
bearer_token_env_var = "T"`, `model = 'x' # mine

[mcp_servers."a.b"] # first
command = "/bin/sluice"  # runner
# yes
args = ["mcp", "s"]
tool_timeout_sec = 5.0

# second
[mcp_servers.c]
env_vars = ["T"]
command = "/bin/sluice"
args = ["mcp", "s"]
`},
	{"floats.toml", "most = inf\nmcp_servers.a = {command = 'x', t = [-inf, nan, 5.0]}\n",
		"most = inf\nmcp_servers.a = {command = \"/bin/sluice\", t = [-inf, nan, 5.0], args = [\"mcp\", \"s\"]}\n"},
	{"dotted.toml", "[mcp_servers]\na.command = 'x'\na.env.K = 'v'\nb = {command = 'y'} # b\n",
		"[mcp_servers]\na.command = \"/bin/sluice\"\na.args = [\"mcp\", \"s\"]\nb = {command = \"/bin/sluice\", args = [\"mcp\", \"s\"]} # b\n"},
}

func TestEditsKeepTheRest(t *testing.T) {
	windows := func(text string) string { return bom + strings.ReplaceAll(text, "\n", "\r\n") }
	for _, c := range layouts {
		for _, saved := range []func(string) string{strings.Clone, windows} {
			f := parsed(t, c.name, saved(c.before))
			got, edits := redirect(t, f)
			if got != saved(c.after) {
				t.Errorf("%s became:\n%s", c.name, got)
			}
			back, err := f.Undone([]byte(got), edits)
			if err != nil || !same(parsed(t, c.name, string(back)).Value, f.Value) {
				t.Errorf("%s came back as:\n%s%v", c.name, back, err)
			}
		}
	}
}

func TestAnyEditKeepsEveryComment(t *testing.T) {
	comment := regexp.MustCompile(`(// |# |/\* )\w+`)
	rapid.Check(t, func(t *rapid.T) {
		c := rapid.SampledFrom(layouts).Draw(t, "layout")
		f := parsed(t, c.name, c.before)
		for range 4 {
			var path []string
			for v := f.Value; len(path) < 2 || len(path) < 4 && (v == nil || isObject(v)) && rapid.Bool().Draw(t, "deeper"); v = f.At(path) {
				choices := append(names(v), "new", "a b")
				if path == nil {
					choices = []string{"mcpServers", "servers", "mcp", "mcp_servers"}
				}
				path = append(path, rapid.SampledFrom(choices).Draw(t, "key"))
			}
			after := rapid.SampledFrom([]rawjson.Value{nil, []byte(`{}`), []byte(`{"k":["\\\"\n"],"e":{"x":1}}`)}).Draw(t, "value")
			text, err := f.Edited(Edit{path, f.At(path), after})
			if err != nil {
				t.Fatalf("%v: %q = %s in\n%s", err, path, after, f.Raw)
			}
			f = parsed(t, c.name, string(text))
		}
		for _, want := range comment.FindAllString(c.before, -1) {
			if !strings.Contains(string(f.Raw), want) {
				t.Fatalf("%q is gone from:\n%s", want, f.Raw)
			}
		}
	})
}

func TestUndoKeepsLaterEdits(t *testing.T) {
	f := parsed(t, "a.json", `{"mcpServers": {"a": {"command": "x", "env": {"K": "v"}}, "b": {"command": "y"}, "c": {"command": "z"}}}`)
	_, edits := redirect(t, f)
	later := `{"mcpServers": {"a": {"command": "/bin/sluice", "args": ["mcp", "s", "--as", "me"], "env": {"N": "1"}, "timeout": 9}, "b": {"command": "mine"}, "d": {}}}`
	want := `{"mcpServers": {"a": {"command": "x", "env": {"N": "1", "K": "v"}, "timeout": 9}, "b": {"command": "mine"}, "d": {}}}`
	if got, err := f.Undone([]byte(later), edits); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	for _, c := range [][3]string{
		{"a.json", "{\n\"k\": “hunter2”}", "line 2, column 6 is not valid JSON; replace the curly quotes"},
		{"a.json", `{"k": "C:\Users\hunter2"}`, `as \\`},
		{"a.json", `{"k": hunter2}`, "line 1, column 7"},
		{"a.json", `{"k": "hunter2", "k": 1}`, "duplicate"},
		{"a.json", "\xff\xfe{\x00}\x00", "UTF-16"},
		{"a.json", "{\"caf\xe9\": 1}", "save it as UTF-8"},
		{"a.json", "// a\r{\"k\": 1}", "LF or CRLF"},
		{"a.json", "[]", "not a JSON object"},
		{"a.toml", "\nk = hunter2", "line 2"},
	} {
		_, _, err := (&File{path: c[0]}).parse([]byte(c[1]))
		if err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", c[1], err)
		}
	}
}

func TestWriteKeepsLinkAndModeAndOthersEdits(t *testing.T) {
	dir := t.TempDir()
	target, link := filepath.Join(dir, "target.json"), filepath.Join(dir, "link.json")
	if os.WriteFile(target, []byte("{}"), 0o640) != nil || os.Symlink(target, link) != nil {
		t.Skip("no links here")
	}
	f, err := Read(link)
	if err != nil || f.Write([]byte("{ }")) != nil {
		t.Fatal(err)
	}
	if info, err := os.Stat(target); err != nil || info.Size() != 3 || info.Mode().Perm() != 0o640 {
		t.Fatal(info, err)
	}
	if err := f.Write([]byte("{  }")); err == nil || !strings.Contains(err.Error(), "meanwhile") {
		t.Fatal("a stale write gave", err)
	}
}
