// Package visible makes untrusted text safe to show a person: control,
// invisible and direction-changing characters appear as escapes.
package visible

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"sluice/internal/rawjson"
)

// Hidden reports whether a reader would not see r, or a terminal would obey it.
func Hidden(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7F
	}
	return !unicode.IsPrint(r) || r == '\u2800' || // the blank Braille cell
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// Line returns s on one line, with hidden characters as \uXXXX.
func Line(s string) string { return escape(s, "") }

// Text is Line, but keeps line feeds and tabs.
func Text(s string) string { return escape(s, "\n\t") }

// JSON returns v indented, with hidden characters escaped. It is still the same JSON value.
// One that is both deep and wide stays on one line: indenting would make it hundreds of times larger.
func JSON(v rawjson.Value) string {
	out := v.Clone()
	if out.Compact() != nil || indentation(out) > 1<<20+16*len(out) || out.Indent(jsontext.WithIndent("  ")) != nil {
		return Line(string(out))
	}
	return Text(string(out))
}

// indentation returns about how many spaces indenting valid JSON would add.
func indentation(v rawjson.Value) (spaces int) {
	for i, depth := 0, 0; i < len(v); i++ {
		switch v[i] {
		case '"':
			i = rawjson.StringEnd(v, i) - 1
		case '[', '{':
			depth++
			spaces += 2 * depth
		case ']', '}':
			depth--
			spaces += 2 * depth
		case ',':
			spaces += 2 * depth
		}
	}
	return spaces
}

func escape(s, keep string) string {
	hide := func(r rune) bool { return Hidden(r) && !strings.ContainsRune(keep, r) }
	if utf8.ValidString(s) && !strings.ContainsFunc(s, hide) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		if !hide(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
