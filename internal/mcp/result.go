package mcp

import (
	"slices"
	"strings"

	"sluice/internal/rawjson"
)

// Empty is the empty object.
var Empty = rawjson.Value(`{}`)

// TextResult is a tool result of one text block.
func TextResult(text string) rawjson.Value {
	return append(rawjson.AppendQuote([]byte(`{"content":[{"type":"text","text":`), text), "}]}"...)
}

// JSONResult is a tool result that holds an object, both as text and as structured content.
func JSONResult(object rawjson.Value) rawjson.Value {
	text := TextResult(string(object))
	return slices.Concat(text[:len(text)-1], []byte(`,"structuredContent":`), object, []byte("}"))
}

// Failure marks a tool result as an error that the model can act on.
func Failure(result rawjson.Value) rawjson.Value {
	return rawjson.Set(result, rawjson.Value("true"), "isError")
}

// Failed reports whether a tool result is marked as an error.
func Failed(result rawjson.Value) bool { return rawjson.IsTrue(rawjson.Get(result, "isError")) }

// ResultText joins the text blocks of a tool result.
func ResultText(result rawjson.Value) string {
	var texts []string
	for block := range rawjson.Elements(rawjson.Get(result, "content")) {
		if text := rawjson.Get(block, "text"); text != nil {
			texts = append(texts, rawjson.Text(text))
		}
	}
	return strings.Join(texts, "\n")
}
