package schema

import (
	"bytes"
	"testing"

	"sluice/internal/rawjson"
)

// FuzzShortcut holds the walk over raw bytes to the full validator.
func FuzzShortcut(f *testing.F) {
	f.Add(`{"type":"object","required":["a"],"properties":{"a":{"type":["integer","null"],"minimum":1,"maximum":9}},"additionalProperties":false}`, `{"a":5}`)
	f.Add(`{"$ref":"#/$defs/n","$defs":{"n":{"items":{"$ref":"#/$defs/n"},"maxItems":2,"minLength":1}}}`, `[["\u00e9"],1.50e1]`)
	f.Add(`{"anyOf":[{"enum":[1,"a"]},{"const":0.1}],"allOf":[{"$ref":"#/anyOf/0"}],"x-note":1}`, `1`)
	f.Add(`{"$schema":"http://json-schema.org/draft-07/schema#","definitions":{"a~b":true},"oneOf":[{"not":{}}],"$id":"a:b"}`, `9007199254740993.0`)
	f.Fuzz(func(t *testing.T, schema, args string) {
		value := rawjson.Value(bytes.TrimSpace([]byte(args)))
		if rawjson.Check([]byte(schema)) != nil || rawjson.Check([]byte(args)) != nil {
			return
		}
		s := New(bytes.TrimSpace([]byte(schema)))
		if w, fits := s.walk(value); fits && w.err == nil && !w.circular {
			if invalid, _ := validate(s.full, value); invalid != nil {
				t.Fatalf("the shortcut lets %s pass %s: %v", args, schema, invalid)
			}
		}
	})
}
