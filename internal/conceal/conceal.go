// Package conceal finds the secrets that people write into a server's settings:
// its variables, headers, URL and command line. It goes by their names and their looks.
package conceal

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"sluice/internal/config"
	"sluice/internal/redact"
)

var (
	// urlPart matches, with what leads up to it, a password, a user, a parameter or a segment of a path.
	urlPart = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(://[^/@:\s]*:)([^/\s]+)@|(://)([^/@:\s]+)@|://[^/?\s]*|([?&;]([\w.-]+)=)([^&;#\s]+)|(/)([\w.=-]{20,})`)
	})
	// namedArg matches --name=value, NAME=value and Header: value.
	namedArg = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?s)^(-*([A-Za-z_][\w.-]*)(?:=|: ?))([^/].*|/[^/].*)$`)
	})
	// setting matches NAME=value and -name value within a script or a connection string.
	setting = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`((?:([\w.-]+)=|\B--?([\w-]+) +)["']?)([^\s;&"'$-][^\s;&"']*)`)
	})
	// jsonMember matches "name": "value".
	jsonMember = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`("([\w.-]+)"\s*:\s*")((?:[^"\\]|\\.)+)`) })
	// ownName and ownValue match what MCP servers' set-ups use, and redact.Secret passes over: a scheme
	// with its token, a prefixed hexadecimal key, encoded JSON, and the password in a MySQL driver's address.
	ownName  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(bearer|[_-]pw|^password)$`) })
	ownValue = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:(?i:bearer) +\S{8,}|(?i:basic) +[A-Za-z0-9+/]{16,}=*|[a-z]{2}-[0-9a-f]{32}|eyJ[\w%+/=-]{20,}|[\w.-]+:\S+@(?:tcp|unix)\(.*)$`)
	})
	// braced matches a reference that may hold any text, also one that is escaped or never closed.
	braced = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$+\{(?:secret:|(?:env:)?\w+:-)[^}]*\}?`) })
	scheme = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)^(bearer|basic|token) +`) })
)

// concealer returns what stands in for a secret. Unless that is a reference, it may be searched again.
type concealer func(name, value string) string

// Hidden stands in for a secret where nothing is stored.
const Hidden = "${hidden}"

var blank = concealer(func(_, _ string) string { return Hidden })

// Names lists the settings of a server that hold a secret in the clear.
func Names(server *config.Server) (names []string) {
	Server(server, func(name, _ string) string { names = append(names, name); return Hidden })
	return names
}

// In reports whether the value of a variable is a secret, or holds one.
func In(name, value string) bool {
	return len(Names(&config.Server{Env: map[string]string{name: config.Escape(value)}})) > 0
}

// Script returns, with its secrets masked, a script that Server hid whole. It is "" for any other value.
func Script(value string) string {
	if masked, masks := redact.New(nil).Text([]byte(value)); masks > 0 && strings.Contains(value, " ") {
		return blank.settings(blank.url("", string(masked)))
	}
	return ""
}

// Server returns a copy of a server with what hide gives in place of each secret.
func Server(server *config.Server, hide func(name, value string) string) *config.Server {
	s, c := *server, concealer(hide)
	s.Args, s.Env, s.Headers = slices.Clone(s.Args), maps.Clone(s.Env), maps.Clone(s.Headers)
	for _, pairs := range []map[string]string{s.Env, s.Headers} {
		for _, name := range slices.Sorted(maps.Keys(pairs)) {
			pairs[name] = c.parts(name, c.whole(name, pairs[name]))
		}
	}
	s.URL = c.outsideBraces("url", s.URL, func(text string) string { return c.url("url", text) })
	if s.Auth != nil {
		auth := *s.Auth
		auth.ClientSecret, s.Auth = c.always("client_secret", auth.ClientSecret), &auth
	}
	container := slices.Contains([]string{"docker", "podman"}, strings.TrimSuffix(filepath.Base(s.Command), ".exe"))
	for i, arg := range server.Args {
		flag, lead := "", ""
		if i > 0 && strings.HasPrefix(server.Args[i-1], "-") && !strings.Contains(server.Args[i-1], "=") {
			flag = server.Args[i-1]
		}
		name := strings.TrimLeft(flag, "-")
		if strings.HasPrefix(arg, "--") || strings.HasPrefix(arg, "-") && (name != "password" || len(arg) <= 2) {
			name = ""
		}
		// After a flag such as --token, the whole word is the value, whatever is in it.
		if m := namedArg().FindStringSubmatch(arg); m != nil && !isSecret(name, "word") && !isSecret("", m[2]) {
			lead, name, arg = m[1], m[2], m[3]
		}
		hidden := arg
		if isSecret(name, blank.url("", arg)) { // there is more to hide than the parts of a URL
			hidden = c.whole(name, arg)
		}
		hidden = c.parts(cmp.Or(name, "url"), hidden)
		_, taken := s.Env[name]
		switch {
		case hidden == arg:
		case container && (flag == "-e" || flag == "--env") && lead == name+"=" && !taken: // it reads NAME alone from its environment
			if s.Args[i] = name; s.Env == nil {
				s.Env = map[string]string{}
			}
			s.Env[name] = hidden
		default:
			s.Args[i] = lead + hidden
		}
		s.SecretsInArgs = s.SecretsInArgs || strings.Contains(s.Args[i], "${secret:") && !strings.Contains(config.Literal(s.Args[i]), "${secret:")
	}
	return &s
}

func isSecret(name, value string) bool {
	return !slices.Contains([]string{"", "0", "1", "true", "false", "none"}, strings.ToLower(value)) &&
		(redact.Secret(name, value) || ownName().MatchString(name) || ownValue().MatchString(value) || afterShortFlag(name, value))
}

// afterShortFlag judges the value of -t, -k, -p or -s, which as often take a transport, a port or a project.
func afterShortFlag(name, value string) bool {
	if len(name) != 1 || !strings.ContainsAny(name, "tkpsTKPS") || !strings.ContainsFunc(value, unicode.IsLetter) {
		return false
	}
	hexOrUUID := len(value) >= 16 && strings.Trim(value, "0123456789abcdefABCDEF-") == ""
	return hexOrUUID || len(value) >= 8 && strings.ContainsFunc(value, unicode.IsDigit) && !strings.ContainsAny(value, `-.:=/\ `)
}

// Doubtful reports whether what Server hid is as likely a project's name or a tenant's id as a key.
// That is kept out of sight, but not masked in results, where it would refuse honest calls.
func Doubtful(name, value string) bool {
	uuid := len(value) == 36 && strings.Count(value, "-") == 4
	return afterShortFlag(name, value) && !strings.EqualFold(name, "k") && (len(value) < 16 || uuid) && !isSecret("", value)
}

// always hides a text unless it holds a reference.
func (c concealer) always(name, text string) string {
	if value := config.Literal(text); value != "" && config.Escape(value) == text {
		return c(name, value)
	}
	return text
}

// whole hides a text if it is a secret.
func (c concealer) whole(name, text string) string {
	if !isSecret(name, text) {
		return text
	}
	lead := scheme().FindString(text)
	return lead + c.always(cmp.Or(name, "argument"), text[len(lead):])
}

// parts hides the secrets within a text.
func (c concealer) parts(name, text string) string {
	return c.outsideBraces(name, text, func(text string) string { return c.settings(c.url(name, text)) })
}

// outsideBraces keeps hide out of ${NAME:-default}, since references do not nest.
// One that is only text, as in a script, is hidden whole if it holds a secret.
func (c concealer) outsideBraces(name, text string, hide func(string) string) string {
	if !strings.Contains(text, "${") {
		return hide(text)
	}
	const gap = "${_:-}"
	spans := braced().FindAllString(text, -1)
	pieces := strings.Split(hide(braced().ReplaceAllLiteralString(text, gap)), gap)
	for i, span := range spans {
		if inner := strings.TrimLeft(span, "$"); blank.settings(blank.url("", inner)) != inner {
			span = c.always(name, span)
		}
		pieces[i] += span
	}
	return strings.Join(pieces, "")
}

// settings hides the secrets that are named within a text.
func (c concealer) settings(text string) string {
	if !strings.ContainsAny(text, `"= `) {
		return text
	}
	text = jsonMember().ReplaceAllStringFunc(text, func(part string) string {
		m := jsonMember().FindStringSubmatch(part)
		return m[1] + c.whole(m[2], m[3])
	})
	return setting().ReplaceAllStringFunc(text, func(part string) string {
		m := setting().FindStringSubmatch(part)
		if hidden := c.whole(m[2]+m[3], m[4]); hidden != m[4] || m[3] == "" {
			return m[1] + hidden
		}
		return m[1] + c.settings(m[4]) // as in -e NAME=value
	})
}

// url hides only the secret parts of a URL, so that people still see where it leads.
func (c concealer) url(name, text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return urlPart().ReplaceAllStringFunc(text, func(part string) string {
		switch m := urlPart().FindStringSubmatch(part); {
		case m[1] != "" && !strings.Contains(m[1], "${"):
			return m[1] + c.always(name+"_password", m[2]) + "@"
		case m[3] != "" && isSecret("", m[4]):
			return m[3] + c.always(name+"_user", m[4]) + "@"
		case m[5] != "":
			return m[5] + c.whole(m[6], m[7])
		case m[8] != "" && isSecret("", m[9]):
			return m[8] + c.always(name+"_path", m[9])
		}
		return part
	})
}
