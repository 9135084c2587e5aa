package redact

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"sluice/internal/rawjson"
)

// A target is a string or a number with secrets in it.
type target struct {
	start, end int
	spans      []span
	name       bool // of a member
	// pointer is where it is, or empty if spelling that out would cost too much.
	pointer jsontext.Pointer
	style   int
}

// binary reports whether t is the base64 of an image, a sound or a binary resource.
func (t *target) binary() bool {
	list, rest, _ := strings.Cut(strings.TrimPrefix(string(t.pointer), "/"), "/")
	switch _, rest, _ = strings.Cut(rest, "/"); {
	case t.name:
	case list == "content":
		return rest == "data" || rest == "resource/blob"
	case list == "contents":
		return rest == "blob"
	case list == "messages":
		return rest == "content/data" || rest == "content/resource/blob"
	}
	return false
}

// A level is an array or object that is open at some place in a document.
type level struct {
	object bool
	count  int           // of the commas so far
	name   rawjson.Value // of the member, or nil before it
}

// targets assigns spans to the tokens of v that they touch. It reads no further than the last one.
func targets(v rawjson.Value, spans []span) (found []*target) {
	var room [8]level
	open := append(room[:0], level{}) // the document is as the one element of an array
	for i, budget := 0, 16*len(v); i < len(v) && len(spans) > 0; {
		start, in := i, &open[len(open)-1]
		switch i++; v[start] {
		case '"':
			i = rawjson.StringEnd(v, start)
		case '-', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9':
			i = skip(v, i, base64Char|dash|dot)
		case '{', '[':
			open = append(open, level{object: v[start] == '{'})
			continue
		case '}', ']':
			open = open[:max(len(open)-1, 1)]
			continue
		case ',':
			in.count, in.name = in.count+1, nil
			continue
		default:
			continue
		}
		name := in.object && in.name == nil
		if name {
			in.name = v[start:i]
		}
		n := 0
		for n < len(spans) && spans[n].start < i {
			n++
		}
		if n == 0 {
			continue
		}
		t := &target{start: start, end: i, name: name, spans: make([]span, 0, n)}
		for _, s := range spans[:n] {
			t.take(v, s)
		}
		if spans[n-1].end > i { // it goes on into the next token
			n--
		}
		if spans = spans[n:]; len(t.spans) == 0 {
			continue
		}
		if found = append(found, t); budget > 0 {
			t.pointer = pointer(open[1:])
			budget -= len(t.pointer)
		}
	}
	return found
}

func pointer(open []level) jsontext.Pointer {
	text := make([]byte, 0, 64)
	for _, l := range open {
		if name := rawjson.Unquote(l.name); !l.object {
			text = strconv.AppendInt(append(text, '/'), int64(l.count), 10)
		} else if bytes.ContainsAny(name, "~/") {
			text = append(text, jsontext.Pointer("").AppendToken(string(name))...)
		} else {
			text = append(append(text, '/'), name...)
		}
	}
	return jsontext.Pointer(text)
}

// take adds the part of s that lies in t, widened to whole characters.
func (t *target) take(v []byte, s span) {
	if v[t.start] != '"' {
		if s.start >= t.start && s.end <= t.end && !insideNumber(v, s) {
			t.spans = append(t.spans[:0], span{t.start, t.end, s.kind})
		}
		return
	}
	if t.name && (s.start < t.start || s.end > t.end) {
		return // a held JSON document gives nothing away by its names
	}
	floor := t.start + 1
	if len(t.spans) > 0 {
		floor = t.spans[len(t.spans)-1].end
	}
	if s.start, s.end = max(s.start, floor), min(s.end, t.end-1); s.start < s.end {
		s.start = charStart(v, floor, s.start)
		last := charStart(v, s.start, s.end-1)
		t.spans = append(t.spans, span{s.start, last + charLength(v, last), s.kind})
	}
}

// charStart returns where the character that v[at] is part of starts, given that one starts at i.
func charStart(v []byte, i, at int) int {
	const longest = len(`\ud83d\ude00`)
	// Go back to a byte that can be no part of an escape.
	for near := at; near > i; near-- {
		if c := v[near]; c < utf8.RuneSelf && c != '\\' && v[near-1] != '\\' && (!is(c, hex) || bytes.IndexByte(v[max(near-longest, i):near], '\\') < 0) {
			i = near
		}
	}
	for n := charLength(v, i); i+n <= at; n = charLength(v, i) {
		i += n
	}
	return i
}

// insideNumber reports whether s is only some of the digits of a number.
func insideNumber(v []byte, s span) bool {
	return skip(v[:s.end], s.start, digit) == s.end && (is(peek(v, s.start-1), digit|dot) || is(peek(v, s.end), digit))
}

// charLength returns how many bytes spell the character at v[i], inside a string.
func charLength(v []byte, i int) int {
	switch {
	case v[i] != '\\':
		_, n := utf8.DecodeRune(v[i:])
		return n
	case v[i+1] != 'u':
		return 2
	case peek(v, i+6) == '\\' && peek(v, i+7) == 'u' && utf16.DecodeRune(hexAt(v, i+2, 4), hexAt(v, i+8, 4)) != utf8.RuneError:
		return 12
	}
	return 6
}

// rewrite returns v with its targets masked, and the number of masks.
func rewrite(v rawjson.Value, found []*target) (rawjson.Value, int) {
	if len(found) == 0 {
		return v, 0
	}
	out, at, count, names := slices.Grow([]byte(nil), len(v)+len(v)/16+64), 0, 0, 0
	for _, t := range found {
		for _, s := range t.spans {
			if t.name && t.style == 0 { // two names in an object must differ
				names++
				s.kind += "-" + strconv.Itoa(names)
			}
			out, at = t.appendMask(append(out, v[at:s.start]...), v, s), s.end
		}
		count += len(t.spans)
	}
	return append(out, v[at:]...), count
}
