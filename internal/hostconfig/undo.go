package hostconfig

import (
	"slices"

	"sluice/internal/rawjson"
)

// Undone reverses some edits in a later text of the file, and keeps the changes made since.
func (f *File) Undone(text []byte, edits []Edit) ([]byte, error) {
	later := File{Raw: text, path: f.path}
	var undo []Edit
	var err error
	if len(edits) > 0 {
		if _, later.Value, err = f.parse(text); err != nil {
			return nil, err
		}
	}
	for _, e := range edits {
		if later.At(e.Path) == nil {
			e.Path = later.renamed(e, edits, undo)
		}
		now := later.At(e.Path)
		switch entry := ToSluice(e.After) != nil; {
		case now == nil, entry && ToSluice(now) == nil: // the user removed or replaced it
		case entry && e.Before == nil:
			undo = append(undo, Edit{e.Path, now, nil})
		default:
			undo = append(undo, Edit{e.Path, now, revert(e.Path[len(e.Path)-1], e.Before, e.After, now)})
		}
	}
	if len(undo) == 0 {
		return text, nil
	}
	return later.Edited(undo...)
}

// renamed returns where an edit's entry is under a new name that no other edit has, or else its old path.
func (f *File) renamed(e Edit, edits, undone []Edit) []string {
	link := ToSluice(e.After)
	if link == nil || e.Before == nil {
		return e.Path
	}
	parent := slices.Clip(e.Path[:len(e.Path)-1])
	for name, v := range rawjson.Members(f.At(parent)) {
		path := append(parent, string(name))
		at := func(o Edit) bool { return slices.Equal(o.Path, path) }
		if now := ToSluice(v); now != nil && *now == *link && !slices.ContainsFunc(edits, at) && !slices.ContainsFunc(undone, at) {
			return path
		}
	}
	return e.Path
}

// revert takes the change from before to after out of now.
func revert(name string, before, after, now rawjson.Value) rawjson.Value {
	switch {
	case same(before, after):
		return now
	case same(after, now):
		return before
	case isObject(now) && (before == nil || isObject(before)) && (after == nil || isObject(after)):
		for _, key := range names(before, after) {
			now = with(now, revert(key, rawjson.Get(before, key), rawjson.Get(after, key), rawjson.Get(now, key)), []string{key})
		}
		return now
	case isArray(now) && name != "args" && name != "command": // a set, to which we only added
		was, added := texts(before), texts(after)
		return rawjson.Array(slices.DeleteFunc(slices.Collect(rawjson.Elements(now)), func(v rawjson.Value) bool {
			return slices.Contains(added, rawjson.Text(v)) && !slices.Contains(was, rawjson.Text(v))
		}))
	}
	return before
}
