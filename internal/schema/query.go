package schema

import (
	"slices"

	"sluice/internal/rawjson"
)

// Empty reports whether the schema is absent or `true`.
func (s *Schema) Empty() bool { return s.shape == nil }

// Declares reports whether the schema has a property of this name, at any depth.
func (s *Schema) Declares(name string) bool { return s.declared[name] }

// Lacks reports whether the last step of a path is the first that the schema has no property for.
func (s *Schema) Lacks(path []string) bool {
	shapes := s.shape.at(path[:len(path)-1])
	return len(shapes) > 0 && len(step(shapes, path[len(path)-1])) == 0
}

// MayHold reports whether the schema leaves room for a text at a path.
func (s *Schema) MayHold(path []string, text string) bool {
	shapes := s.shape.at(path)
	return len(shapes) == 0 || slices.ContainsFunc(shapes, func(s *shape) bool {
		return s == nil || (s.kinds == nil || slices.Contains(s.kinds, '"')) &&
			(s.enum == nil || slices.ContainsFunc(s.enum, func(v rawjson.Value) bool { return rawjson.Text(v) == text }))
	})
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
