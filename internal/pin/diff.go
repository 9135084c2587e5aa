package pin

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// Edit is one place at which two definitions differ. Its text has hidden
// characters escaped, and is JSON once the parts of a side are joined.
type Edit struct {
	// Path leads to the place, such as inputSchema.required[0]. It is empty for the whole definition.
	Path string `json:"path"`
	Old  Side   `json:"old,omitzero"`
	New  Side   `json:"new,omitzero"`
}

// Side is a value, split around the part to highlight. The zero Side is an absent value.
type Side struct {
	Before  string `json:"before,omitzero"`
	Changed string `json:"changed,omitzero"`
	After   string `json:"after,omitzero"`
}

func (s Side) String() string { return s.Before + s.Changed + s.After }

// Edits returns every difference between the pinned definition and the offer.
func (c Change) Edits() []Edit {
	was, now := c.Pinned.Definition, c.Offered.Definition
	if c.Offered.Provenance != nil { // its claims are shown in words
		was, now = withoutSignature(was), withoutSignature(now)
	}
	return diff(nil, "", was, now)
}

func diff(edits []Edit, path string, was, now rawjson.Value) []Edit {
	switch {
	case was.Kind() == '{' && now.Kind() == '{':
		pairs := map[string][2]rawjson.Value{}
		for side, object := range []rawjson.Value{was, now} {
			for name, v := range rawjson.Members(object) {
				pair := pairs[string(name)]
				pair[side] = v
				pairs[string(name)] = pair
			}
		}
		for _, name := range slices.Sorted(maps.Keys(pairs)) {
			edits = diff(edits, member(path, name), pairs[name][0], pairs[name][1])
		}
		return edits
	case was.Kind() == '[' && now.Kind() == '[':
		a, b := slices.Collect(rawjson.Elements(was)), slices.Collect(rawjson.Elements(now))
		if len(a) == len(b) {
			for i := range a {
				edits = diff(edits, fmt.Sprintf("%s[%d]", path, i), a[i], b[i])
			}
			return edits
		}
	}
	if (len(was) == 0) == (len(now) == 0) && bytes.Equal(rawjson.Canonical(was), rawjson.Canonical(now)) {
		return edits
	}
	e := Edit{Path: path}
	e.Old, e.New = split(show(was), show(now))
	return append(edits, e)
}

func member(path, name string) string {
	odd := func(r rune) bool { return r > unicode.MaxASCII || r == '.' || outsideName(r) && r != '$' }
	if name == "" || strings.ContainsFunc(name, odd) {
		return path + "[" + visible.Line(string(rawjson.Quote(name))) + "]"
	}
	return strings.TrimPrefix(path+"."+name, ".")
}

// show keeps a short value on one line.
func show(v rawjson.Value) string {
	if len(v) == 0 {
		return ""
	}
	if v = rawjson.Canonical(v); len(v) <= 80 {
		return visible.Line(string(v))
	}
	return visible.JSON(v)
}

// split marks what lies between the start and the end that two texts share.
func split(was, now string) (Side, Side) {
	a, b := []rune(was), []rune(now)
	start, end := 0, 0
	for start < min(len(a), len(b)) && a[start] == b[start] {
		start++
	}
	for end < min(len(a), len(b))-start && a[len(a)-1-end] == b[len(b)-1-end] {
		end++
	}
	side := func(r []rune) Side {
		return Side{string(r[:start]), string(r[start : len(r)-end]), string(r[len(r)-end:])}
	}
	return side(a), side(b)
}

// Notes returns what a reviewer should know beside the edits, a line each and safe to print.
func (c Change) Notes() []string {
	var notes []string
	note := func(format string, args ...any) { notes = append(notes, visible.Line(fmt.Sprintf(format, args...))) }
	if now := c.Offered.Provenance; now != nil {
		note("signed by %s for %s (schema %s), version %s", now.Publisher, now.Server, now.Schema, now.Semver)
	}
	if was := c.Pinned.Provenance; was != nil {
		note("pinned from %s for %s (schema %s), version %s", was.Publisher, was.Server, was.Schema, was.Semver)
	}
	if c.Chain != "" {
		note("chain: %s", c.Chain)
	}
	if len(c.AddedScopes) > 0 {
		note("asks for more scopes: %s", strings.Join(c.AddedScopes, ", "))
	}
	if c.Partly {
		note("seen so far only by clients with the profiles %q", c.Profiles)
	}
	for _, hint := range c.Hints {
		note("hint: %s", hint)
	}
	return notes
}
