package code

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sluice/internal/policy"
	"sluice/internal/rawjson"
)

// signature declares a tool in TypeScript, which models read well and which costs fewer tokens than its schemas.
func signature(t *policy.Tool) string {
	heading := t.Source.Name + "/" + t.Name
	if t.ReadOnly {
		heading += " (read-only)"
	}
	if description := rawjson.Text(rawjson.Get(t.Definition, "description")); description != "" {
		heading += ": " + description
	}
	returns := "string"
	if output := rawjson.Get(t.Definition, "outputSchema"); output != nil {
		returns = typeScript(output)
	}
	return fmt.Sprintf("%s\ntools%s%s(args: %s): Promise<%s>",
		comment(heading), member(t.Source.Name), member(t.Name), typeScript(rawjson.Get(t.Definition, "inputSchema")), returns)
}

var identifier = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_$][\w$]*$`) })

func member(name string) string {
	if identifier().MatchString(name) {
		return "." + name
	}
	return "[" + string(rawjson.Quote(name)) + "]"
}

// comment keeps a server's text from passing for another tool's signature.
func comment(text string) string {
	return "/** " + strings.ReplaceAll(strings.Join(strings.Fields(text), " "), "*/", `*\/`) + " */"
}

func typeScript(schema rawjson.Value) string {
	t := &types{root: schema, visits: 2000, bytes: 1<<20 + 16*len(schema)}
	return t.of(schema)
}

// types writes the TypeScript type of a JSON Schema. What it cannot say is unknown.
type types struct {
	root rawjson.Value
	// open holds the references that are being followed. visits and bytes are how much
	// schema may still be read: references can loop, and can multiply.
	open          []string
	visits, bytes int
}

func (t *types) of(schema rawjson.Value) string {
	if t.visits, t.bytes = t.visits-1, t.bytes-len(schema); t.visits < 0 || t.bytes < 0 {
		return "unknown"
	}
	if ref := rawjson.Text(rawjson.Get(schema, "$ref")); ref != "" {
		if slices.Contains(t.open, ref) {
			return "unknown"
		}
		t.open = append(t.open, ref)
		defer func() { t.open = t.open[:len(t.open)-1] }()
		return t.of(rawjson.Get(t.root, strings.Split(ref, "/")[1:]...))
	}
	if constant := rawjson.Get(schema, "const"); constant != nil {
		return string(constant)
	}
	if values := each(rawjson.Get(schema, "enum"), func(v rawjson.Value) string { return string(v) }); values != nil {
		return union(values)
	}
	all := each(rawjson.Get(schema, "allOf"), t.of)
	if own := t.own(schema); own != "" {
		all = append(all, own)
	}
	if options := slices.Concat(each(rawjson.Get(schema, "anyOf"), t.of), each(rawjson.Get(schema, "oneOf"), t.of)); options != nil {
		all = append(all, union(options))
	}
	if all == nil {
		return "unknown"
	}
	return strings.Join(all, " & ")
}

// own is the type that a schema's type keyword gives, or "".
func (t *types) own(schema rawjson.Value) string {
	named := func(name string) string {
		switch {
		case name == "object" || name == "" && rawjson.Get(schema, "properties") != nil:
			return t.object(schema)
		case name == "array":
			return "Array<" + t.of(rawjson.Get(schema, "items")) + ">"
		case name == "integer":
			return "number"
		case name == "string" || name == "number" || name == "boolean" || name == "null":
			return name
		}
		return ""
	}
	var seen, several []string
	for _, name := range each(rawjson.Get(schema, "type"), rawjson.Text) {
		if slices.Contains(seen, name) {
			continue
		} else if own := named(name); own != "" {
			seen, several = append(seen, name), append(several, own)
		}
	}
	if several != nil {
		return union(several)
	}
	return named(rawjson.Text(rawjson.Get(schema, "type")))
}

func (t *types) object(schema rawjson.Value) string {
	required := map[string]bool{}
	for name := range rawjson.Elements(rawjson.Get(schema, "required")) {
		required[rawjson.Text(name)] = true
	}
	var fields []string
	for key, property := range rawjson.Members(rawjson.Get(schema, "properties")) {
		field := strings.Trim(member(string(key)), ".[]")
		if !required[string(key)] {
			field += "?"
		}
		field += ": " + t.of(property)
		note := rawjson.Unquote(rawjson.Get(property, "description"))
		for _, keyword := range []string{"default", "format", "minimum", "maximum"} {
			if v := rawjson.Get(property, keyword); !rawjson.IsNull(v) {
				note = fmt.Appendf(slices.Clip(note), " @%s %s", keyword, []byte(v))
			}
		}
		if len(note) > 0 {
			field = comment(string(note)) + " " + field
		}
		fields = append(fields, field)
	}
	if others := rawjson.Get(schema, "additionalProperties"); !rawjson.IsEmpty(others) {
		fields = append(fields, "[key: string]: "+t.of(others))
	} else if rawjson.Get(schema, "properties") == nil {
		return "object"
	}
	return "{" + strings.Join(fields, "; ") + "}"
}

func union(options []string) string {
	if options = slices.Compact(options); len(options) == 1 {
		return options[0]
	}
	return "(" + strings.Join(options, " | ") + ")"
}

func each(array rawjson.Value, f func(rawjson.Value) string) (out []string) {
	for v := range rawjson.Elements(array) {
		out = append(out, f(v))
	}
	return out
}
