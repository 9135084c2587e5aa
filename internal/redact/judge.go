package redact

import (
	"bytes"
	"slices"
	"strings"
)

// This file tells a secret from what code and documents put under the same names.

// standIns are the values that say where a secret would go.
const standIns = " string str text null nil none undefined true false boolean number object any required optional hidden redacted array value bytes32 "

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

func isPath(value []byte) bool { return peek(bytes.TrimLeft(value, ".~"), 0) == '/' && !random(value) }

// wordy reports whether the value could be a name in code.
func (a *assignment) wordy() bool {
	name := bytes.TrimPrefix(a.value, []byte("$"))
	if n := skip(name, 0, letter); n > 1 && is(peek(name, n), digit) { // as in Uint8Array
		rest := name[skip(name, n, digit):]
		return is(peek(rest, 0), upper) && is(peek(rest, 1), lower) && skip(rest, 0, letter) == len(rest)
	}
	return skip(name, 0, letter|underscore|dash|dot) == len(name) && (len(name) < 16 || !random(name))
}

// echoes reports whether the value talks of its name, as a label or a constant does.
func (a *assignment) echoes() bool {
	folded := fold(nil, a.value[:min(len(a.value), 4*maxName)])
	return slices.ContainsFunc([]string{"pass", "secret", "token", "key"}, func(word string) bool {
		return strings.Contains(a.ending, word) && bytes.Contains(folded, []byte(word))
	})
}

// variable reports whether this reads like NAME=value in a shell or a .env file.
func (a *assignment) variable() bool {
	return string(a.separator) == "=" && mix(a.written)&(lower|dot) == 0
}

// expression reports whether a bare value reads like a call, an index or a field.
func (a *assignment) expression() bool {
	value := bytes.TrimRight(a.value, ",;)}")
	path := skip(value, 0, word|dot)
	if path == len(value) {
		field := bytes.IndexByte(value, '.') > 0 && !is(value[len(value)-1], digit|dot)
		return field && (!a.variable() || a.echoes())
	}
	return path > 0 && strings.IndexByte("([<{", value[path]) >= 0 && strings.IndexByte("()[]<>{},;", a.value[len(a.value)-1]) >= 0
}

func (a *assignment) secretInQuotes() bool {
	switch spaced := bytes.IndexByte(a.value, ' ') >= 0; {
	case standIn(a.value), a.kind != "password" && isPath(a.value):
		return false
	case hasPrefix(a.value, "-----"): // findPrivateKey leaves the armour, which says what it was
		return false
	case a.generated:
		return len(a.value) >= 12 && random(a.value) && !a.wordy()
	case a.quotedName && bytes.IndexByte(a.separator, ':') >= 0: // data, unless it is a field's label
		folded := fold(nil, a.value[:min(len(a.value), maxName)])
		label := spaced && a.echoes() || len(folded) > 2 && bytes.HasSuffix(fold(nil, a.written), folded)
		return !label
	case a.variable():
		return true
	case spaced || len(a.value) < 6:
		return false
	}
	return !a.wordy() || a.kind == "password" && !a.echoes()
}

// secretBare is for a value without quotes, which rest follows.
func (a *assignment) secretBare(rest []byte) bool {
	switch {
	case a.quotedName || len(a.value) < 4 || a.value[0] == '=' || standIn(a.value) || isPath(a.value):
		return false
	case a.expression() && a.echoes():
		return false
	case len(a.value) >= 16 && random(a.value) && mix(a.value)&digit != 0 && !a.wordy():
		return true
	case a.generated || a.expression():
		return false
	case a.variable():
		return a.before == '\n' || !bytes.ContainsAny(bytes.TrimSuffix(a.value, []byte(";")), ",;")
	case strings.IndexByte(":>{[(&*$!", a.value[0]) >= 0 || strings.IndexByte(",;)}", a.value[len(a.value)-1]) >= 0:
		return false // the rest of an operator, or an operand in code
	case string(a.separator) == "=" && (a.written[0] == '-' || strings.IndexByte("?&;#", a.before) >= 0):
		// A flag, a query or a connection string. Minified code names its objects.
		return mix(a.written)&dot == 0 && (!a.wordy() || !a.echoes())
	case len(a.value) < 6:
		return false
	case !a.wordy():
		return mix(a.value)&digit != 0 && !bytes.ContainsAny(a.value, "()<>[],;|")
	}
	// Of plain words, only a password in small letters on a line of YAML counts.
	endsLine := len(rest) == 0 || strings.IndexByte("\r\n\\\"#", rest[0]) >= 0
	return a.kind == "password" && a.before == '\n' && a.separator[0] == ':' && endsLine && !a.echoes() && mix(a.value)&(upper|underscore|dot) == 0
}
