package redact

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"sluice/internal/mcp"
	"sluice/internal/rawjson"
	"sluice/internal/schema"
)

// fillers take the place of a mask where a schema limits a string's length or alphabet.
var fillers = []string{"sluice" + "redacted", "SLUICE" + "REDACTED", "5101" + "30007334"}

// Style 0 is the mask. Then comes each filler at the secret's length, and each again around its punctuation.
const lastStyle = 6

func (t *target) appendMask(out, v []byte, s span) []byte {
	switch number := v[t.start] != '"'; {
	case number && t.style == 0:
		return append(appendMask(append(out, '"'), s.kind), '"')
	case t.style == 0:
		return appendMask(out, s.kind)
	case number:
		return append(out, fill(fillers[2], string(v[s.start:s.end]), false)...)
	}
	secret := rawjson.Text(slices.Concat([]byte(`"`), v[s.start:s.end], []byte(`"`)))
	filler, shaped := fillers[(t.style-1)%len(fillers)], t.style > len(fillers)
	prefix := tokenPrefix(secret)
	return append(out, prefix+escaped(fill(filler, secret[len(prefix):], shaped))...)
}

func fill(filler, secret string, shaped bool) string {
	n := -1
	return strings.Map(func(r rune) rune {
		if shaped && strings.ContainsRune("-_.:/@ ", r) {
			n = -1
			return r
		}
		n++
		return rune(filler[n%len(filler)])
	}, secret)
}

// rewriteWithin is rewrite, with masks that the schema of the structured content accepts.
func rewriteWithin(outputSchema, result rawjson.Value, found []*target) (rawjson.Value, int) {
	const content = jsontext.Pointer("/structuredContent")
	structured := func(t *target) bool { return t.pointer == "" || content.Contains(t.pointer) }
	if !slices.ContainsFunc(found, structured) {
		return rewrite(result, found)
	}
	s := schema.New(outputSchema)
	faults := func(result rawjson.Value) map[jsontext.Pointer]bool {
		return s.Faults(content, rawjson.Get(result, "structuredContent"))
	}
	before := faults(result) // the server's own, which are not ours to mend
	for round := 0; ; round++ {
		out, count := rewrite(result, found)
		after := faults(out)
		for at := range before {
			delete(after, at)
		}
		if len(after) == 0 {
			return out, count
		}
		if round == lastStyle {
			return withheld(out), count
		}
		found = slices.DeleteFunc(found, func(t *target) bool {
			if !structured(t) || !after[t.pointer] && (!t.name || !after[t.pointer.Parent()]) {
				return false
			}
			t.style++
			// A value that the schema spells out, as in an enum, is no secret.
			return !t.name && result[t.start] == '"' && bytes.Contains(outputSchema, result[t.start:t.end])
		})
	}
}

// withheld turns a result into an error, the one kind that needs no structured content.
func withheld(result rawjson.Value) rawjson.Value {
	note := mcp.TextResult("The call ran, but Sluice withheld its structured content: it holds a secret, and the tool's output schema allows no mask there.")
	blocks := slices.AppendSeq(slices.Collect(rawjson.Elements(rawjson.Get(result, "content"))), rawjson.Elements(rawjson.Get(note, "content")))
	return mcp.Failure(rawjson.Set(rawjson.Delete(result, "structuredContent"), rawjson.Array(blocks), "content"))
}
