package policy

import (
	"bytes"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"sluice/internal/rawjson"
)

// shape is what can be told of a JSON Schema without decoding the arguments.
// One walk over them finds case twins, vouches for the usual call, and bounds
// the work that the full validator could be made to do. A nil shape takes anything.
type shape struct {
	partial bool // it has keywords that only the full validator knows

	kinds  []byte // as kindOfValue gives them; nil for any
	enum   []rawjson.Value
	limits []bound

	describesMembers bool // it has properties, if only an empty set
	properties       []property
	required         []string
	rest             *shape // additionalProperties
	items            *shape

	all, any []*shape
	// These may apply to the value itself, or to its members and elements.
	maybe, maybeInside []*shape
}

// A bound limits an integer, or the length of a string or array.
type bound struct {
	kind  byte
	n     int64
	upper bool
}

type property struct {
	name  []byte
	shape *shape
}

type shaper struct {
	root      rawjson.Value
	refs      map[string]*shape
	declared  map[string]bool
	unbounded bool // a reference was not followed
}

func (b *shaper) shape(raw rawjson.Value) *shape {
	if raw == nil || rawjson.IsTrue(raw) {
		return nil
	}
	s := new(shape)
	b.fill(s, raw)
	return s
}

func (b *shaper) fill(s *shape, raw rawjson.Value) {
	s.partial = raw.Kind() != '{' && !rawjson.IsTrue(raw)
	for keyword, v := range rawjson.Members(raw) {
		switch keyword := string(keyword); keyword {
		case "type":
			for _, name := range oneOrMany(v) {
				s.kinds = append(s.kinds, map[string]string{
					"object": "{", "array": "[", "string": `"`, "boolean": "tf", "null": "n", "integer": "0", "number": "0.",
				}[rawjson.Text(name)]...)
			}
		case "enum":
			s.enum = slices.AppendSeq([]rawjson.Value{}, rawjson.Elements(v))
		case "const":
			s.all = append(s.all, &shape{enum: []rawjson.Value{v}})
		case "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems":
			n, ok := rawjson.Int(v)
			kind := map[string]byte{"imum": '0', "Length": '"', "Items": '['}[keyword[len("min"):]]
			s.partial, s.limits = s.partial || !ok, append(s.limits, bound{kind, n, strings.HasPrefix(keyword, "max")})
		case "properties":
			s.describesMembers = true
			for name, sub := range rawjson.Members(v) {
				b.declared[string(name)] = true
				s.properties = append(s.properties, property{name, b.shape(sub)})
			}
		case "required":
			for name := range rawjson.Elements(v) {
				s.required = append(s.required, rawjson.Text(name))
			}
		case "additionalProperties":
			s.rest = b.shape(v)
		case "allOf":
			s.all = append(s.all, b.shapes(v)...)
		case "anyOf":
			s.any = b.shapes(v)
		case "$ref":
			s.all = append(s.all, b.follow(rawjson.Text(v)))
		case "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "unevaluatedProperties", "propertyNames":
			if keyword == "items" && v.Kind() != '[' {
				s.items = b.shape(v)
			} else {
				s.partial, s.maybeInside = true, append(s.maybeInside, b.shapes(v)...)
			}
		case "oneOf", "not", "if", "then", "else":
			s.partial, s.maybe = true, append(s.maybe, b.shapes(v)...)
		case "dependentSchemas", "dependencies":
			for _, sub := range rawjson.Members(v) {
				s.partial, s.maybe = true, append(s.maybe, b.shape(sub))
			}
		case "patternProperties":
			for _, sub := range rawjson.Members(v) {
				s.partial, s.maybeInside = true, append(s.maybeInside, b.shape(sub))
			}
		case "$dynamicRef", "$recursiveRef":
			s.partial, b.unbounded = true, true
		case "$id": // below the root, it changes what a pointer means
			b.unbounded = b.unbounded || len(raw) < len(b.root) && bytes.Contains(raw, []byte(`"$ref"`))
		case "$schema", "$defs", "definitions", "$comment", "title", "description", "default", "examples", "format", "deprecated", "readOnly", "writeOnly":
		default:
			s.partial = s.partial || !strings.HasPrefix(keyword, "x-")
		}
	}
}

func oneOrMany(v rawjson.Value) []rawjson.Value {
	if v.Kind() == '[' {
		return slices.Collect(rawjson.Elements(v))
	}
	return []rawjson.Value{v}
}

func (b *shaper) shapes(v rawjson.Value) (shapes []*shape) {
	for _, sub := range oneOrMany(v) {
		shapes = append(shapes, b.shape(sub))
	}
	return shapes
}

// follow returns the shape that a $ref points to within the schema.
func (b *shaper) follow(ref string) *shape {
	if s := b.refs[ref]; s != nil {
		return s
	}
	s := new(shape)
	b.refs[ref] = s
	pointer, err := url.PathUnescape(ref)
	tokens, target := strings.Split(pointer, "/"), b.root
	for _, token := range tokens[1:] {
		if i, err := strconv.ParseUint(token, 10, 31); err == nil && target.Kind() == '[' && int(i) < len(oneOrMany(target)) {
			target = oneOrMany(target)[i]
		} else {
			target = rawjson.Get(target, strings.NewReplacer("~1", "/", "~0", "~").Replace(token))
		}
	}
	if err != nil || tokens[0] != "#" || target == nil {
		b.unbounded = true
		return s
	}
	b.fill(s, target)
	return s
}

// at returns the shapes that may describe the value at a path. A nil one says nothing of it.
func (s *shape) at(path []string) []*shape {
	shapes := []*shape{s}
	for _, name := range path {
		shapes = step(shapes, name)
	}
	return shapes
}

// step goes one member further than shapes.
func step(shapes []*shape, name string) (next []*shape) {
	for _, s := range shapes {
		described := false
		for _, b := range s.branches(nil) {
			described = described || b.describesMembers || b.kinds != nil && !slices.Contains(b.kinds, '{')
			for _, p := range b.properties {
				if string(p.name) == name {
					next = append(next, p.shape)
				}
			}
		}
		if !described {
			next = append(next, nil) // a map with keys of the caller's choosing
		}
	}
	return next
}

// branches adds s, and the shapes that may apply to the same value, to seen.
func (s *shape) branches(seen []*shape) []*shape {
	if s == nil || slices.Contains(seen, s) {
		return seen
	}
	seen = append(seen, s)
	for _, sub := range slices.Concat(s.all, s.any, s.maybe) {
		seen = sub.branches(seen)
	}
	return seen
}
