package hostconfig

import (
	"bytes"
	"fmt"
	"slices"

	"sluice/internal/rawjson"
)

// Edit changes the value at a path. Nil stands for no value.
type Edit struct {
	Path   []string      `json:"path"`
	Before rawjson.Value `json:"before,omitzero"`
	After  rawjson.Value `json:"after,omitzero"`
}

// Edited returns the file's text with the edits made, once it has read it back.
func (f *File) Edited(edits ...Edit) ([]byte, error) {
	doc, _, err := f.parse(f.Raw)
	if err != nil {
		return nil, err
	}
	want, err := f.applied(f.Value, edits, 0)
	if err != nil {
		return nil, err
	}
	if err := patch(doc, nil, f.Value, want); err != nil {
		return nil, fmt.Errorf("%s: %w", f.path, err)
	}
	text := doc.text()
	if _, got, err := f.parse(text); err != nil || !same(got, want) {
		return nil, fmt.Errorf("%s is laid out in a way that Sluice cannot edit safely, and was left as it is", f.path)
	}
	if bytes.HasPrefix(f.Raw, []byte(bom)) {
		text = append([]byte(bom), text...)
	}
	return text, nil
}

// applied returns v, which is depth keys into the file, with the edits made. It copies each object once.
func (f *File) applied(v rawjson.Value, edits []Edit, depth int) (_ rawjson.Value, err error) {
	if i := slices.IndexFunc(edits, func(e Edit) bool { return len(e.Path) == depth }); i >= 0 {
		if v, err = f.applied(v, edits[:i], depth); err != nil {
			return nil, err
		} else if !same(v, edits[i].Before) {
			return nil, fmt.Errorf("another program changed %s in %s meanwhile; try again", edits[i].Path[depth-1], f.path)
		}
		return f.applied(edits[i].After, edits[i+1:], depth)
	} else if len(edits) == 0 {
		return v, nil
	}
	was, order, below := members(v), names(v), map[string][]Edit{}
	for _, e := range edits {
		name := e.Path[depth]
		if was[name] == nil && below[name] == nil {
			order = append(order, name)
		}
		below[name] = append(below[name], e)
	}
	obj := append(make([]byte, 0, len(v)), '{')
	for _, name := range order {
		if member, err := f.applied(was[name], below[name], depth+1); err != nil {
			return nil, err
		} else if member != nil {
			obj = append(append(append(rawjson.AppendQuote(obj, name), ':'), member...), ',')
		}
	}
	return append(bytes.TrimSuffix(obj, []byte(",")), '}'), nil
}

// with returns obj with v at path, or with nothing there if v is nil.
func with(obj, v rawjson.Value, path []string) rawjson.Value {
	if len(path) > 1 {
		v = with(rawjson.Get(obj, path[0]), v, path[1:])
	}
	if !isObject(obj) {
		obj = rawjson.Value("{}")
	}
	if v == nil {
		return rawjson.Delete(obj, path[0])
	}
	return rawjson.Set(obj, v, path[0])
}

// patch makes the smallest changes that turn from into to.
func patch(doc document, path []string, from, to rawjson.Value) error {
	if bytes.Equal(from, to) {
		return nil
	}
	if !isObject(from) || !isObject(to) || len(path) > 0 && rawjson.IsEmpty(to) {
		if same(from, to) {
			return nil
		}
		return doc.set(path, to)
	}
	// Additions come first, so that an object is never empty on the way.
	was, now := members(from), members(to)
	for _, name := range names(to, from) {
		if err := patch(doc, append(slices.Clip(path), name), was[name], now[name]); err != nil {
			return err
		}
	}
	return nil
}

func isObject(v rawjson.Value) bool { return len(v) > 0 && v[0] == '{' }

func isArray(v rawjson.Value) bool { return len(v) > 0 && v[0] == '[' }

func same(a, b rawjson.Value) bool {
	return bytes.Equal(a, b) || a != nil && b != nil && bytes.Equal(rawjson.Canonical(a), rawjson.Canonical(b))
}

func members(obj rawjson.Value) map[string]rawjson.Value {
	all := map[string]rawjson.Value{}
	for name, v := range rawjson.Members(obj) {
		all[string(name)] = v
	}
	return all
}

// names lists the members of some objects in order, once each.
func names(objects ...rawjson.Value) (all []string) {
	seen := map[string]bool{}
	for _, obj := range objects {
		for name := range rawjson.Members(obj) {
			if !seen[string(name)] {
				seen[string(name)], all = true, append(all, string(name))
			}
		}
	}
	return all
}
