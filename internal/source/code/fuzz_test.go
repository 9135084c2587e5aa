package code

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// FuzzFind drives the search, and the signature of any definition that a server may list.
func FuzzFind(f *testing.F) {
	f.Add("listIssues", `{"description":"a */ b","inputSchema":{"type":["object","null"],"properties":{"a*/":{"const":"*/"},"b":{"default":"*/","enum":[{"a":1}]}}}}`)
	f.Add("İ/读\n", `{"outputSchema":{"$ref":"#/d","d":{"type":"array","items":{"anyOf":[{"$ref":"#/d"},{"additionalProperties":{"type":"integer"}}]}}}}`)
	// What is left without comments and strings is all that a model would take for declarations.
	text := regexp.MustCompile(`(?s)/\*\*.*?\*/|"(\\.|[^"\\])*"`)
	f.Fuzz(func(t *testing.T, name, definition string) {
		if name == "" || rawjson.Check([]byte(definition)) != nil {
			return
		}
		wanted := tool("s", name, strings.TrimSpace(definition))
		if found := search([]*policy.Tool{tool("s", name+"_more", definition), wanted}, name); len(found) == 0 || found[0] != wanted {
			t.Error("a tool does not come first for its own name")
		}
		if split := words(name); slices.Contains(split, "") || !slices.Equal(words(name+"_"+name), slices.Concat(split, split)) {
			t.Errorf("the words are %q", split)
		}
		got := signature(wanted)
		bare := text.ReplaceAllString(got, "")
		if strings.Count(bare, "(args: ") != 1 || strings.ContainsAny(bare, `"/*`) || strings.Count(bare, "{") != strings.Count(bare, "}") {
			t.Errorf("the signature is %s", got)
		}
		if len(got) > 4<<20+200*len(definition)+20*len(name) {
			t.Errorf("the signature has %d bytes", len(got))
		}
	})
}
