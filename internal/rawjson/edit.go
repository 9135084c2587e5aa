package rawjson

import (
	"bytes"
	"slices"
)

// Set returns a copy of obj in which the member at path is v. An existing
// member keeps its place, a new one goes last, and missing objects on the way
// are made. A nil v deletes the member.
func Set(obj, v Value, path ...string) Value {
	name := path[0]
	m, found := find(obj, name)
	if len(path) > 1 {
		inner := obj[m.value:m.end]
		if v == nil && Get(inner, path[1:]...) == nil {
			return obj
		}
		v = Set(inner, v, path[1:]...)
	}
	switch {
	case v == nil:
		return Delete(obj, name)
	case found:
		return slices.Concat(obj[:m.value], v, obj[m.end:])
	}
	out := make([]byte, 0, len(obj)+len(name)+len(v)+6)
	if IsEmpty(obj) {
		out = append(out, '{')
	} else {
		out = append(append(out, obj[:bytes.LastIndexByte(obj, '}')]...), ',')
	}
	out = append(AppendQuote(out, name), ':')
	return append(append(out, v...), '}')
}

// Merge is Set for each member of a small patch, in one pass and one copy.
func Merge(obj, patch Value) Value {
	out := append(make([]byte, 0, len(obj)+len(patch)+2), '{')
	var replaced []int // where those members start in patch
	for m, ok := firstMember(obj); ok; m, ok = nextMember(obj, m.end) {
		value := obj[m.value:m.end]
		if p, found := find(patch, string(m.name)); found {
			value, replaced = patch[p.value:p.end], append(replaced, p.start)
		}
		out = append(append(append(out, obj[m.start:m.value]...), value...), ',')
	}
	for p, ok := firstMember(patch); ok; p, ok = nextMember(patch, p.end) {
		if !slices.Contains(replaced, p.start) {
			out = append(append(out, patch[p.start:p.end]...), ',')
		}
	}
	return append(bytes.TrimSuffix(out, []byte(",")), '}')
}

// Delete returns obj without the named members: obj itself if it has none of them.
func Delete(obj Value, names ...string) Value {
	var out []byte
	deleted, kept := false, 0
	first, ok := firstMember(obj)
	for m := first; ok; m, ok = nextMember(obj, m.end) {
		switch drop := slices.Contains(names, string(m.name)); {
		case drop && !deleted:
			deleted = true
			out = append(append(make([]byte, 0, len(obj)), '{'), obj[first.start:max(kept, first.start)]...)
		case drop:
		case !deleted:
			kept = m.end
		case len(out) > 1:
			out = append(append(out, ','), obj[m.start:m.end]...)
		default:
			out = append(out, obj[m.start:m.end]...)
		}
	}
	if !deleted {
		return obj
	}
	return append(out, '}')
}

// IsEmpty reports whether v has no members.
func IsEmpty(v Value) bool {
	i := space(v, 0)
	if i == len(v) || v[i] != '{' {
		return true
	}
	i = space(v, i+1)
	return i == len(v) || v[i] != '"'
}

// Array joins values into an array.
func Array(values []Value) Value { return AppendArray(nil, values) }

// AppendArray appends Array(values) to dst, and leaves room to close an object.
func AppendArray(dst []byte, values []Value) []byte {
	size := len("[]}")
	for _, v := range values {
		size += len(v) + 1
	}
	dst = append(slices.Grow(dst, size), '[')
	for i, v := range values {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(dst, v...)
	}
	return append(dst, ']')
}
