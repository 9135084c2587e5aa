package config

import (
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// shape is the part of JSON Schema that describes sluice.yaml.
type shape struct {
	Dialect    string            `json:"$schema,omitzero"`
	Title      string            `json:"title,omitzero"`
	Type       []string          `json:"type,omitzero"`
	Enum       []string          `json:"enum,omitzero"`
	Examples   []string          `json:"examples,omitzero"`
	Items      *shape            `json:"items,omitzero"`
	Properties map[string]*shape `json:"properties,omitzero"`
	// Others is false, or the shape of a map's values.
	Others jsontext.Value `json:"additionalProperties,omitzero"`
}

// JSONSchema describes the keys of sluice.yaml and the kinds of their values, for editors. Parse checks more.
func JSONSchema() []byte {
	s := shapeOf(reflect.TypeFor[Config](), "")
	s.Dialect, s.Title = "http://json-schema.org/draft-07/schema#", "sluice.yaml"
	text := s.json()
	if err := text.Indent(jsontext.WithIndent("  ")); err != nil {
		panic(err)
	}
	return append(text, '\n')
}

func (s *shape) json() jsontext.Value {
	text, err := json.Marshal(s, json.Deterministic(true))
	if err != nil {
		panic(err) // it is made of strings
	}
	return text
}

// choices returns the words that a type, or a field written as Type.Field, takes.
func choices(name string) string {
	return map[string]string{
		"Approvals.Form":   "local all none",
		"Auth.Grant":       "authorization_code client_credentials",
		"Label":            "private untrusted outbound",
		"Operation.Effect": "read local_change external_change destructive power",
		"Permission":       "chat:read chat:write vault:read vault:write secret:reveal secret:share",
		"Pins.Mode":        "first-use strict",
		"Policy.Default":   "ask deny allow",
		"Rule.Effect":      "allow ask deny",
		"Server.Type":      "stdio http streamable-http streamable_http streamableHttp sse",
	}[name]
}

func shapeOf(t reflect.Type, field string) *shape {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	// YAML reads 8080 and true as text wherever text is wanted.
	text := []string{"string", "number", "boolean", "null"}
	if words := choices(field) + choices(t.Name()); words != "" {
		return &shape{Enum: strings.Fields(words)}
	}
	switch t {
	case reflect.TypeFor[Network]():
		return &shape{Type: []string{"string", "array"}, Examples: []string{"none"}, Items: &shape{Type: []string{"string"}}}
	case reflect.TypeFor[Schema]():
		return &shape{Type: []string{"object"}}
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[yaml.Unmarshaler]()) {
		examples := map[string][]string{"Duration": {"45s", "30d"}, "Size": {"64MiB"}, "Rate": {"10/m"}, "Retention": {"30d", "forever"}}
		return &shape{Type: text, Examples: examples[t.Name()]}
	}
	switch t.Kind() {
	case reflect.String:
		return &shape{Type: text}
	case reflect.Bool:
		return &shape{Type: []string{"boolean"}}
	case reflect.Float64:
		return &shape{Type: []string{"number"}}
	case reflect.Slice:
		return &shape{Type: []string{"array", "null"}, Items: shapeOf(t.Elem(), "")}
	case reflect.Map:
		return &shape{Type: []string{"object", "null"}, Others: shapeOf(t.Elem(), "").json()}
	case reflect.Struct:
		s := &shape{Type: []string{"object", "null"}, Properties: map[string]*shape{}, Others: jsontext.Value("false")}
		for f := range t.Fields() {
			if key, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); key != "" && key != "-" {
				s.Properties[key] = shapeOf(f.Type, t.Name()+"."+f.Name)
			}
		}
		return s
	}
	return &shape{Type: []string{"integer"}}
}
