package redact

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sort"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"sluice/internal/rawjson"
)

// A view is a text with some parts respelt, which knows where each byte came from.
type view struct {
	raw, text []byte
	edits     []edit // none when text is raw
	buffer    []byte
}

// An edit put text[at:end] in place of raw[rawAt:rawEnd].
type edit struct{ at, end, rawAt, rawEnd int }

var views = sync.Pool{New: func() any { return new(view) }}

func newView(raw []byte) *view {
	v := views.Get().(*view)
	v.raw, v.text, v.edits, v.buffer = raw, raw, v.edits[:0], v.buffer[:0]
	return v
}

func (v *view) release() {
	v.raw, v.text = nil, nil
	views.Put(v)
}

// edited returns the end of the last edit in raw.
func (v *view) edited() int {
	if len(v.edits) == 0 {
		return 0
	}
	return v.edits[len(v.edits)-1].rawEnd
}

func (v *view) replace(start, end int, text []byte) {
	v.buffer = append(append(v.buffer, v.raw[v.edited():start]...), text...)
	v.edits = append(v.edits, edit{len(v.buffer) - len(text), len(v.buffer), start, end})
}

func (v *view) finish() *view {
	if len(v.edits) > 0 {
		v.buffer = append(v.buffer, v.raw[v.edited():]...)
		v.text = v.buffer
	}
	return v
}

// unescaped undoes the spellings that differ from one encoder to the next: \u00e9, \/
// and %2F. What every JSON encoder must escape stays, and patterns come in those forms instead.
func unescaped(raw []byte) *view {
	v := newView(raw)
	var scratch [16]byte
	for i := nextEscape(raw, 0); i < len(raw); {
		start, end, text := unescape(scratch[:0], raw, v.edited(), i)
		if start < end {
			v.replace(start, end, text)
		}
		i = nextEscape(raw, max(end, i+1))
	}
	return v.finish()
}

// unwrapped joins the lines of wrapped base64.
func unwrapped(raw []byte) *view {
	v := newView(raw)
	for i := nextWrap(raw, 0); i < len(raw); i = nextWrap(raw, v.edited()) {
		v.replace(i, i+lineBreak(raw[i:]), nil)
	}
	return v.finish()
}

// search returns where patterns are in the raw text of an unescaped view.
func (v *view) search(m *matcher) []span {
	if m == nil {
		return nil
	}
	joined := unwrapped(v.text)
	defer joined.release()
	spans := joined.locate(m.find(nil, joined.text, 0, len(joined.text)))
	return v.searchRaw(v.locate(joined.searchRaw(spans, m)), m)
}

// searchRaw finds a value that an edit broke, as a % just before it may.
func (v *view) searchRaw(spans []span, m *matcher) []span {
	v.around(func(edit) bool { return true }, func(from, to int) { spans = m.find(spans, v.raw, from, to) })
	return spans
}

// findByRule returns where the rules apply in the raw text of an unescaped view.
func (v *view) findByRule() []span {
	spans, raw := v.locate(findByRule(v.text)), ruleSearch{text: v.raw}
	// A value goes on after %20 or %22, which in the view would end it.
	v.around(func(e edit) bool { return v.raw[e.rawAt] == '%' && !is(v.text[e.at], bare) }, func(from, to int) { spans = raw.find(spans, from, to) })
	return spans
}

// around calls f for the stretches of raw text that are near the chosen edits.
func (v *view) around(chosen func(edit) bool, f func(from, to int)) {
	from, to := 0, 0
	for _, e := range v.edits {
		if !chosen(e) {
			continue
		}
		if e.rawAt-decisive > to {
			f(from, to)
			from = e.rawAt - decisive
		}
		to = min(e.rawEnd+decisive, len(v.raw))
	}
	if from < to {
		f(from, to)
	}
}

// locate moves spans from the view to the raw text.
func (v *view) locate(spans []span) []span {
	for i := range spans {
		s := &spans[i]
		s.start, _ = v.origin(s.start)
		_, s.end = v.origin(s.end - 1)
	}
	return spans
}

// origin returns the raw bytes that text[i] came from.
func (v *view) origin(i int) (start, end int) {
	if n := sort.Search(len(v.edits), func(n int) bool { return v.edits[n].at > i }); n > 0 {
		e := v.edits[n-1]
		if i < e.end {
			return e.rawAt, e.rawEnd
		}
		i += e.rawEnd - e.end
	}
	return i, i + 1
}

// nextEscape returns the place of the next %, \u or \/ from i on, or len(text).
func nextEscape(text []byte, i int) int {
	const each = 0x0101010101010101
	zeros := func(w uint64) uint64 { return (w - each) &^ w & (0x80 * each) }
	for ; i+9 <= len(text); i += 8 { // eight places at a time
		nine := (*[9]byte)(text[i : i+9])
		w, next := binary.LittleEndian.Uint64(nine[:]), binary.LittleEndian.Uint64(nine[1:])
		slash := w ^ '\\'*each
		if hit := zeros(w^'%'*each) | zeros(slash|(next^'u'*each)) | zeros(slash|(next^'/'*each)); hit != 0 {
			return i + bits.TrailingZeros64(hit)/8
		}
	}
	for ; i+1 < len(text); i++ {
		if text[i] == '%' || text[i] == '\\' && (text[i+1] == 'u' || text[i+1] == '/') {
			return i
		}
	}
	return len(text)
}

// unescape appends what the escape at raw[i] stands for, and returns its
// extent, which is empty if it is none. It starts no earlier than floor.
func unescape(out, raw []byte, floor, i int) (start, end int, text []byte) {
	if raw[i] == '%' {
		c := hexAt(raw, i+1, 2)
		if c < 0 {
			return i, i, nil
		}
		for end = i + 3; c == '%' && hexAt(raw, end, 2) >= 0; end += 2 { // encoded again
			c = hexAt(raw, end, 2)
		}
		return i, end, append(out, byte(c))
	}
	// JSON inside a JSON string doubles the backslashes. Any more belong to what comes before.
	run := 1
	for i-run >= floor && raw[i-run] == '\\' {
		run++
	}
	slashes := min(run&-run, 4)
	if raw[i+1] == '/' {
		if run == 3 {
			slashes = 3
		}
		return i + 1 - slashes, i + 2, append(out, '/')
	}
	r, end := hexAt(raw, i+2, 4), i+6
	if r < 0 {
		return i, i, nil
	}
	if low := end + slashes + 1; utf16.IsSurrogate(r) && low < len(raw) && string(raw[low-2:low]) == `\u` {
		if pair := utf16.DecodeRune(r, hexAt(raw, low, 4)); pair != utf8.RuneError {
			r, end = pair, low+4
		}
	}
	text = utf8.AppendRune(out, r)
	for n := slashes; n > 0 && (r < ' ' || r == '"' || r == '\\'); n /= 2 {
		text = []byte(escaped(string(text)))
	}
	return i + 1 - slashes, end, text
}

// escaped returns s as it is inside a JSON string.
func escaped(s string) string {
	quoted := rawjson.Quote(s)
	return string(quoted[1 : len(quoted)-1])
}

// hexAt returns the number that n hex digits at text[i] spell, or -1.
func hexAt(text []byte, i, n int) (r rune) {
	if i+n > len(text) {
		return -1
	}
	for _, c := range text[i : i+n] {
		if !is(c, hex) {
			return -1
		}
		r = r<<4 | rune(c&15+c>>6*9)
	}
	return r
}

// nextWrap returns the place of the next line break after 60 or more characters of base64, or len(text).
func nextWrap(text []byte, i int) int {
	const step = 30 // such a line covers a whole step
	for ; i+step <= len(text); i += step {
		w := text[i : i+step]
		in := func(n int) class { return classes[w[n]] & classes[w[n+1]] & classes[w[n+2]] & classes[w[n+3]] }
		if in(0)&in(8)&in(16)&in(26)&base64Char == 0 {
			continue
		}
		end := skip(text, i, base64Char)
		if end >= 60 && lineBreak(text[end:]) > 0 && skip(text[:end], end-60, base64Char) == end {
			return end
		}
		i = max(i, end-step)
	}
	return len(text)
}

// lineBreak returns the length of the line break that text starts with, escaped or not.
func lineBreak(text []byte) int {
	for _, spelling := range [...]string{"\n", "\r\n", `\n`, `\r\n`, `\\n`, `\\r\\n`} {
		if bytes.HasPrefix(text, []byte(spelling)) {
			return len(spelling)
		}
	}
	return 0
}
