package config

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

func TestSchemaIsCurrent(t *testing.T) {
	committed, err := os.ReadFile("../../packaging/sluice.schema.json")
	if err != nil || !bytes.Equal(committed, JSONSchema()) {
		t.Fatal("run `go run ./cmd/sluice schema > packaging/sluice.schema.json`", err)
	}
}

func TestSchemaAgreesWithParse(t *testing.T) {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(JSONSchema()))
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("schema.json", doc) != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")
	validate := func(text []byte) error {
		var v any
		if err := yaml.Unmarshal(text, &v); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(v)
	}

	pages, _ := filepath.Glob("../../docs/*.md")
	examples := [][]byte{FirstUse}
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, m := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(text, -1) {
			if _, err := Parse(page, m[1]); err == nil { // the others are fragments, or other files
				examples = append(examples, m[1])
			}
		}
	}
	if len(examples) < 10 {
		t.Fatalf("only %d examples were found", len(examples))
	}
	for _, example := range examples {
		if err := validate(example); err != nil {
			t.Errorf("%v in:\n%s", err, example)
		}
	}
	for _, bad := range []string{"server: {}", "servers: {a: {comand: x}}", "pins: {mode: loose}", "servers: {a: {command: x, args: y}}", "http: {rate: fast}"} {
		if _, err := Parse("", []byte(bad)); err == nil || validate([]byte(bad)) == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}
