package config

import "strings"

// Escape returns the text that Expand turns into text.
func Escape(text string) string { return reference().ReplaceAllString(text, "$$$0") }

// Literal returns what Expand leaves of a text apart from its references.
func Literal(text string) string {
	return reference().ReplaceAllStringFunc(text, func(match string) string {
		if strings.HasPrefix(match, "$$") {
			return match[1:]
		}
		return ""
	})
}
