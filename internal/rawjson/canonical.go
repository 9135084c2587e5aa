package rawjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Digest names a value: "sha256:" and the hash of the domain, a zero byte and
// the canonical form. Each use has a domain of its own, such as "sluice/pin/v1".
func Digest(domain string, v Value) string {
	b := append(append(make([]byte, 0, len(domain)+1+len(v)), domain...), 0)
	return NameHash(sha256.Sum256(AppendCanonical(b, v)))
}

// NameHash writes a hash as every digest is written.
func NameHash(sum [sha256.Size]byte) string {
	return string(hex.AppendEncode(append(make([]byte, 0, 72), "sha256:"...), sum[:]))
}

// Canonical returns the RFC 8785 form of v, except that a number which a
// double cannot carry keeps its exact decimal value.
func Canonical(v Value) Value { return AppendCanonical(make([]byte, 0, len(v)), v) }

// AppendCanonical appends Canonical(v) to dst.
func AppendCanonical(dst []byte, v Value) []byte {
	i := space(v, 0)
	if i == len(v) {
		return append(dst, "null"...)
	}
	dst, _ = appendValue(dst, v, i)
	return dst
}

// appendValue appends the value that starts at i, and returns where the next token does.
// It reads each byte once, however deep that lies.
func appendValue(dst, b []byte, i int) (_ []byte, next int) {
	if i == len(b) {
		return dst, i
	}
	switch b[i] {
	case '{':
		return appendObject(dst, b, i)
	case '[':
		dst = append(dst, '[')
		for i = space(b, i+1); i < len(b) && b[i] != ']'; {
			if dst, i = appendValue(dst, b, i); i < len(b) && b[i] == ',' {
				dst, i = append(dst, ','), space(b, i+1)
			}
		}
		return append(dst, ']'), pastToken(b, i)
	}
	end := skip(b, i)
	switch scalar := b[i:end]; b[i] {
	case '"':
		dst = appendString(dst, scalar)
	case 't', 'f', 'n':
		dst = append(dst, scalar...)
	default:
		dst = appendNumber(dst, scalar)
	}
	return dst, space(b, end)
}

// pastToken returns where the token starts that follows the single byte at i.
func pastToken(b []byte, i int) int { return space(b, min(i+1, len(b))) }

// appendObject writes the members as they come, each with a comma, and then puts them in order.
func appendObject(dst, b []byte, i int) (_ []byte, next int) {
	dst = append(dst, '{')
	first, members := len(dst), make([]member, 0, 8)
	for i = space(b, i+1); i < len(b) && b[i] == '"'; {
		name := b[i:StringEnd(b, i)]
		m := member{name: Unquote(name), start: len(dst)}
		dst, i = appendValue(append(appendString(dst, name), ':'), b, pastToken(b, space(b, i+len(name))))
		if dst = append(dst, ','); i < len(b) && b[i] == ',' {
			i = space(b, i+1)
		}
		m.end = len(dst)
		members = append(members, m)
	}
	if byName := func(a, b member) int { return compareUTF16(a.name, b.name) }; !slices.IsSortedFunc(members, byName) {
		slices.SortFunc(members, byName)
		end := len(dst)
		for _, m := range members {
			dst = append(dst, dst[m.start:m.end]...)
		}
		dst = append(dst[:first], dst[end:]...)
	}
	return append(bytes.TrimSuffix(dst, []byte(",")), '}'), pastToken(b, i)
}

func appendString(dst []byte, s Value) []byte {
	if bytes.IndexByte(s, '\\') >= 0 {
		if text, err := jsontext.AppendUnquote(nil, s); err == nil {
			return AppendQuote(dst, text)
		}
		// Broken Unicode stays as written, so that no two such strings collide.
	}
	return append(dst, s...)
}

func compareUTF16(a, b []byte) int {
	// Surrogates put the astral planes before U+E000; nothing else differs from UTF-8 order.
	rank := func(r rune) rune {
		if r >= 0xE000 && r <= 0xFFFF {
			return r + utf8.MaxRune
		}
		return r
	}
	for len(a) > 0 && len(b) > 0 {
		ra, na := utf8.DecodeRune(a)
		rb, nb := utf8.DecodeRune(b)
		if ra != rb {
			return int(rank(ra) - rank(rb))
		}
		a, b = a[na:], b[nb:]
	}
	return len(a) - len(b)
}

// appendNumber lays out the literal's own digits as ECMAScript would. A number
// that survives a double has those same digits, so it comes out as in RFC 8785.
func appendNumber(dst, literal []byte) []byte {
	mantissa, negative := bytes.CutPrefix(literal, []byte("-"))
	point := 0
	if i := bytes.IndexAny(mantissa, "eE"); i >= 0 {
		exponent, err := strconv.ParseInt(string(mantissa[i+1:]), 10, 31)
		if err != nil {
			return append(dst, literal...)
		}
		mantissa, point = mantissa[:i], int(exponent)
	}
	whole, fraction, _ := bytes.Cut(mantissa, []byte("."))
	all := append(whole[:len(whole):len(whole)], fraction...)
	digits := bytes.TrimLeft(all, "0")
	point += len(whole) - (len(all) - len(digits))
	if digits = bytes.TrimRight(digits, "0"); len(digits) == 0 {
		return append(dst, '0')
	}
	if negative {
		dst = append(dst, '-')
	}
	const zeros = "000000000000000000000"
	switch {
	case len(digits) <= point && point <= 21:
		return append(append(dst, digits...), zeros[:point-len(digits)]...)
	case 0 < point && point <= 21:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	case -6 < point && point <= 0:
		return append(append(append(dst, "0."...), zeros[:-point]...), digits...)
	}
	dst = append(dst, digits[0])
	if len(digits) > 1 {
		dst = append(append(dst, '.'), digits[1:]...)
	}
	if dst = append(dst, 'e'); point > 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, int64(point-1), 10)
}
