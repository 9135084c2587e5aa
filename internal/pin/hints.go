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

// mentions holds tools by the words that name them.
type mentions map[string][]*Summary

func mentionsOf(all []Summary) mentions {
	m := mentions{}
	for i, s := range all {
		if s.Kind != Tool {
			continue
		}
		words := []string{s.Source + "__" + s.Name, "mcp__" + s.Source + "__" + s.Name, s.Source + "/" + s.Name}
		// A tool called search or list shares its name with a word, so only its full name counts.
		if strings.ContainsFunc(s.Name, func(r rune) bool { return !unicode.IsLower(r) }) {
			words = append(words, s.Name)
		}
		for _, word := range words {
			m[word] = append(m[word], &all[i])
		}
	}
	return m
}

// others returns the tools that a word names, unless one of them is the source's own.
func (m mentions) others(source, word string) (labels []string) {
	for _, s := range m[word] {
		if s.Source == source {
			return nil
		}
		labels = append(labels, visible.Line(Label(s.Source, Tool, s.Name)))
	}
	return labels
}

// hints points out hidden characters, and text that names another source's tools.
func hints(c Change, known mentions) []string {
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
	for word := range words {
		named = append(named, known.others(c.Source, word)...)
	}
	named = slices.Compact(slices.Sorted(slices.Values(named)))

	var out []string
	if len(smuggled) > 0 {
		hidden = append(hidden, fmt.Sprintf("tags that spell %.500q", string(smuggled)))
	}
	if count > 0 {
		out = append(out, fmt.Sprintf("hidden characters (%d): %s", count, strings.Join(hidden, ", ")))
	}
	if len(named) > 0 {
		out = append(out, "names tools of another source: "+strings.Join(named[:min(len(named), mostHints)], ", "))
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
