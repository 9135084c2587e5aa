package redact

import (
	"bytes"
	"slices"
)

// A name is how the names of plainly secret values end, in small letters without separators.
type name struct {
	ending, kind string
	// generated marks a name that ordinary values have too, so the value has to look generated.
	generated bool
}

// names is in order of precedence.
var names = []name{
	{"password", "password", false}, {"passwd", "password", false}, {"passphrase", "password", false},
	{"secret", "secret", false}, {"secretkey", "secret", false}, {"secretaccesskey", "secret", false},
	{"apikey", "api-key", false}, {"privatekey", "private-key", false},
	{"accountkey", "secret", true}, {"encryptionkey", "secret", true}, {"signingkey", "secret", true}, {"masterkey", "secret", true},
	{"accesstoken", "token", false}, {"refreshtoken", "token", false}, {"authtoken", "token", false}, {"apitoken", "token", false},
	{"sessiontoken", "token", false}, {"bearertoken", "token", false}, {"secrettoken", "token", false},
	{"bottoken", "token", true}, {"idtoken", "token", true}, {"privatetoken", "token", true}, {"securitytoken", "token", true},
}

// variableNames count only as written, as in DEPLOY_TOKEN. Elsewhere a token is as likely a handle.
var variableNames = []name{
	{"_TOKEN", "token", true}, {"DB_PASS", "password", false}, {"DB_PWD", "password", false}, {"SMTP_PASS", "password", false}, {"_PASS", "password", true},
}

const maxName = 64

// An assignment is a name, then : or =, then a value.
type assignment struct {
	name
	written    []byte // the name as it stands
	before     byte   // what precedes it; a line feed for an indented line too
	quotedName bool
	separator  []byte // with its spaces
	value      []byte
}

// findNamed finds the value of a plainly secret name, in JSON, YAML, a .env
// file, a query or code. Code mostly assigns expressions and words, which stay.
func findNamed(spans []span, text []byte, i int) ([]span, int) {
	end := skip(text, i, letter)
	at := end
	for peek(text, at) == '\\' {
		at++
	}
	var a assignment
	if a.quotedName = peek(text, at) == '"' || peek(text, at) == '\''; a.quotedName {
		at++
	} else {
		at = end
	}
	sign := skip(text, at, blank)
	c := peek(text, sign)
	if at == end && (c == '>' || sign == end+1 && is(c, alnum)) {
		return findUnsigned(spans, text, end)
	}
	if c != ':' && c != '=' || !a.readName(text, end) {
		return spans, end
	}
	start := skip(text, sign+1, blank)
	if hasPrefix(text[sign:], ":=") || hasPrefix(text[sign:], "=>") {
		start = skip(text, sign+2, blank)
	}
	a.separator = text[at:start]

	slashes := 0
	for slashes < 8 && peek(text, start+slashes) == '\\' {
		slashes++
	}
	if quote := peek(text, start+slashes); quote == '"' || quote == '\'' {
		start += slashes + 1
		end, closed := closingQuote(text, start, quote, slashes)
		if a.value = text[start:end]; closed && a.secretInQuotes() {
			return append(spans, span{start, end, a.kind}), end
		}
		return spans, start // there may be more inside, and the next quote ends the next search
	}
	end = a.bareEnd(text, start)
	a.value = text[start:end]
	if a.secretBare(text[skip(text, end, blank):]) {
		return append(spans, span{start, end, a.kind}), end
	}
	return spans, max(start, end-4*maxName)
}

// findUnsigned finds a value with no sign after the name that ends at end:
// that of an XML element, or of a flag such as --password.
func findUnsigned(spans []span, text []byte, end int) ([]span, int) {
	const longest = 4 * maxName
	a, start := assignment{separator: text[end : end+1]}, end+1
	name := end
	for name > end-maxName && is(peek(text, name-1), word|dash) {
		name--
	}
	flag, element := text[end] == ' ' && hasPrefix(text[name:], "--"), text[end] == '>' && peek(text, name-1) == '<'
	if !flag && !element || !a.readName(text, end) {
		return spans, end
	}
	var found bool
	if element {
		rest := text[start:min(start+longest, len(text))]
		a.value, _, found = bytes.Cut(rest, []byte("</"+string(a.written)+">"))
		found = found && !bytes.ContainsAny(a.value, "<\"\\\n") && a.secretInQuotes()
	} else { // after --secret comes a secret's name
		a.value = text[start:skip(text, start, bare)]
		found = a.kind != "secret" && a.secretBare(nil)
	}
	if !found {
		return spans, end
	}
	return append(spans, span{start, start + len(a.value), a.kind}), start + len(a.value)
}

// bareEnd returns where a value without quotes ends: at a space, or at the next parameter.
func (a *assignment) bareEnd(text []byte, i int) int {
	query := a.before == '?' || a.before == '&'
	if a.variable() && !query && a.before != ';' {
		return skip(text, i, bare|wide)
	}
	for ; is(peek(text, i), bare); i++ {
		if c := text[i]; query && (c == '&' || c == ')') || (c == '&' || c == ';') && peek(text, skip(text, i+1, word|dash|dot)) == '=' {
			break
		}
	}
	return i
}

// readName reports whether the name that ends at end is plainly secret.
func (a *assignment) readName(text []byte, end int) bool {
	start := end
	for start > max(end-maxName, 0) && is(text[start-1], word|dash|dot) && peek(text, start-2) != '\\' {
		start--
	}
	a.written = text[start:end]
	folded := fold(make([]byte, 0, maxName), a.written)
	n := slices.IndexFunc(names, func(n name) bool {
		return len(folded) >= len(n.ending) && string(folded[len(folded)-len(n.ending):]) == n.ending
	})
	if n >= 0 {
		a.name = names[n]
	} else if n = slices.IndexFunc(variableNames, func(n name) bool { return bytes.HasSuffix(a.written, []byte(n.ending)) }); n >= 0 {
		a.name = variableNames[n]
	} else {
		return false
	}
	indent := start
	for is(peek(text, indent-1), blank) {
		indent--
	}
	a.before = peek(text, start-1)
	if c := peek(text, indent-1); c == 0 || c == '\n' || c == '"' && !a.quotedName || peek(text, indent-2) == '\\' {
		a.before = '\n'
	}
	return a.kind != "token" || !pages(a.written)
}

// fold appends the letters and digits of text, in small letters.
func fold(out, text []byte) []byte {
	for _, c := range text {
		if is(c, alnum) {
			out = append(out, c|0x20)
		}
	}
	return out
}

// pages reports whether a name is that of a page token, or of other state that has to come back as it is.
func pages(name []byte) bool {
	folded := fold(make([]byte, 0, maxName), name)
	return slices.ContainsFunc([]string{"page", "pagination", "cursor", "continuation", "nexttoken", "synctoken", "requeststate"},
		func(word string) bool { return bytes.Contains(folded, []byte(word)) })
}

// closingQuote returns where a quoted value ends, on its line. The opening
// quote's backslashes say how deep in JSON strings it lies.
func closingQuote(text []byte, i int, quote byte, slashes int) (end int, ok bool) {
	for run := 0; i < len(text) && text[i] != '\n'; i++ {
		switch c := text[i]; {
		case c == '\\':
			run++
			continue
		case c == quote && run%(2*slashes+2) == slashes:
			return i - slashes, true
		case c == '"' && quote == '"' && run < slashes: // the string around it has ended
			return i, false
		}
		run = 0
	}
	return i, false
}
