package config

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

var reference = pattern(`\$?\$\{(?:secret:([^}]+)|(?:env:)?([A-Za-z_]\w*)(:-[^}]*)?)\}`)

// Expand fills in ${NAME}, ${env:NAME}, ${NAME:-default} and, through secret,
// ${secret:VAULT/KEY}. $${…} stands for the text ${…}. What is filled in is
// not searched again.
func Expand(text string, secret func(ref string) (string, error)) (string, error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	var failure error
	expanded := reference().ReplaceAllStringFunc(text, func(match string) string {
		m := reference().FindStringSubmatch(match)
		value, set := os.LookupEnv(m[2])
		var err error
		switch {
		case strings.HasPrefix(match, "$$"):
			return match[1:]
		case m[1] != "" && secret == nil:
			err = fmt.Errorf("%s cannot be used here; put it in env or headers", match)
		case m[1] != "":
			value, err = secret(m[1])
		case value == "" && m[3] != "":
			value = m[3][len(":-"):]
		case !set:
			err = fmt.Errorf("the variable %s is not set; set it, or write ${%[1]s:-default}", m[2])
		}
		failure = errors.Join(failure, err)
		return value
	})
	return expanded, failure
}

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
