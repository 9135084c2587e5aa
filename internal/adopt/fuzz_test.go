package adopt

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"sluice/internal/conceal"
	"sluice/internal/config"
	"sluice/internal/source/upstream"
)

// FuzzAdopt takes a text as a server's settings, one word a line, and as a sluice.yaml that gets that server.
func FuzzAdopt(f *testing.F) {
	for _, server := range withSecrets() {
		f.Add(strings.Join(server.Args, "\n") + server.URL)
	}
	for _, c := range configEdits {
		f.Add(c.before)
	}
	f.Add("npx\n-y\n@scope/tracker-mcp@1.2\n--directory\nC:\\src\\dist\\index.js")
	for _, text := range []string{"db ${URL:-postgres://ada:pw@db/x}", "${A:-x password=abc12345}", "x --password a${B:-c d}", "https://a.example?token=a$&b=${C}", "a://u:p${B:-@h}", "${A:-x pw=1 $${secret:y _pw=z"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) { // no host's file is read then
			return
		}
		words := strings.Split(config.Escape(text), "\n")
		if name := upstream.NameOf(&config.Server{Command: words[0], Args: words[1:]}); config.CheckName(name) != nil {
			t.Fatalf("it is named %q", name)
		}
		concealsFaithfully(t, &config.Server{Command: "x", Args: strings.Split(text, "\n"), Env: map[string]string{"DSN": text}, URL: text})
		addsOneServer(t, text)
	})
}

// concealsFaithfully holds that the server gets the very same settings once its secrets are filled in again.
func concealsFaithfully(t *testing.T, plain *config.Server) {
	each := func(s *config.Server, f func(string) string) *config.Server {
		out := &config.Server{Command: s.Command, URL: f(s.URL), Env: map[string]string{"DSN": f(s.Env["DSN"])}}
		for _, arg := range s.Args {
			out.Args = append(out.Args, f(arg))
		}
		return out
	}
	vault := map[string]string{}
	hidden := conceal.Server(each(plain, config.Escape), func(_, value string) string {
		ref := fmt.Sprint("v/", len(vault))
		vault[ref] = value
		return "${secret:" + ref + "}"
	})
	back := each(hidden, func(text string) string {
		text, _ = config.Expand(text, func(ref string) (string, error) { return vault[ref], nil })
		return text
	})
	if !reflect.DeepEqual(back, plain) {
		t.Fatalf("%q became %q %q %q, and then %q %q %q", plain.URL, hidden.Args, hidden.Env, hidden.URL, back.Args, back.Env, back.URL)
	}
}

// addsOneServer holds that an edit which loads has added the server and changed no other, and that removal undoes it.
func addsOneServer(t *testing.T, text string) {
	servers := func(text []byte) map[string]string {
		cfg, err := config.Parse("", text)
		if err != nil {
			return nil
		}
		all := map[string]string{}
		for name, s := range cfg.Servers {
			all[name] = fmt.Sprintf("%q %q %q", s.Argv(), s.Env, s.URL)
		}
		return all
	}
	file := []byte(text)
	before := servers(file)
	if before == nil || before["new"] != "" {
		file, before = nil, map[string]string{}
	}
	server := &config.Server{Command: "x", Args: []string{config.Escape(strings.ReplaceAll(text, "${secret:", ""))}, SecretsInArgs: true}
	added, err := withServers(file, []*Source{{Name: "new", Server: server}})
	after := servers(added)
	if err != nil || after == nil {
		return // editConfig refuses it
	}
	got := after["new"]
	if delete(after, "new"); got != fmt.Sprintf("%q %q %q", server.Argv(), server.Env, "") || !reflect.DeepEqual(after, before) {
		t.Fatalf("%q became %q", file, added)
	}
	if removed, err := withoutServer(added, "new"); err == nil && servers(removed) != nil && !reflect.DeepEqual(servers(removed), before) {
		t.Fatalf("%q became %q", added, removed)
	}
}
