package command

import (
	"bytes"
	"sync"
	"unicode/utf8"
)

// margin is how much is read past the limit, to see whether a secret lies across it.
// The redactor knows a longer secret by its start.
const margin = 2 << 10

// output keeps the start of a stream, and drops the rest.
type output struct {
	room int
	full func()

	mu   sync.Mutex
	text []byte
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	n := min(len(b), o.room+margin-len(o.text))
	if o.text = append(o.text, b[:n]...); n < len(b) {
		o.full()
	}
	return len(b), nil
}

// kept returns what fits, and whether there was more. It never ends in part of
// a secret, which would pass the redactor.
func (o *output) kept(redact func([]byte) []byte) (text string, cut bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.text) <= o.room {
		return string(o.text), false
	}
	start, end := max(0, o.room-margin), o.room
	masked := redact(o.text[start:])
	for end > start && (!utf8.RuneStart(o.text[end]) || !bytes.HasPrefix(masked, redact(o.text[start:end]))) {
		end--
	}
	return string(o.text[:end]), true
}
