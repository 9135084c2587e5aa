package schema

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"sluice/internal/rawjson"
)

// A schema can branch so that checking takes time exponential in the depth of
// the arguments. A step is one subschema applied to one value, or to each
// stepBytes of a longer one.
const (
	baseSteps    = 100_000
	stepsPerByte = 16
	stepBytes    = 64
	maxHops      = 64 // from subschema to subschema, without going into the value
)

type walker struct {
	steps    int
	circular bool  // the schema refers to itself without end, and so says nothing
	twin     error // a key that differs only by case from a property
	err      error
}

func (s *Schema) walk(v rawjson.Value) (w walker, fits bool) {
	w.steps = baseSteps + stepsPerByte*len(v)
	fits = w.walk(s.shape, s.shape, v, 0)
	return w, fits
}

// walk reports whether v is sure to fit s. It visits every subschema that
// might apply, whatever the answer, and sets w.err if that takes too long.
// top is the schema of v as a whole, from which s is some hops away.
func (w *walker) walk(top, s *shape, v rawjson.Value, hops int) bool {
	if w.circular = w.circular || hops > maxHops; s == nil || w.circular && hops > 0 {
		return true
	}
	if w.steps -= 1 + len(v)/stepBytes; w.steps < 0 {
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
		fits = w.object(top, s, v) && fits
	case kind == '[' && (s.items != nil || s.maybeInside != nil):
		for e := range rawjson.Elements(v) {
			fits = w.inside(s, s.items, e) && fits
		}
	}
	for _, l := range s.limits {
		fits = fits && l.holds(kind, v)
	}
	for _, sub := range s.all {
		fits = w.walk(top, sub, v, hops+1) && fits
	}
	some := s.any == nil
	for _, sub := range s.any {
		some = w.walk(top, sub, v, hops+1) || some
	}
	for _, sub := range s.maybe {
		w.walk(top, sub, v, hops+1)
	}
	return fits && some
}

func (w *walker) object(top, s *shape, v rawjson.Value) bool {
	fits, missing := true, len(s.required)
	for name, member := range rawjson.Members(v) {
		sub := s.rest
		if i := slices.IndexFunc(s.properties, func(p property) bool { return bytes.Equal(p.name, name) }); i >= 0 {
			sub = s.properties[i].shape
		} else if i = slices.IndexFunc(s.properties, func(p property) bool { return bytes.EqualFold(p.name, name) }); i >= 0 && w.twin == nil && len(step([]*shape{top}, string(name))) == 0 {
			w.twin = fmt.Errorf("the argument %.64q differs only by case from the tool's %.64q; use that spelling", name, s.properties[i].name)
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
		w.walk(sub, sub, v, 0)
	}
	return w.walk(s, s, v, 0)
}

func (l bound) holds(kind byte, v rawjson.Value) bool {
	n, sure := int64(0), true
	switch {
	case kind != l.kind:
		return kind != '.' || l.kind != '0'
	case kind == '0':
		n, sure = rawjson.Int(v)
	case kind == '"':
		n = int64(utf8.RuneCount(rawjson.Unquote(v)))
	default:
		for range rawjson.Elements(v) {
			n++
		}
	}
	return sure && (n == l.n || l.upper == (n < l.n))
}

// kindOfValue is v.Kind, but '.' for a number that is not written as an integer.
func kindOfValue(v rawjson.Value) byte {
	kind := byte(v.Kind())
	if kind == '0' && bytes.ContainsAny(v, ".eE") {
		return '.'
	}
	return kind
}
