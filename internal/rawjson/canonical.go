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
	v = bytes.TrimSpace(v)
	if len(v) == 0 {
		return append(dst, "null"...)
	}
	switch v[0] {
	case '{':
		return appendObject(dst, v)
	case '[':
		dst = append(dst, '[')
		start := len(dst)
		for e := range Elements(v) {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = AppendCanonical(dst, e)
		}
		return append(dst, ']')
	case '"':
		return appendString(dst, v)
	case 't', 'f', 'n':
		return append(dst, v...)
	}
	return appendNumber(dst, v)
}

func appendObject(dst []byte, obj Value) []byte {
	members := make([]member, 0, 8)
	for m, ok := firstMember(obj); ok; m, ok = nextMember(obj, m.end) {
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b member) int { return compareUTF16(a.name, b.name) })
	dst = append(dst, '{')
	for i, m := range members {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(appendString(dst, obj[m.start:StringEnd(obj, m.start)]), ':')
		dst = AppendCanonical(dst, obj[m.value:m.end])
	}
	return append(dst, '}')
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
