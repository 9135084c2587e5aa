package mcp

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"sluice/internal/rawjson"
)

// The HTTP headers of MCP.
const (
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderSession     = "Mcp-Session-Id"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
)

// NameMember returns the member of params that names what a method acts on, or "".
// Modern HTTP mirrors it in Mcp-Name.
func NameMember(method string) string {
	switch method {
	case "tools/call", "prompts/get":
		return "name"
	case "resources/read":
		return "uri"
	case "tasks/get", "tasks/update", "tasks/cancel", "tasks/result":
		return "taskId"
	}
	return ""
}

const base64Open, base64Close = "=?base64?", "?="

// EncodeHeader returns text in a form that is safe as a header's value.
func EncodeHeader(text string) string {
	wrapped := strings.HasPrefix(text, base64Open) && strings.HasSuffix(text, base64Close)
	if wrapped || text != strings.TrimSpace(text) || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return base64Open + base64.StdEncoding.EncodeToString([]byte(text)) + base64Close
	}
	return text
}

// HeaderEquals reports whether a header's value, once decoded, is text.
func HeaderEquals(header, text string) bool {
	inner, opened := strings.CutPrefix(header, base64Open)
	if inner, closed := strings.CutSuffix(inner, base64Close); opened && closed {
		decoded, err := base64.StdEncoding.Strict().DecodeString(inner)
		return err == nil && string(decoded) == text
	}
	return header == text
}

// Mirror is an argument that modern HTTP repeats in an Mcp-Param header.
type Mirror struct {
	// Header is the name after the prefix.
	Header string
	Path   []string
}

// Mirrors finds the x-mcp-header marks in a tool's input schema.
func Mirrors(schema rawjson.Value) ([]Mirror, error) {
	if !strings.Contains(string(schema), "x-mcp-header") {
		return nil, nil
	}
	found := map[string]Mirror{}
	err := findMirrors(schema, nil, true, found)
	return slices.SortedFunc(maps.Values(found), func(a, b Mirror) int { return strings.Compare(a.Header, b.Header) }), err
}

// findMirrors adds to mirrors, by header in lower case.
func findMirrors(schema rawjson.Value, path []string, reachable bool, mirrors map[string]Mirror) error {
	for element := range rawjson.Elements(schema) {
		if err := findMirrors(element, nil, false, mirrors); err != nil {
			return err
		}
	}
	for keyword, value := range rawjson.Members(schema) {
		var err error
		switch string(keyword) {
		case "x-mcp-header":
			header := rawjson.Text(value)
			_, taken := mirrors[strings.ToLower(header)]
			plain := slices.Contains([]string{"string", "integer", "boolean"}, rawjson.Text(rawjson.Get(schema, "type")))
			if !reachable || len(path) == 0 || taken || !plain || !httpguts.ValidHeaderFieldName(header) {
				return fmt.Errorf("x-mcp-header %s is not a distinct header name on a string, integer or boolean property", value)
			}
			mirrors[strings.ToLower(header)] = Mirror{header, path}
		case "properties":
			for name, property := range rawjson.Members(value) {
				if err == nil {
					err = findMirrors(property, append(slices.Clip(path), string(name)), reachable, mirrors)
				}
			}
		case "default", "const", "enum", "examples": // data, not schemas
		default:
			err = findMirrors(value, nil, false, mirrors)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Text returns what the header must say for these arguments, and whether it is sent at all.
func (m Mirror) Text(args rawjson.Value) (string, bool) {
	switch v := rawjson.Get(args, m.Path...); {
	case rawjson.IsNull(v):
		return "", false
	case v[0] == '"':
		return rawjson.Text(v), true
	default:
		return string(rawjson.Canonical(v)), true
	}
}

// Check compares a host's Mcp-Param headers, keyed in lower case without the prefix, with its arguments.
func (m Mirror) Check(headers map[string]string, args rawjson.Value) error {
	want, wanted := m.Text(args)
	got, sent := headers[strings.ToLower(m.Header)]
	if rawjson.Get(args, m.Path...).Kind() == '0' && rawjson.Check([]byte(got)) == nil {
		got = string(rawjson.Canonical(rawjson.Value(got)))
	}
	if wanted != sent || !HeaderEquals(got, want) {
		return Errorf(HeaderMismatch, "the header %s%s must equal the argument %s", HeaderParamPrefix, m.Header, strings.Join(m.Path, "."))
	}
	return nil
}
