package redact

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"sync"
)

// A rule is tried wherever the first three bytes of one of its triggers stand, in any case.
type rule struct {
	triggers []string
	// try looks at text[i:] and appends what it finds. It also returns the
	// place before which trying again would be in vain, which keeps the search linear.
	try func(spans []span, text []byte, i int) (_ []span, next int)
}

const maxRules = 64

type ruleSet struct {
	rules []rule
	// group maps a hash of three bytes to an index in groups, where 0 is none.
	group  [1 << 14]uint8
	groups []uint64 // one bit for each rule
}

var rules = sync.OnceValue(func() *ruleSet {
	set := &ruleSet{groups: []uint64{0}, rules: []rule{
		{[]string{"-BEGIN"}, findPrivateKey},
		{[]string{"eyJ"}, findJWT},
		{[]string{"://"}, findURLPassword},
		{[]string{"bearer", "basic"}, findAuthorization},
		{[]string{"pass", "pwd", "secret", "token", "key"}, findNamed},
	}}
	for _, f := range formats {
		set.rules = append(set.rules, rule{f.prefixes, f.find})
	}
	for n, r := range set.rules {
		for _, trigger := range r.triggers {
			g := &set.group[trigram([]byte(trigger+" "))]
			if *g == 0 {
				*g, set.groups = uint8(len(set.groups)), append(set.groups, 0)
			}
			set.groups[*g] |= 1 << n
		}
	}
	return set
})

func trigram(text []byte) uint32 {
	return (binary.LittleEndian.Uint32(text) | 0x202020) * (spread >> 32 << 8 & (1<<32 - 1)) >> 18
}

// next returns the first place from i on at which a rule may apply, or -1.
func (s *ruleSet) next(text []byte, i int) int {
	for ; i+11 <= len(text); i += 8 { // one branch for eight places
		w := (*[11]byte)(text[i : i+11])
		if s.group[trigram(w[:])]|s.group[trigram(w[1:])]|s.group[trigram(w[2:])]|s.group[trigram(w[3:])]|
			s.group[trigram(w[4:])]|s.group[trigram(w[5:])]|s.group[trigram(w[6:])]|s.group[trigram(w[7:])] != 0 {
			break
		}
	}
	for ; i+4 <= len(text); i++ {
		if s.group[trigram(text[i:])] != 0 {
			return i
		}
	}
	return -1
}

// findByRule returns the secrets that can be told by their look. The spans may overlap.
func findByRule(text []byte) []span { return (&ruleSearch{text: text}).find(nil, 0, len(text)) }

// ruleSearch goes through a text once, from its start to its end.
type ruleSearch struct {
	text []byte
	next [maxRules]int
}

// find appends the secrets whose triggers are in text[from:to].
func (s *ruleSearch) find(spans []span, from, to int) []span {
	set := rules()
	for i := set.next(s.text[:to], from); i >= 0; i = set.next(s.text[:to], i+1) {
		for group := set.groups[set.group[trigram(s.text[i:])]]; group != 0; group &= group - 1 {
			if n := bits.TrailingZeros64(group); i >= s.next[n] {
				if len(spans) == cap(spans) { // append alone would copy a long list five times over
					spans = slices.Grow(spans, len(spans))
				}
				spans, s.next[n] = set.rules[n].try(spans, s.text, i)
			}
		}
	}
	return spans
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

// hasPrefixFold is hasPrefix for a prefix of small letters, in any case.
func hasPrefixFold(text []byte, prefix string) bool {
	for i := range len(prefix) {
		if i == len(text) || text[i]|0x20 != prefix[i] {
			return false
		}
	}
	return true
}

// starts reports whether a word starts at i: after no letter or digit, other
// than that of an escape such as \n or of a terminal's colour code.
func starts(text []byte, i int) bool {
	c := peek(text, i-1)
	if c == 'm' {
		before := text[max(i-16, 0):i]
		if code := bytes.LastIndexByte(before, '['); code >= 0 {
			return len(bytes.Trim(before[code+1:], "0123456789;")) == 1
		}
	}
	return !is(c, alnum) || peek(text, i-2) == '\\' && strings.IndexByte("nrt", c) >= 0
}

// findJWT finds a signed or encrypted JSON Web Token, unless it serves as a page token.
func findJWT(spans []span, text []byte, i int) ([]span, int) {
	if !hasPrefix(text[i:], "eyJ") || !starts(text, i) {
		return spans, i
	}
	header := skip(text, i, base64URL)
	end, dots := header, 0
	for ; dots < 4 && peek(text, end) == '.' && is(peek(text, end+1), base64URL|dot); dots++ {
		if dots == 2 && hasPrefix(text[header:], ".eyJ") {
			break
		}
		end = skip(text, end+1, base64URL)
	}
	if header-i < 16 || dots < 2 || end-header < 30 || pages(text[max(i-32, 0):i]) {
		return spans, header
	}
	return append(spans, span{i, end, "jwt"}), end
}

// findPrivateKey finds the body of a PEM, OpenSSH or PGP private key, also when
// its lines are numbered, quoted or cut short. A header alone is only source code.
func findPrivateKey(spans []span, text []byte, i int) ([]span, int) {
	if !hasPrefix(text[i:], "-BEGIN ") {
		return spans, i
	}
	label, _, closed := bytes.Cut(text[i+1:min(i+64, len(text))], []byte("--"))
	if !closed || !bytes.Contains(label, []byte("PRIVATE KEY")) {
		return spans, i
	}
	const longLine, longGap = 40, 200
	first, last := len(spans), i+1+len(label)
	for at := last; at < len(text) && at-last < longGap && !hasPrefix(text[at:], "--END") && !hasPrefix(text[at:], "--BEGIN"); {
		if text[at] == '\\' { // an escape's letter is no part of a line
			at = len(text) - len(bytes.TrimLeft(text[at:], `\`)) + 1
			continue
		}
		end := skip(text, at, base64Char|equals)
		follows := len(spans) > first && len(bytes.Trim(text[last:at], " \t\r\n\\nrt")) == 0
		short := len(spans) > first && mix(text[at:end])&(letter|equals) != 0 // and not a line's number
		rest := bytes.TrimLeft(text[end:min(end+32, len(text))], `\`)
		switch line := end-at >= longLine || short && closes(rest); {
		case follows && (line || short && (len(rest) == 0 || rest[0] == '"')):
			spans[len(spans)-1].end, last = end, end
		case line:
			spans, last = append(spans, span{at, end, "private-key"}), end
		}
		at = max(end, at+1)
	}
	return spans, last
}

// Whole returns how much of a stream's text can be masked without waiting for
// more: its whole lines, up to a private key that has not ended yet.
func Whole(text []byte) int {
	const longestKey = 16 << 10
	end := bytes.LastIndexByte(text, '\n') + 1
	begin := bytes.LastIndex(text[:end], []byte("-----BEGIN "))
	if begin < 0 || end-begin > longestKey || bytes.Contains(text[begin:end], []byte("--END")) {
		return end
	}
	if header, _, _ := bytes.Cut(text[begin:], []byte("\n")); !bytes.Contains(header, []byte("PRIVATE KEY")) {
		return end
	}
	return bytes.LastIndexByte(text[:begin], '\n') + 1
}

// closes reports whether no more of a key comes before its END line, other than a PGP checksum.
func closes(text []byte) bool {
	between, _, ok := bytes.Cut(text, []byte("--END"))
	return ok && (!bytes.ContainsFunc(between, func(r rune) bool { return r < 0x80 && is(byte(r), upper) }) || bytes.Contains(between, []byte("=")))
}
