package redact

import (
	"bytes"
	"strings"
)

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
	likely := bearer && len(credential) >= 20 && random(credential)
	if header {
		likely = len(credential) >= 8 && (random(credential) || mix(credential)&digit != 0)
	}
	if !likely || standIn(credential) {
		return spans, end
	}
	return append(spans, span{start, start + len(credential), "credential"}), end
}
