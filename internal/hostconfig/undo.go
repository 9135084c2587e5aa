package hostconfig

import (
	"slices"

	"sluice/internal/rawjson"
)

// Undo returns the edit that reverses e in a file that may have changed since,
// and keeps those changes. It returns false if nothing of e is left.
func (f *File) Undo(e Edit) (Edit, bool) {
	now := rawjson.Get(f.Value, e.Path...)
	undo := Edit{Path: e.Path, Before: now}
	switch entry := ToSluice(e.After) != nil; {
	case now == nil, entry && ToSluice(now) == nil: // the user removed or replaced it
		return undo, false
	case entry && e.Before == nil:
	default:
		undo.After = revert(e.Path[len(e.Path)-1], e.Before, e.After, now)
	}
	return undo, !same(now, undo.After)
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
