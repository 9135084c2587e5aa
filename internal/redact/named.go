package redact

import (
	"bytes"
	"slices"
	"strings"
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
	if c := peek(text, sign); c != ':' && c != '=' || !a.readName(text, end) {
		return spans, end
	}
	start := skip(text, sign+1, blank)
	if hasPrefix(text[sign:], ":=") || hasPrefix(text[sign:], "=>") {
		start = skip(text, sign+2, blank)
	}
	a.separator = text[at:start]

	slashes := 0
	for peek(text, start+slashes) == '\\' {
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
	if end = skip(text, start, bare); a.variable() {
		end = skip(text, end, bare|wide)
	}
	a.value = text[start:end]
	if a.before == '?' || a.before == '&' || a.before == ';' {
		if n := bytes.IndexAny(a.value, "&;)"); n >= 0 {
			a.value, end = a.value[:n], start+n
		}
	}
	if a.secretBare(text[skip(text, end, blank):]) {
		return append(spans, span{start, end, a.kind}), end
	}
	return spans, max(start, end-4*maxName)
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

// standIns are the values that say where a secret would go.
const standIns = " string str text null nil none undefined true false boolean number object any required optional hidden redacted array value "

// standIn reports whether value is a reference, a placeholder, a version or a mask.
func standIn(value []byte) bool {
	folded := fold(make([]byte, 0, maxName), value[:min(len(value), maxName)])
	if len(value) == 0 || len(bytes.Trim(value, "xX*•.-_ ")) == 0 || example(value) || bytes.Contains(value, []byte(marker)) ||
		len(folded) > 0 && strings.Contains(standIns, " "+string(folded)+" ") {
		return true
	}
	switch first, last := value[0], value[len(value)-1]; {
	case first == '<' && last == '>', first == '[' && last == ']', first == '{' && last == '}', first == '%' && (last == '%' || len(value) == 2):
		return true
	case first == '$':
		return skip(value, 1, upper|digit|underscore) == len(value) || peek(value, 1) == '{' || peek(value, 1) == '('
	case first == '^' || first == '~':
		return skip(value, 1, digit|dot) == len(value)
	}
	return bytes.Contains(value, []byte("${")) || bytes.Contains(value, []byte("{{")) || bytes.HasSuffix(value, []byte("...")) ||
		bytes.Count(value, []byte(".")) == 2 && len(value) < 9 && skip(value, 0, digit|dot) == len(value)
}

// wordy reports whether the value could be a name in code.
func (a *assignment) wordy() bool {
	name := bytes.TrimPrefix(a.value, []byte("$"))
	return skip(name, 0, letter|underscore|dash|dot) == len(name) && (len(name) < 16 || !random(name))
}

// echoes reports whether the value talks of its name, as a label or a constant does.
func (a *assignment) echoes() bool {
	folded := fold(nil, a.value[:min(len(a.value), 4*maxName)])
	return slices.ContainsFunc([]string{"pass", "secret", "token", "key"}, func(word string) bool {
		return strings.Contains(a.ending, word) && bytes.Contains(folded, []byte(word))
	})
}

func (a *assignment) secretInQuotes() bool {
	switch spaced := bytes.IndexByte(a.value, ' ') >= 0; {
	case standIn(a.value), hasPrefix(a.value, "-----"): // findPrivateKey leaves the armour, which says what it was
		return false
	case a.kind != "password" && isPath(a.value):
		return false
	case a.generated:
		return len(a.value) >= 12 && random(a.value) && !a.wordy()
	case a.quotedName && bytes.IndexByte(a.separator, ':') >= 0: // data
		return !(spaced && a.echoes()) && !bytes.HasSuffix(fold(nil, a.written), fold(nil, a.value[:min(len(a.value), maxName)])) ||
			mix(a.value)&alnum == 0
	case a.variable():
		return true
	case spaced || len(a.value) < 6:
		return false
	}
	return !a.wordy() || a.kind == "password" && !a.echoes()
}

// variable reports whether this reads like NAME=value in a shell or a .env file.
func (a *assignment) variable() bool { return string(a.separator) == "=" && mix(a.written)&lower == 0 }

// secretBare is for a value without quotes, which rest follows.
func (a *assignment) secretBare(rest []byte) bool {
	endsLine := len(rest) == 0 || strings.IndexByte("\r\n\\\"#", rest[0]) >= 0
	switch {
	case a.quotedName || len(a.value) < 4 || standIn(a.value) || strings.IndexByte("=:>{[(&*/-", a.value[0]) >= 0 && !random(a.value):
		return false
	case len(a.value) >= 16 && random(a.value) && mix(a.value)&digit != 0:
		return true
	case a.generated:
		return false
	case a.variable():
		return !a.code() && mix(a.written)&dot == 0 && (a.before == '\n' || !bytes.ContainsAny(a.value, ",;")) && !(a.wordy() && a.echoes() && mix(a.value)&dot != 0)
	case a.code() || bytes.ContainsAny(a.value, "([{<|") || a.value[0] == '$' && a.wordy():
		return false
	case string(a.separator) == "=": // a query, a connection string, a flag or a log line
		return (a.written[0] == '-' || a.before == '?' || a.before == '&' || a.before == ';') && mix(a.value)&dot == 0 && bytes.IndexByte(a.written, '.') < 0 && !(a.wordy() && a.echoes()) ||
			!a.wordy() && mix(a.value)&digit != 0 && len(a.value) >= 6
	}
	// YAML or an INI file
	return a.before == '\n' && endsLine && len(a.value) >= 6 && (mix(a.value)&digit != 0 && mix(a.value)&dot == 0 ||
		a.kind == "password" && a.separator[0] == ':' && !a.echoes() && mix(a.value)&(dot|underscore) == 0 && !(a.wordy() && mix(a.value)&upper != 0))
}

// code reports whether a bare value reads like an expression.
func (a *assignment) code() bool {
	return strings.IndexByte(",;()[]", a.value[len(a.value)-1]) >= 0
}

func isPath(value []byte) bool { return peek(bytes.TrimLeft(value, ".~"), 0) == '/' && !random(value) }

// findURLPassword finds the password in scheme://user:password@host.
func findURLPassword(spans []span, text []byte, i int) ([]span, int) {
	if !hasPrefix(text[i:], "://") {
		return spans, i
	}
	authority := text[i+3 : skip(text[:min(i+512, len(text))], i+3, bare)]
	if bytes.IndexByte(authority, '@') < 0 {
		return spans, i + len(authority)/2
	}
	colon := bytes.IndexAny(authority, ":/[")
	if colon < 0 || authority[colon] != ':' {
		return spans, i
	}
	// The view has decoded the password, which may now hold / and @. A port and a path are no password.
	at := bytes.IndexByte(authority[colon:], '@') + colon
	if port := skip(authority, colon+1, digit); at <= colon+1 || strings.IndexByte("/?#,", peek(authority, port)) >= 0 && port > colon+1 {
		return spans, i
	}
	host, _, _ := bytes.Cut(authority[at:], []byte("/"))
	at += bytes.LastIndexByte(host, '@')
	password := authority[colon+1 : at]
	if len(password) < 4 || standIn(password) || hasPrefix([]byte("password"), string(password)) || password[0] == '$' && mix(password)&digit == 0 ||
		bytes.ContainsAny(password, "{<") || bytes.Contains(password, []byte("//")) || !is(peek(authority, at+1), alnum) {
		return spans, i
	}
	return append(spans, span{i + 4 + colon, i + 3 + at, "password"}), i + at
}

var authSchemes = []string{"bearer", "basic", "token", "bot", "apikey"}

// findAuthorization finds the credential of an Authorization header.
func findAuthorization(spans []span, text []byte, i int) ([]span, int) {
	start := i + len("basic ")
	bearer := hasPrefixFold(text[i:], "bearer")
	if bearer {
		start++
	}
	if peek(text, start-1) != ' ' || !bearer && !hasPrefixFold(text[i:], "basic") {
		return spans, i
	}
	end := skip(text, start, base64Char|base64URL|dot|equals)
	credential := bytes.TrimRight(text[start:end], ".")
	header := bytes.HasSuffix(fold(make([]byte, 0, 24), text[max(i-24, 0):i]), []byte("authorization"))
	if len(credential) < 8 || standIn(credential) || !(random(credential) && (header || bearer && len(credential) >= 20) || header && mix(credential)&digit != 0) {
		return spans, end
	}
	return append(spans, span{start, start + len(credential), "credential"}), end
}
