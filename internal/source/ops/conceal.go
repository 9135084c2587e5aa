package ops

import (
	"slices"
	"strings"

	"sluice/internal/rawjson"
)

// secretNames are NostrHost's. Its node leaves redaction to the adapter, and
// counts on a wider rule than the gate's, which applies afterwards as well.
const secretNames = "password passwd pwd secret token private_key privkey nsec api_key apikey session cookie authorization"

func mentionsSecret(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(strings.Fields(secretNames), func(name string) bool { return strings.Contains(text, name) })
}

// conceal replaces the scalars that sit under a secret name, directly or in a list.
func conceal(v rawjson.Value, tool string, secret bool) rawjson.Value {
	switch v.Kind() {
	case '{':
		out := []byte{'{'}
		for name, value := range rawjson.Members(v) {
			if len(out) > 1 {
				out = append(out, ',')
			}
			page := strings.HasPrefix(tool, "nsite.") && value.Kind() == '"' && (string(name) == "content" || string(name) == "title")
			out = append(append(rawjson.AppendQuote(out, name), ':'), conceal(value, tool, page || mentionsSecret(string(name)))...)
		}
		return append(out, '}')
	case '[':
		var elements []rawjson.Value
		for element := range rawjson.Elements(v) {
			elements = append(elements, conceal(element, tool, secret))
		}
		return rawjson.Array(elements)
	}
	if secret {
		return rawjson.Value(`"[REDACTED]"`)
	}
	return v
}
