package pin

import (
	"sluice/internal/rawjson"
	"sluice/internal/signed"
)

// Kind says what sort of text a server puts before a model or a person.
type Kind string

// The kinds of item.
const (
	Tool         Kind = "tool"
	Prompt       Kind = "prompt"
	Instructions Kind = "instructions"
	App          Kind = "app" // an MCP App's page
)

// Item is one definition that a source offers.
type Item struct {
	Kind       Kind
	Name       string
	Definition rawjson.Value
	Hash       string
}

// NewItem hashes a definition, which must be valid JSON.
func NewItem(kind Kind, name string, definition rawjson.Value) Item {
	hashed := definition
	if kind == Tool {
		hashed = withoutDefaults(withoutSignature(definition))
	}
	return Item{kind, name, definition, rawjson.Digest("sluice/pin/v1 "+string(kind), hashed)}
}

// withoutSignature drops the one member that cannot be hashed, because it signs the hash.
func withoutSignature(tool rawjson.Value) rawjson.Value {
	if signed.Embedded(tool) == "" {
		return tool
	}
	return rawjson.Set(tool, nil, "_meta", signed.MetaKey)
}

// withoutDefaults drops what says no more than its absence would. SDKs differ
// in whether they spell these out, and change their minds between releases.
func withoutDefaults(tool rawjson.Value) rawjson.Value {
	for _, hint := range []struct{ parent, name, value string }{
		{"annotations", "readOnlyHint", "false"},
		{"annotations", "destructiveHint", "true"},
		{"annotations", "idempotentHint", "false"},
		{"annotations", "openWorldHint", "true"},
		{"execution", "taskSupport", `"forbidden"`},
	} {
		if v := string(rawjson.Get(tool, hint.parent, hint.name)); v == hint.value || v == "null" {
			tool = rawjson.Set(tool, nil, hint.parent, hint.name)
		}
	}
	for _, name := range []string{"annotations", "execution", "_meta"} {
		if v := rawjson.Get(tool, name); rawjson.IsNull(v) || v.Kind() == '{' && rawjson.IsEmpty(v) {
			tool = rawjson.Delete(tool, name)
		}
	}
	return tool
}

// key names an item within its source.
type key struct {
	kind Kind
	name string
}

func (i Item) key() key { return key{i.Kind, i.Name} }

// Label names an item as commands take it: SOURCE/TOOL, SOURCE/prompt:NAME,
// SOURCE/app:URI or SOURCE/instructions:.
func Label(source string, kind Kind, name string) string {
	return source + "/" + key{kind, name}.label()
}

func (k key) label() string {
	switch k.kind {
	case Tool:
		return k.name
	case Instructions:
		return "instructions:"
	}
	return string(k.kind) + ":" + k.name
}
