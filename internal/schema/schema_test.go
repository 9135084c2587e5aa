package schema

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"

	"sluice/internal/rawjson"
	"sluice/internal/sluicetest/seed"
)

func TestMain(m *testing.M) { seed.Main(m) }

// check is Check, for which a schema that cannot be used refuses nothing.
func check(schema, args string) error {
	if err := New(rawjson.Value(schema)).Check(rawjson.Value(args)); !errors.Is(err, ErrUnusable) {
		return err
	}
	return nil
}

func TestCheck(t *testing.T) {
	one := func(schema string) string { return `{"type":"object","properties":{"v":` + schema + `}}` }
	const draft7 = `{"$schema":"http://json-schema.org/draft-07/schema#",`
	tree := `{"$ref":"#/$defs/n","$defs":{"n":{"properties":{"amount":{"type":"integer"},"kids":{"items":{"$ref":"#/$defs/n"}}}}}}`
	for _, c := range []struct{ schema, args, want string }{
		{`{"properties":{"city":{"type":"string"}},"required":["city"]}`, `{"city":"Oslo"}`, ``},
		{`{"properties":{"city":{"type":"string"}},"required":["city"]}`, `{}`, `missing property 'city'`},
		{`{"additionalProperties":false}`, `{"x":1}`, `'x' not allowed`},
		{one(`{"type":"integer"}`), `{"v":1.0}`, ``},
		{one(`{"type":"integer"}`), `{"v":"hunter2"}`, `args.v: got string, want integer`},
		{one(`{"maximum":9007199254740992}`), `{"v":9007199254740993}`, `over the maximum of 9007199254740992`},
		{one(`{"exclusiveMinimum":0.25}`), `{"v":0}`, `more than 0.25`},
		{one(`{"multipleOf":0.01}`), `{"v":19.99}`, ``},
		{one(`{"maximum":1}`), `{"v":1e99999999}`, `too large`},
		{one(`{"pattern":"^a"}`), `{"v":"hunter2"}`, `pattern`},
		{one(`{"enum":["a"]}`), `{"v":"hunter2"}`, `must be 'a'`},
		{one(`{"pattern":"^(?!x)","maxLength":1}`), `{"v":"ab"}`, `maxLength`},
		{draft7 + `"properties":{"format":{"format":"email","minLength":1}}}`, `{"format":"x"}`, ``},
		{draft7 + `"properties":{"v":{"items":[{"type":"string"}]}}}`, `{"v":[1]}`, `args.v.0`},
		{one(`{"items":[{"type":"string"}],"maxItems":1}`), `{"v":["a",1]}`, `maxItems`},
		{one(`{"type":"str"}`), `{"v":1}`, ``},
		{one(`{"type":"str"}`), `{"V":1}`, `only by case`},
		{`{"$ref":"#"}`, `{}`, ``},
		{`{"allOf":[{"$ref":"#"},{"$ref":"#"}],"minProperties":0}`, `{}`, ``},
		{`{"$ref":"#/$defs/a~1b/anyOf/1","$defs":{"a/b":{"anyOf":[{},{"required":["x"]}]}}}`, `{}`, `missing property 'x'`},
		{tree, `{"kids":[{"kids":[{"amount":1}]}]}`, ``},
		{tree, `{"kids":[{"kids":[{"amount":1,"Amount":500}]}]}`, `only by case`},
		{tree, `{"kid\u017f":[]}`, `only by case`},
		{one(`{"oneOf":[{"type":"null"},{"properties":{"a":{}}}]}`), `{"v":{"A":1}}`, `only by case`},
		{one(`{"anyOf":[{"properties":{"id":{}}},{"properties":{"ID":{}}}]}`), `{"v":{"ID":1}}`, ``},
		{one(`{"additionalProperties":{"type":"string"}}`), `{"v":{"http_proxy":"","HTTP_PROXY":""}}`, ``},
		{`{"anyOf":[{"items":{"$ref":"#"}},{"items":{"$ref":"#"}}]}`, strings.Repeat(`[`, 20) + `"` + strings.Repeat("x", 1<<17) + `"` + strings.Repeat(`]`, 20), `too much work`},
		{`{"oneOf":[{"properties":{"a":{"$ref":"#"}}},{"properties":{"a":{"$ref":"#"}}}]}`, strings.Repeat(`{"a":`, 99) + `1` + strings.Repeat(`}`, 99), `too much work`},
	} {
		err := check(c.schema, c.args)
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s on %s: got %v, want %q", c.schema, c.args, err, c.want)
		}
	}
}

func TestReferencesAreNeverFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a schema was fetched") }))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`false`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, address := range []string{server.URL, "file://" + filepath.ToSlash(file)} {
		for _, keyword := range []string{"$ref", "$schema"} {
			if err := check(fmt.Sprintf(`{%q:%q,"minProperties":0}`, keyword, address), `{}`); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestTheShortcutAgreesWithTheValidator(t *testing.T) {
	var schema, value func(t *rapid.T, depth int) string
	pick := func(t *rapid.T, from ...string) string { return rapid.SampledFrom(from).Draw(t, "choice") }
	fill := func(t *rapid.T, text string, with func(*rapid.T, int) string, depth int) string {
		for strings.Contains(text, "@") {
			text = strings.Replace(text, "@", with(t, depth-1), 1)
		}
		return text
	}
	value = func(t *rapid.T, depth int) string {
		if depth == 0 || rapid.Bool().Draw(t, "plain") {
			return pick(t, `1`, `1.0`, `2.5`, `-3`, `7`, `"a"`, `"\u0061"`, `""`, `"éé"`, `null`, `true`, `{}`, `[]`)
		}
		return fill(t, pick(t, `{"a":@}`, `{"a":@,"b":@}`, `{"c":@}`, `[@]`, `[@,@]`), value, depth)
	}
	schema = func(t *rapid.T, depth int) string {
		if depth == 0 {
			return pick(t, `true`, `false`, `{}`, `{"type":"integer"}`, `{"type":"string"}`)
		}
		parts := rapid.SliceOfNDistinct(rapid.SampledFrom([]string{
			`"type":"object"`, `"type":["number","null"]`, `"type":"integer"`, `"type":"array"`, `"enum":[1,"a",null]`, `"const":7`,
			`"minimum":1`, `"maximum":2`, `"maximum":2.4`, `"minLength":2`, `"maxLength":1`, `"minItems":2`, `"maxItems":1`, `"required":["a","b"]`, `"required":["a"]`,
			`"properties":{"a":@,"b":@}`, `"additionalProperties":@`, `"items":@`, `"prefixItems":[@]`, `"anyOf":[@,@]`, `"allOf":[@,@]`, `"oneOf":[@,@]`, `"not":@`,
		}), 0, 3, func(part string) string { return strings.Split(part, ":")[0] }).Draw(t, "keywords")
		return fill(t, "{"+strings.Join(parts, ",")+"}", schema, depth)
	}
	rapid.Check(t, func(t *rapid.T) {
		text := schema(t, 3)
		doc, _ := jsonschema.UnmarshalJSON(strings.NewReader(text))
		c := jsonschema.NewCompiler()
		if err := c.AddResource("test:///s", doc); err != nil {
			t.Fatal(err)
		}
		reference, checked := c.MustCompile("test:///s"), New(rawjson.Value(text))
		for range 20 {
			args := []byte(value(t, 2))
			instance, _ := jsonschema.UnmarshalJSON(bytes.NewReader(args))
			if got, want := checked.Check(args), reference.Validate(instance); (got == nil) != (want == nil) {
				t.Fatalf("%s on %s: got %v, want %v", text, args, got, want)
			}
		}
	})
}
