// Package rawjson reads and edits JSON without decoding it, so that key order,
// unknown members and large integers survive.
//
// Bytes from outside pass Check once. Every other function trusts its input to
// be valid, and returns slices of it rather than copies.
package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Value is one JSON value as bytes. Nil stands for an absent one.
type Value = jsontext.Value

// MaxDepth is how deeply arrays and objects may nest.
const MaxDepth = 512

// ErrTooDeep reports nesting past MaxDepth.
var ErrTooDeep = fmt.Errorf("JSON nests deeper than %d levels", MaxDepth)

type checker struct {
	in  bytes.Buffer
	dec jsontext.Decoder
}

var (
	checkers = sync.Pool{New: func() any { return new(checker) }}
	strict   = jsontext.AllowInvalidUTF8(false)
	loose    = jsontext.AllowInvalidUTF8(true)
)

// Check reports why b is not exactly one JSON value of valid Unicode with no
// duplicate keys.
func Check(b []byte) error { return check(b, strict) }

// CheckLoose is Check, but lets broken Unicode through: JavaScript servers
// leave half a surrogate pair when they cut a string short.
func CheckLoose(b []byte) error { return check(b, loose) }

func check(b []byte, opt jsontext.Options) error {
	if len(b) > MaxDepth && bytes.Count(b, []byte("{"))+bytes.Count(b, []byte("[")) > MaxDepth {
		if _, depth := skipNested(b, space(b, 0)); depth > MaxDepth {
			return ErrTooDeep
		}
	}
	c := checkers.Get().(*checker)
	defer func() {
		c.in = bytes.Buffer{}
		c.dec.Reset(&c.in)
		checkers.Put(c)
	}()
	c.in = *bytes.NewBuffer(b) // the decoder reads a bytes.Buffer in place
	c.dec.Reset(&c.in, opt)
	if _, err := c.dec.ReadValue(); errors.Is(err, io.EOF) {
		return errors.New("no JSON value")
	} else if err != nil {
		return err
	}
	if space(b, int(c.dec.InputOffset())) < len(b) {
		return errors.New("text after the JSON value")
	}
	return nil
}

// Members yields the decoded names and raw values of an object, in order.
// Anything else has no members.
func Members(obj Value) iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for m, ok := firstMember(obj); ok; m, ok = nextMember(obj, m.end) {
			if !yield(m.name, obj[m.value:m.end:m.end]) {
				return
			}
		}
	}
}

// Elements yields the values of an array. Anything else has no elements.
func Elements(arr Value) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		i := space(arr, 0)
		if i == len(arr) || arr[i] != '[' {
			return
		}
		for i = space(arr, i+1); i < len(arr) && arr[i] != ']'; {
			end := skip(arr, i)
			if !yield(arr[i:end:end]) {
				return
			}
			if i = space(arr, end); i < len(arr) && arr[i] == ',' {
				i = space(arr, i+1)
			}
		}
	}
}

// AtMost returns the values of an array, unless it has more than n.
func AtMost(arr Value, n int) (values []Value, within bool) {
	for v := range Elements(arr) {
		if len(values) == n {
			return nil, false
		}
		values = append(values, v)
	}
	return values, true
}

// Get follows path through nested objects, and returns nil if it leads nowhere.
func Get(v Value, path ...string) Value {
	for _, name := range path {
		m, ok := find(v, name)
		if !ok {
			return nil
		}
		v = v[m.value:m.end:m.end]
	}
	return v
}

// Pick is Get for up to four members of one object, in one pass.
func Pick(obj Value, names ...string) (values [4]Value) {
	for name, value := range Members(obj) {
		for i := range names {
			if string(name) == names[i] {
				values[i] = value
			}
		}
	}
	return values
}

// Text returns the contents of a string, or "" for any other value.
func Text(v Value) string { return string(Unquote(v)) }

// Unquote is Text without the copy where the string has no escapes.
func Unquote(v Value) []byte {
	if len(v) < 2 || v[0] != '"' {
		return nil
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, v) // broken Unicode comes back as U+FFFD
	return text
}

// Int returns the value of an integer, and whether v is one.
func Int(v Value) (int64, bool) {
	n, err := strconv.ParseInt(string(v), 10, 64)
	return n, err == nil
}

// IsTrue reports whether v is the literal true.
func IsTrue(v Value) bool { return string(v) == "true" }

// IsNull reports whether v is absent or the literal null.
func IsNull(v Value) bool { return len(v) == 0 || string(v) == "null" }

// Quote returns s as a JSON string.
func Quote(s string) Value { return AppendQuote(make([]byte, 0, len(s)+2), s) }

// AppendQuote appends s as a JSON string, with U+FFFD for invalid UTF-8.
func AppendQuote[S ~string | ~[]byte](dst []byte, s S) []byte {
	dst, _ = jsontext.AppendQuote(dst, s)
	return dst
}

// Number returns n as a JSON number.
func Number(n int64) Value { return strconv.AppendInt(nil, n, 10) }

// From encodes a value of one of our own types. It panics on a type that has
// no JSON form, which is a bug and not bad input.
func From[T any](v T) Value {
	b, err := json.Marshal(v, loose, json.Deterministic(true))
	if err != nil {
		panic(err)
	}
	return b
}

// Float returns the nearest double to a number, or 0 for any other value.
func Float(v Value) float64 {
	f, err := strconv.ParseFloat(string(v), 64)
	if err != nil {
		return 0
	}
	return f
}
