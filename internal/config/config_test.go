package config

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

func TestMistakesNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"mcpServers: {}":                                          `:1: unknown key "mcpServers" in the file; did you mean "servers"?`,
		"servers:\n  a:\n    comand: x":                           `:3: unknown key "comand" in servers.a; did you mean "command"?`,
		"servers:\n  a: {command: x, args: -y}":                   ":2: servers.a.args must be a list",
		"servers:\n  a: {command: npx -y pkg}":                    ":2: command is the program alone",
		"servers:\n  a: {command: x}\n  a: {command: y}":          `:3: "a" is already set on line 2`,
		"servers:\n  a: {command: x, url: 'https://a'}":           ":2: a server needs exactly one of",
		"servers:\n  a: {command: x, labels: [privat]}":           `:2: unknown label "privat"; did you mean "private"?`,
		"servers:\n  a: {command: x, timeout: 30}":                ":2: servers.a.timeout: write a length of time with its unit",
		"servers:\n  a: {command: x, args: ['${secret:a/b}']}":    ":2: a secret in args",
		"servers:\n  a: {command: x, shared: maybe}":              ":2: servers.a.shared must be true or false",
		"servers:\n  vault: {command: x}":                         `:2: "vault" is the name of a built-in source`,
		"servers:\n  a/b: {command: x}":                           `:2: "a/b" cannot name a source`,
		"servers:\n  a:\n":                                        ":2: a server needs exactly one of",
		"servers:\n\ta: {command: x}":                             ":2: found character that cannot start any token; indent with spaces",
		"servers:\n  a: {command: \"C:\\Users\\x\"}":              "'single quotes'",
		"servers:\n  a:\n    command: x\n    include:\n    # - b": ":4: include has no value",
		"http: {hosts: ['https://gate.example']}":                 ":1: http.hosts takes exact names",
		"http: {origins: ['https://a.example/', b.example]}":      `and "b.example" is none`,
		"limits: {message: big}":                                  ":1: limits.message: write a size",
		"pins: {mode: strict}\n---\npolicy: {}":                   ":2: a second document",
		"policy:\n  rules:\n  - when: ! tool.readOnly":            ":3: policy.rules.when: YAML drops a leading !",
		"policy:\r  rules:\r  - when: ! tool.readOnly":            ":3: policy.rules.when: YAML drops a leading !",
		"# \u2028\npolicy: {rules: [{when: ! tool.readOnly}]}":    "YAML drops a leading !",
		"policy: {rules: [{when: &w ! tool.readOnly}]}":           "YAML drops a leading !",
		"policy: {rules: [{when: !tool.readOnly }]}":              "YAML drops a leading !",
		"servers: &a\n  x: {<<: *a}":                              `:2: unknown key "x"`,
		"# caf\xe9\nservers: {}":                                  "save the file as UTF-8",
	} {
		if _, err := Parse("sluice.yaml", []byte(text)); err == nil || !strings.HasPrefix(err.Error(), "sluice.yaml:") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "servers:\n  base: &base\n    command: run\n    env: {PORT: 8080, ON: yes, V: 1.10}\n  née:\n    <<: *base\n    args: [~, 007]\n    timeout: 2 m\nlimits: {message: 1.5 MiB}\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{clean, "\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), utf16, "---\n" + clean + "---\n"} {
		c, err := Parse("sluice.yaml", []byte(text))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		s := c.Servers["née"]
		if got := strings.Join(append(s.Argv(), s.Env["PORT"], s.Env["ON"], s.Env["V"]), " "); got != "run ~ 007 8080 yes 1.10" || s.Timeout.D() != 2*time.Minute || c.Limits.Message != 3<<19 {
			t.Errorf("%q gave %s, %s, %s", text, got, s.Timeout, c.Limits.Message)
		}
	}
}

func TestFirstUseSpellsOutTheDefaults(t *testing.T) {
	written, err := Parse("sluice.yaml", FirstUse)
	if err != nil {
		t.Fatal(err)
	}
	got, want := written.Policy, DefaultPolicy()
	if got.Default != want.Default || len(got.Rules) != 1 || got.Rules[0].Name != want.Rules[0].Name || got.Rules[0].Effect != want.Rules[0].Effect {
		t.Errorf("the file says %+v, and the default is %+v", got, want)
	}
}

func TestExpand(t *testing.T) {
	t.Setenv("SET", "${secret:a/b}")
	secret := func(ref string) (string, error) { return "<" + ref + ">", nil }
	got, err := Expand("${SET} ${env:SET} ${SLUICE_UNSET:-x} $${SET} $SET ${secret:a/b}", secret)
	if want := "${secret:a/b} ${secret:a/b} x ${SET} $SET <a/b>"; got != want || err != nil {
		t.Errorf("%q (%v), want %q", got, err, want)
	}
	if _, err := Expand("${SLUICE_UNSET}", secret); err == nil {
		t.Error("an unset variable passed")
	}
}

func TestMatch(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"a", "a"}: true, {"a", "ab"}: false, {"*", ""}: true, {"a*", "a/b"}: true, {"*b", "ba"}: false,
		{"a*a", "a"}: false, {"a*b*c", "abbc"}: true, {"a*b*c", "acb"}: false, {"a?", "ab"}: false,
	} {
		if Match(pair[0], pair[1]) != want {
			t.Errorf("Match%q is not %t", pair, want)
		}
	}
}

// Any file gives a configuration or an error that names the file, and what Decode
// accepts, the library reads the same. The small parsers get the same text.
func FuzzParse(f *testing.F) {
	f.Add(string(FirstUse), "a*b")
	f.Add("servers: &s {a: {<<: [*s], command: ! x}}", "$${A} ${secret:a/b}")
	f.Add("all: {a: &a {x: [1, 'b']}, b: {<<: *a, y: [!!str 2]}}", "*a*")
	f.Fuzz(func(t *testing.T, text, other string) {
		if c, err := Parse("sluice.yaml", []byte(text)); err == nil && c.Policy == nil || err != nil && !strings.HasPrefix(err.Error(), "sluice.yaml:") {
			t.Fatalf("%+v, %v", c, err)
		}
		var ours, theirs struct {
			All map[string]map[string][]string `yaml:"all"`
		}
		if Decode("f", []byte(text), &ours) == nil && yaml.Unmarshal([]byte(text), &theirs) == nil && !nullWord.MatchString(text) {
			for name, lists := range theirs.All {
				for key, want := range lists {
					if got, set := ours.All[name][key]; set && !slices.Equal(got, want) || !set && plainKey.MatchString(name+key) {
						t.Fatalf("%s.%s is %q, and the library says %q", name, key, got, want)
					}
				}
			}
		}
		if back, err := Expand(Escape(other), nil); back != other || err != nil || Literal(Escape(other)) != other {
			t.Fatalf("escaped and expanded, it is %q (%v)", back, err)
		}
		if utf8.ValidString(text+" "+other) && len(other) < 100 {
			same := regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(other), `\*`, `.*`) + `$`)
			if Match(other, text) != same.MatchString(text) {
				t.Fatalf("Match is %t", Match(other, text))
			}
		}
	})
}

// Decode keeps a null in a list as text, and a key as it is spelled, where the library does neither.
var nullWord, plainKey = regexp.MustCompile(`(?i)~|null|!!binary`), regexp.MustCompile(`^[a-m]+$`)
