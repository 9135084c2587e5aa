package command

import (
	"strings"
	"testing"

	"sluice/internal/rawjson"
)

const twoValues = `{"properties":{"a":{},"b":{}},"required":["a"]}`

func TestUnsafeTemplatesAreRefused(t *testing.T) {
	for argv, want := range map[string]string{
		"{a}|{b}":                         "program itself",
		"ls|{a}|{c}":                      "not a property",
		"ls|{a}":                          `never uses the property "b"`,
		"ls|-{a}|{b}":                     "option's name",
		"ls|-l{a}|{b}":                    "option's name",
		"tail|-n|{b}|{a}":                 "would shift",
		"sh|-c|echo {a}|{b}":              "as code",
		"sudo|bash|-ec|{a}|{b}":           "as code",
		"fish|-C|cd|-c|{a}|{b}":           "as code",
		"sh|-c|--|{a}|{b}":                "as code",
		"bash|-c|-eo|pipefail|{a}|{b}":    "as code",
		"${NO_SUCH_SHELL:-sh}|-c|{a}|{b}": "as code",
		"python3.12|-Ic|{a}|{b}":          "as code",
		"node|-p|1+{a}|{b}":               "as code",
		"node|--eval={a}|{b}":             "as code",
		"perl|-ne|{a}|{b}":                "as code",
		"run.bat|{a}|{b}":                 "as code",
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
	for _, property := range []string{`{"patern":"^a$"}`, `{"pattern":"("}`, `{"type":"text"}`, `{"$ref":"other.json"}`, `{"anyOf":[{"not":{"patern":"a"}}]}`, `{"$defs":{"b":{"maxlength":1}}}`} {
		if checkSchema(rawjson.Value(`{"properties":{"a":`+property+`}}`)) == nil {
			t.Errorf("took %s", property)
		}
	}
}

func TestANumberIsPassedAsWhatWasChecked(t *testing.T) {
	template, err := parseTemplate([]string{"tail", "--lines={a}", "{b}"}, rawjson.Value(twoValues))
	if err != nil {
		t.Fatal(err)
	}
	for number, want := range map[string]string{"10e-1": "1", "100.0": "100", "0.25": "0.25", "9007199254740993": "9007199254740993",
		"2500000000000000000000": "2500000000000000000000", "0.0000001": "0.0000001", "10000e-14": "1e-10"} {
		if argv, err := template.fill(rawjson.Value(`{"a":` + number + `}`)); err != nil || argv[1] != "--lines="+want {
			t.Errorf("%s gave %q, %v", number, argv, err)
		}
	}
}
