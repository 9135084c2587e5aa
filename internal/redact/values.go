package redact

import (
	"encoding/base64"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sluice/internal/rawjson"
)

// common are values that stand in too much ordinary text to be searched for.
const common = " postgres postgresql password passw0rd password1 password123 changeme changeit localhost 127.0.0.1" +
	" 12345678 123456789 1234567890 00000000 development production staging testing database username" +
	" administrator anonymous disabled required optional undefined internal external standard readonly" +
	" rabbitmq keycloak wordpress minioadmin elasticsearch opensearch clickhouse cassandra sqlserver" +
	" placeholder redacted application/json "

// Searchable reports whether a held value is masked wherever it appears. Short and common ones are not.
func Searchable(value string) bool {
	value = strings.TrimSpace(value)
	return len(value) >= MinLength && (len(value) > 16 || !strings.Contains(common, " "+strings.ToLower(value)+" "))
}

var (
	secretName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)passw|passphrase|secret|token([^si]|$)|credential|api_?key|authorization|cookie|webhook|(^|[^a-z])(key|pass|pwd|pat|auth|salt|nsec)$|[a-z](?-i:Key)$`)
	})
	settingName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)public|publishable|^(old)?pwd$|(^|[^a-z])(id|file|path|dir|(host|user)?name|type|mode|region|host|address|endpoint|` +
			`header|sha|hash|commit|version|model|domain|algorithm|issuer|audience|bucket|prefix|scopes?|format|arn|` +
			`ttl|expiry|expiration|expires.?in|lifetime|timeout|length|limit)$`)
	})
	// eitherName is a credential's at one service, and a label's at another.
	eitherName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)(secret.?id|api.?hash|(project|space|team|issue|sort|partition|cache).?key)$`)
	})
)

// Secret judges whether a variable or header holds a secret, as opposed to a plain setting.
func Secret(name, value string) bool {
	hashOrUUID := strings.Trim(value, "0123456789abcdefABCDEF-x") == ""
	switch isURL := strings.Contains(value, "://"); {
	case len(findByRule([]byte(value))) > 0:
		return true
	case eitherName().MatchString(name):
		return len(value) >= 20 && (hashOrUUID || random(value))
	case settingName().MatchString(name), isURL && !strings.Contains(strings.ToLower(name), "webhook"):
		return false
	case secretName().MatchString(name):
		return !isPath([]byte(value)) && !slices.Contains([]string{".json", ".pem", ".p12", ".yaml", ".yml"}, path.Ext(value))
	}
	// Under another name, a hash or a UUID is likely an ID that calls will carry.
	return len(value) >= 20 && random(value) && value[0] != '/' && !hashOrUUID
}

// random reports whether text reads like a generated key rather than words or a path.
func random[T string | []byte](text T) bool {
	changes := 0
	for i := range len(text) {
		if !is(text[i], base64Char|base64URL|equals|dot) {
			return false
		}
		if i > 0 && is(text[i], alnum) && is(text[i-1], alnum) && classes[text[i]]&classes[text[i-1]]&alnum == 0 {
			changes++
		}
	}
	return changes*4 >= len(text) && (mix(text)&digit != 0 || changes*5 >= len(text)*2)
}

// parts returns a value, and the secrets inside it that a tool may show alone:
// the token of a header, the password of a URL, a line of a key, a member of a credentials file.
func parts(value string) []string {
	value = strings.TrimSpace(value)
	all := []string{value}
	if scheme, token, ok := strings.Cut(value, " "); ok && slices.Contains(authSchemes, strings.ToLower(scheme)) {
		all = append(all, token)
		if pair, err := base64.StdEncoding.DecodeString(token); err == nil && strings.EqualFold(scheme, "basic") {
			_, password, _ := strings.Cut(string(pair), ":")
			all = append(all, password)
		}
	}
	if strings.ContainsAny(value, ":=") {
		for _, s := range findByRule([]byte(value)) {
			if part := value[s.start:s.end]; len(part) < len(value) {
				all = append(all, part)
			}
		}
		if u, err := url.Parse(value); err == nil {
			password, _ := u.User.Password()
			all = append(all, password)
		}
	}
	if strings.Contains(value, "\n") {
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= 32 && random(line) {
				all = append(all, line)
			}
		}
	}
	if strings.HasPrefix(value, "{") && rawjson.Check([]byte(value)) == nil {
		all = appendMembers(all, rawjson.Value(value))
	}
	return slices.DeleteFunc(all, func(part string) bool { return !Searchable(part) })
}

func appendMembers(all []string, object rawjson.Value) []string {
	for name, member := range rawjson.Members(object) {
		if text := rawjson.Text(member); text != "" && Secret(string(name), text) {
			all = append(all, parts(text)...)
		}
		all = appendMembers(all, member)
	}
	return all
}

// appendForms appends the spellings of a value that a view does not undo.
func appendForms(patterns []string, value string) []string {
	first := len(patterns)
	add := func(form string) {
		if len(form) >= MinLength && !slices.Contains(patterns[first:], form) {
			patterns = append(patterns, form)
		}
	}
	add(strings.ReplaceAll(value, " ", "+"))
	// A view undoes these too, but goes too far where the value or its neighbour has a % of its own.
	add(url.QueryEscape(value))
	add(url.PathEscape(value))
	for form, depth := value, 0; depth < 4; form, depth = escaped(form), depth+1 {
		if depth == 1 && form == value {
			break
		}
		add(form)
		v := unescaped([]byte(form))
		if len(v.edits) > 0 {
			add(string(v.text))
		}
		v.release()
	}
	// Base64 spells a value in three ways, by where it starts. The characters
	// at each end also depend on its neighbours, and are left out.
	for lead := range 3 {
		padded := []byte("\x00\x00"[:lead] + value)
		from, to := (lead*8+5)/6, len(padded)*8/6
		form := base64.RawStdEncoding.EncodeToString(padded)[from:to]
		add(form)
		if strings.ContainsAny(form, "+/") {
			add(base64.RawURLEncoding.EncodeToString(padded)[from:to])
		}
	}
	return patterns
}
