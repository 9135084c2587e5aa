package pin

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"

	"sluice/internal/rawjson"
	"sluice/internal/visible"
)

// mostHints bounds each kind of hint, which a definition could otherwise flood.
const mostHints = 8

// hints points out hidden characters, and text that names another source's tools.
func hints(c Change, known []Summary) []string {
	var hidden, named []string
	var count int
	var smuggled []rune
	words := map[string]bool{}
	for text := range texts(c.Offered.Definition) {
		for _, r := range text {
			if !visible.Hidden(r) || strings.ContainsRune("\n\r\t", r) {
				continue
			}
			count++
			if r >= 0xE0020 && r <= 0xE007E { // tag characters mirror ASCII, and models read them
				smuggled = append(smuggled, r-0xE0000)
			} else if name := fmt.Sprintf("%U", r); len(hidden) < mostHints && !slices.Contains(hidden, name) {
				hidden = append(hidden, name)
			}
		}
		for word := range strings.FieldsFuncSeq(text, outsideName) {
			words[strings.TrimRight(word, ".")] = true
		}
	}
	own := map[string]bool{c.Name: true}
	for _, s := range known {
		if s.Source == c.Source {
			own[s.Name] = true
		}
	}
	for _, s := range known {
		// A tool called search or list shares its name with a word, so only its full name counts.
		bare := words[s.Name] && !own[s.Name] && strings.ContainsFunc(s.Name, func(r rune) bool { return !unicode.IsLower(r) })
		full := words[s.Source+"__"+s.Name] || words["mcp__"+s.Source+"__"+s.Name] || words[s.Source+"/"+s.Name]
		if s.Source != c.Source && s.Kind == Tool && (bare || full) && len(named) < mostHints {
			named = append(named, visible.Line(Label(s.Source, Tool, s.Name)))
		}
	}

	var out []string
	if len(smuggled) > 0 {
		hidden = append(hidden, fmt.Sprintf("tags that spell %.500q", string(smuggled)))
	}
	if count > 0 {
		out = append(out, fmt.Sprintf("hidden characters (%d): %s", count, strings.Join(hidden, ", ")))
	}
	if len(named) > 0 {
		out = append(out, "names tools of another source: "+strings.Join(named, ", "))
	}
	return out
}

func outsideName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-./", r)
}

// texts yields every string in v, member names too.
func texts(v rawjson.Value) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; i < len(v); i++ {
			if v[i] == '"' {
				end := rawjson.StringEnd(v, i)
				if !yield(rawjson.Text(v[i:end])) {
					return
				}
				i = end - 1
			}
		}
	}
}
