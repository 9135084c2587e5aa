// Package redact masks secrets in whatever leaves Sluice: the values that it
// holds, well-known token formats, and values under plainly secret names.
//
// It searches bytes as they are, without parsing them. JSON is parsed only
// once something is found, to put each mask inside a string.
package redact

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"sluice/internal/rawjson"
)

// marker is in every mask, and in no ordinary text.
const marker = "sluice:" + "REDACTED"

// Mask returns the text that stands for a secret of some kind.
func Mask(kind string) string { return string(appendMask(nil, kind)) }

func appendMask(out []byte, kind string) []byte {
	return append(append(append(out, "["+marker+":"...), kind...), ']')
}

// A span is a secret's place in a text.
type span struct {
	start, end int
	kind       string
}

// Redactor masks secrets. It never changes, and is safe for concurrent use.
type Redactor struct{ held *matcher }

// New returns a Redactor that knows these values, except the short and the common.
func New(values []string) *Redactor { return new(Redactor).With(values) }

// With returns a Redactor that knows more values. It costs far less than New of them all.
func (r *Redactor) With(values []string) *Redactor {
	var patterns []string
	for _, value := range values {
		for _, part := range parts(value) {
			patterns = appendForms(patterns, part)
		}
	}
	return &Redactor{r.held.with(patterns)}
}

// find returns the secrets in text, in order and apart.
func (r *Redactor) find(text []byte) []span {
	v := unescaped(text)
	defer v.release()
	spans := append(v.findByRule(), v.search(r.held)...)
	if len(spans) < 2 {
		return spans
	}
	if byStart := func(a, b span) int { return cmp.Compare(a.start, b.start) }; !slices.IsSortedFunc(spans, byStart) {
		slices.SortStableFunc(spans, byStart)
	}
	merged := spans[:1]
	for _, s := range spans[1:] {
		if last := &merged[len(merged)-1]; s.start < last.end {
			last.end = max(last.end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// Text returns text with its secrets masked, and how many masks that took.
// With none, it returns text itself.
func (r *Redactor) Text(text []byte) ([]byte, int) {
	spans := r.find(text)
	if len(spans) == 0 {
		return text, 0
	}
	out, at := make([]byte, 0, len(text)), 0
	for _, s := range spans {
		out = appendMask(append(out, text[at:s.start]...), s.kind)
		at = s.end
	}
	return append(out, text[at:]...), len(spans)
}

// JSON is Text for a JSON value, which stays valid.
func (r *Redactor) JSON(v rawjson.Value) (rawjson.Value, int) {
	return rewrite(v, targets(v, r.find(v)))
}

// Result is JSON for the result of any MCP method. It leaves binary blocks
// alone, and keeps structured content valid against outputSchema, which may be nil.
func (r *Redactor) Result(result, outputSchema rawjson.Value) (rawjson.Value, int) {
	found := slices.DeleteFunc(targets(result, r.find(result)), (*target).binary)
	if len(found) > 0 && len(outputSchema) > 0 {
		return rewriteWithin(outputSchema, result, found)
	}
	return rewrite(result, found)
}

// The errors of CheckArgs.
var (
	ErrHeld = errors.New("the arguments contain a secret that Sluice holds, which must not be sent to a tool")
	ErrMask = errors.New("the arguments contain a mask that Sluice put in place of a secret, and writing it back would destroy the real value; change only the parts without a mask")
)

var masks = sync.OnceValue(func() *matcher {
	return (*matcher)(nil).with(append(appendForms(nil, marker), fillers...))
})

// CheckArgs returns ErrHeld if args contain a held value, or else ErrMask if they contain a mask.
func (r *Redactor) CheckArgs(args rawjson.Value) error {
	v := unescaped(args)
	defer v.release()
	if spans := v.search(r.held); len(spans) > 0 && slices.ContainsFunc(spans, func(s span) bool { return !insideNumber(args, s) }) {
		return ErrHeld
	}
	if len(v.search(masks())) > 0 {
		return ErrMask
	}
	return nil
}
