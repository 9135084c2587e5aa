package schema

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
	// children holds the values that pointers have led through, by pointer and then by token.
	children map[string]map[string]rawjson.Value
}

// maxReferences bounds how deep references can lead.
const maxReferences = 5000

func newShaper(root rawjson.Value) *shaper {
	return &shaper{root: root, refs: map[string]*shape{}, declared: map[string]bool{}, children: map[string]map[string]rawjson.Value{}}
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
	pointer, err := url.PathUnescape(ref)
	tokens, target, end := strings.Split(pointer, "/"), b.root, len("#")
	for i := 1; i < len(tokens) && tokens[0] == "#" && target != nil; i++ {
		target, end = b.child(pointer[:end], target, tokens[i]), end+len("/")+len(tokens[i])
	}
	if err != nil || tokens[0] != "#" || target == nil || len(b.refs) == maxReferences {
		b.unbounded = true
		return s
	}
	b.refs[ref] = s
	b.fill(s, target)
	return s
}

// child returns a member or element of the value at a pointer, which it reads only once.
func (b *shaper) child(pointer string, v rawjson.Value, token string) rawjson.Value {
	children := b.children[pointer]
	if children == nil {
		children = map[string]rawjson.Value{}
		for name, member := range rawjson.Members(v) {
			children[string(name)] = member
		}
		for element := range rawjson.Elements(v) {
			children[strconv.Itoa(len(children))] = element
		}
		b.children[pointer] = children
	}
	return children[strings.ReplaceAll(strings.ReplaceAll(token, "~1", "/"), "~0", "~")]
}
