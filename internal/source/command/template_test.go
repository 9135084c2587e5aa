package command

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"sluice/internal/rawjson"
)

const twoValues = `{"properties":{"a":{},"b":{}},"required":["a"]}`

func TestUnsafeTemplatesAreRefused(t *testing.T) {
	for argv, want := range map[string]string{
		"{a}|{b}":                "program itself",
		"ls|{a}|{c}":             "not a property",
		"ls|{a}":                 `never uses the property "b"`,
		"ls|-{a}|{b}":            "option's name",
		"ls|-l{a}|{b}":           "option's name",
		"tail|-n|{b}|{a}":        "would shift",
		"sh|-c|echo {a}|{b}":     "as code",
		"sudo|bash|-ec|{a}|{b}":  "as code",
		"sh|-c|--|{a}|{b}":       "as code",
		"python3.12|-Ic|{a}|{b}": "as code",
		"node|-p|1+{a}|{b}":      "as code",
		"node|--eval={a}|{b}":    "as code",
		"perl|-ne|{a}|{b}":       "as code",
		"run.bat|{a}|{b}":        "as code",
	} {
		if _, err := parseTemplate(strings.Split(argv, "|"), rawjson.Value(twoValues)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", argv, err, want)
		}
	}
}

func TestAScriptsOwnOptionsTakeValues(t *testing.T) {
	for _, argv := range []string{"python3|tool.py|-c|{a}|{b}", "node|cli.js|-p|{a}|{b}", `sh|-c|echo "$1"|--|{a}|{b}`} {
		if _, err := parseTemplate(strings.Split(argv, "|"), rawjson.Value(twoValues)); err != nil {
			t.Errorf("%s: %v", argv, err)
		}
	}
}

func TestSchemasThatWouldCheckNothingAreRefused(t *testing.T) {
	for _, property := range []string{`{"patern":"^a$"}`, `{"pattern":"("}`, `{"type":"text"}`, `{"$ref":"other.json"}`} {
		if checkSchema(rawjson.Value(`{"properties":{"a":`+property+`}}`)) == nil {
			t.Errorf("took %s", property)
		}
	}
}

func TestAValueStaysOneArgumentAndNoOption(t *testing.T) {
	template, err := parseTemplate([]string{"docker", "{{end}} %{code} {print $1}", "--b={b}", "{a}{a}"}, rawjson.Value(twoValues))
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringOf(rapid.SampledFrom([]rune("- \n\x00'\"${}ab~é")))
		a, b := value.Draw(t, "a"), value.Draw(t, "b")
		argv, err := template.fill(rawjson.From(map[string]string{"a": a, "b": b}))
		if bad := strings.HasPrefix(a, "-") || strings.Contains(a+b, "\x00"); bad != (err != nil) {
			t.Fatalf("got %q, %v", argv, err)
		} else if !bad && !slices.Equal(argv, []string{"docker", "{{end}} %{code} {print $1}", "--b=" + b, a + a}) {
			t.Fatalf("got %q", argv)
		}
	})
}
