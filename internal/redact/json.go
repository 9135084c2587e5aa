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
	path := strings.Split(string(t.pointer), "/")
	if t.name || len(path) < 4 {
		return false
	}
	rest := strings.Join(path[3:], "/")
	switch path[1] {
	case "content":
		return rest == "data" || rest == "resource/blob"
	case "contents":
		return rest == "blob"
	case "messages":
		return rest == "content/data" || rest == "content/resource/blob"
	}
	return false
}

// targets assigns spans to the tokens of v that they touch.
func targets(v rawjson.Value, spans []span) (found []*target) {
	if len(spans) == 0 {
		return nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(v), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for budget := 16 * len(v); len(spans) > 0; {
		var token jsontext.Value
		var err error
		if kind := dec.PeekKind(); kind == '"' || kind == '0' {
			token, err = dec.ReadValue()
		} else {
			_, err = dec.ReadToken()
		}
		if err != nil { // the end, since v is valid
			break
		}
		end := int(dec.InputOffset())
		if len(token) == 0 || spans[0].start >= end {
			continue
		}
		parent, count := dec.StackIndex(dec.StackDepth())
		t := &target{start: end - len(token), end: end, name: parent == '{' && count%2 == 1}
		for ; len(spans) > 0 && spans[0].start < end; spans = spans[1:] {
			if t.take(v, spans[0]); spans[0].end > end {
				break
			}
		}
		if len(t.spans) > 0 {
			if budget > 0 {
				t.pointer = dec.StackPointer()
				budget -= len(t.pointer)
			}
			found = append(found, t)
		}
	}
	return found
}

// take adds the part of s that lies in t, widened to whole characters.
func (t *target) take(v []byte, s span) {
	if v[t.start] != '"' {
		if s.start >= t.start && s.end <= t.end && !insideNumber(v, s) {
			t.spans = []span{{t.start, t.end, s.kind}}
		}
		return
	}
	if t.name && (s.start < t.start || s.end > t.end) {
		return // a held JSON document gives nothing away by its names
	}
	i := t.start + 1
	if len(t.spans) > 0 {
		i = t.spans[len(t.spans)-1].end
	}
	// Skip ahead to a byte that can be no part of an escape.
	for near := min(s.start, t.end-1); near > i; near-- {
		if c := v[near]; c < utf8.RuneSelf && c != '\\' && !is(c, hex) && v[near-1] != '\\' {
			i = near
		}
	}
	for s.end = min(s.end, t.end-1); i < s.end && i+charLength(v, i) <= s.start; {
		i += charLength(v, i)
	}
	for s.start = i; i < s.end; {
		i += charLength(v, i)
	}
	if s.end = i; s.start < s.end {
		t.spans = append(t.spans, s)
	}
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
	out, at, count, names := slices.Grow([]byte(nil), len(v)), 0, 0, 0
	for _, t := range found {
		for _, s := range t.spans {
			mask := t.mask(v, s)
			if t.name && t.style == 0 { // two names in an object must differ
				names++
				mask = Mask(s.kind + "-" + strconv.Itoa(names))
			}
			out, at = append(append(out, v[at:s.start]...), mask...), s.end
			count++
		}
	}
	return append(out, v[at:]...), count
}
