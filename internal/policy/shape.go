package policy

import (
	"bytes"
	"errors"
	"fmt"
	"math"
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

	kinds    []byte // as kindOfValue gives them; nil for any
	enum     []rawjson.Value
	min, max int64 // of an integer
	bounded  bool

	describesMembers bool // it has properties, if only an empty set
	properties       []property
	required         []string
	rest             *shape // additionalProperties
	items            *shape

	all, any []*shape
	// These may apply to the value itself, or to its members and elements.
	maybe, maybeInside []*shape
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
	s.partial, s.min, s.max = raw.Kind() != '{' && !rawjson.IsTrue(raw), math.MinInt64, math.MaxInt64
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
		case "minimum", "maximum":
			n, ok := rawjson.Int(v)
			if s.bounded, s.partial = true, s.partial || !ok; keyword == "minimum" {
				s.min = n
			} else {
				s.max = n
			}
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

// A schema can branch so that checking takes time exponential in the depth of
// the arguments. A step is one subschema applied to one value.
const (
	baseSteps    = 100_000
	stepsPerByte = 16
	maxHops      = 64 // from subschema to subschema, without going into the value
)

type walker struct {
	steps int
	err   error
}

// walk reports whether v is sure to fit s. It visits every subschema that
// might apply, whatever the answer, and sets w.err if the call must be refused.
func (w *walker) walk(s *shape, v rawjson.Value, hops int) bool {
	if s == nil || hops > maxHops { // a schema that only refers to itself says nothing
		return true
	}
	if w.steps--; w.steps < 0 {
		w.err = errors.New("the arguments take too much work to check against the tool's schema; nest them less deeply")
	}
	if w.err != nil {
		return false
	}
	kind := kindOfValue(v)
	fits := !s.partial && (s.kinds == nil || slices.Contains(s.kinds, kind)) &&
		(s.enum == nil || slices.ContainsFunc(s.enum, func(choice rawjson.Value) bool { return bytes.Equal(choice, v) }))
	switch {
	case kind == '{':
		fits = w.object(s, v) && fits
	case kind == '[' && (s.items != nil || s.maybeInside != nil):
		for e := range rawjson.Elements(v) {
			fits = w.inside(s, s.items, e) && fits
		}
	case s.bounded && (kind == '0' || kind == '.'):
		n, ok := rawjson.Int(v)
		fits = fits && ok && s.min <= n && n <= s.max
	}
	for _, sub := range s.all {
		fits = w.walk(sub, v, hops+1) && fits
	}
	some := s.any == nil
	for _, sub := range s.any {
		some = w.walk(sub, v, hops+1) || some
	}
	for _, sub := range s.maybe {
		w.walk(sub, v, hops+1)
	}
	return fits && some
}

func (w *walker) object(s *shape, v rawjson.Value) bool {
	fits, missing := true, len(s.required)
	for name, member := range rawjson.Members(v) {
		sub := s.rest
		if i := slices.IndexFunc(s.properties, func(p property) bool { return bytes.Equal(p.name, name) }); i >= 0 {
			sub = s.properties[i].shape
		} else if i = slices.IndexFunc(s.properties, func(p property) bool { return bytes.EqualFold(p.name, name) }); i >= 0 {
			w.err = fmt.Errorf("the argument %.64q differs only by case from the tool's %.64q; use that spelling", name, s.properties[i].name)
		}
		if slices.Contains(s.required, string(name)) {
			missing--
		}
		fits = w.inside(s, sub, member) && fits
	}
	return fits && missing == 0
}

func (w *walker) inside(parent, s *shape, v rawjson.Value) bool {
	for _, sub := range parent.maybeInside {
		w.walk(sub, v, 0)
	}
	return w.walk(s, v, 0)
}

// kindOfValue is v.Kind, but '.' for a number that is not written as an integer.
func kindOfValue(v rawjson.Value) byte {
	kind := byte(v.Kind())
	if kind == '0' && bytes.ContainsAny(v, ".eE") {
		return '.'
	}
	return kind
}
