package rawjson

import "bytes"

// member locates one name and value inside an object's bytes.
type member struct {
	name              []byte
	start, value, end int
}

func find(obj Value, name string) (member, bool) {
	m, ok := firstMember(obj)
	for ok && string(m.name) != name {
		m, ok = nextMember(obj, m.end)
	}
	return m, ok
}

func firstMember(obj Value) (member, bool) {
	i := space(obj, 0)
	if i == len(obj) || obj[i] != '{' {
		return member{}, false
	}
	return memberAt(obj, space(obj, i+1))
}

func nextMember(obj Value, end int) (member, bool) {
	i := space(obj, end)
	if i == len(obj) || obj[i] != ',' {
		return member{}, false
	}
	return memberAt(obj, space(obj, i+1))
}

func memberAt(obj Value, i int) (member, bool) {
	if i == len(obj) || obj[i] != '"' {
		return member{}, false
	}
	nameEnd := StringEnd(obj, i)
	colon := space(obj, nameEnd)
	if colon == len(obj) {
		return member{}, false
	}
	value := space(obj, colon+1)
	return member{Unquote(obj[i:nameEnd]), i, value, skip(obj, value)}, true
}

func space(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\n' || b[i] == '\t' || b[i] == '\r') {
		i++
	}
	return i
}

// skip returns the offset just past the value that starts at i.
func skip(b []byte, i int) int {
	if i == len(b) {
		return i
	}
	switch b[i] {
	case '"':
		return StringEnd(b, i)
	case '{', '[':
		end, _ := skipNested(b, i)
		return end
	}
	for i++; i < len(b) && b[i] > ' ' && b[i] != ',' && b[i] != '}' && b[i] != ']'; {
		i++
	}
	return i
}

// skipNested skips an array or object, and also tells how deep it went.
func skipNested(b []byte, i int) (end, deepest int) {
	for depth := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			i = StringEnd(b, i) - 1
		case '{', '[':
			depth++
			deepest = max(deepest, depth)
		case '}', ']':
			if depth--; depth == 0 {
				return i + 1, deepest
			}
		}
	}
	return len(b), deepest
}

// StringEnd returns the offset just past the string whose opening quote is at i.
func StringEnd(b []byte, i int) int {
	for i++; ; i++ {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return len(b)
		}
		i += n
		slashes := 0
		for b[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i + 1
		}
	}
}
