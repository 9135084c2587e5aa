package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"sluice/internal/config"
	"sluice/internal/redact"
	"sluice/internal/secret"
)

// Vault holds the secrets of imported servers, each as SOURCE.NAME.
const Vault = "servers"

var (
	// urlPart matches, with what leads up to it, a password, a user, a parameter or a segment of a path.
	urlPart = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(://[^/@:\s]*:)([^/\s]+)@|(://)([^/@:\s]+)@|://[^/?\s]*|([?&;]([\w.-]+)=)([^&;#\s]+)|(/)([\w.=-]{20,})`)
	})
	// namedArg matches --name=value, NAME=value and Header: value.
	namedArg = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?s)^(-*([A-Za-z_][\w.-]*)(?:=|: ?))([^/].*|/[^/].*)$`)
	})
	// setting matches NAME=value and --name value within a script or a connection string.
	setting = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`((?:([\w.-]+)=|--([\w-]+) +)["']?)([^\s;&"'$-][^\s;&"']*)`)
	})
	// jsonMember matches "name": "value".
	jsonMember = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`("([\w.-]+)"\s*:\s*")((?:[^"\\]|\\.)+)`) })
	// ownName and ownValue match what MCP servers' set-ups use, and redact.Secret passes over: a scheme
	// with its token, a prefixed hexadecimal key, encoded JSON, and the password in a MySQL driver's address.
	ownName  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(bearer|[_-]pw|^password)$`) })
	ownValue = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:(?i:bearer) +\S{8,}|(?i:basic) +[A-Za-z0-9+/]{16,}=*|[a-z]{2}-[0-9a-f]{32}|eyJ[\w%+/=-]{20,}|[\w.-]+:\S+@(?:tcp|unix)\(.*)$`)
	})
	scheme = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)^(bearer|basic|token) +`) })
)

// concealer replaces the secrets in a server's settings. hide returns the reference for one.
type concealer struct {
	hide func(name, value string) string
}

// blank shows what would be left of a text, and stores nothing.
var blank = concealer{func(_, _ string) string { return "${hidden}" }}

// InlineSecrets names the settings of a server that hold a secret in the clear.
func InlineSecrets(server *config.Server) (names []string) {
	concealer{func(name, _ string) string { names = append(names, name); return "${hidden}" }}.server(server)
	return names
}

// conceal sets a source's server, with references in place of the secrets.
func (p *Plan) conceal(s *Source, server *config.Server) (failure error) {
	mine := map[string]string{}
	s.Server = concealer{func(name, value string) string {
		base := s.Name + "." + strings.Map(func(r rune) rune {
			if strings.ContainsRune("/{}= ", r) {
				return '_'
			}
			return r
		}, name)
		for key, n := base, 2; ; key, n = fmt.Sprintf("%s-%d", base, n), n+1 { // another value is never replaced
			ref := Vault + "/" + key
			have, err := p.held(ref)
			if have = cmp.Or(mine[ref], p.pending[ref], have); have == "" && errors.Is(err, secret.ErrNotFound) {
				mine[ref], s.Secrets = value, append(s.Secrets, secret.Item{Vault: Vault, Name: key, Value: value, Revision: new(int64)})
			} else if err != nil && !errors.Is(err, secret.ErrNotFound) {
				failure = err
			} else if have != value {
				continue
			}
			return "${secret:" + ref + "}"
		}
	}}.server(server)
	return failure
}

func (c concealer) server(server *config.Server) *config.Server {
	s := *server
	s.Args, s.Env, s.Headers = slices.Clone(s.Args), maps.Clone(s.Env), maps.Clone(s.Headers)
	for _, pairs := range []map[string]string{s.Env, s.Headers} {
		for _, name := range slices.Sorted(maps.Keys(pairs)) {
			pairs[name] = c.settings(c.url(name, c.whole(name, pairs[name])))
		}
	}
	s.URL = c.url("url", s.URL)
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
		hidden = c.settings(c.url(cmp.Or(name, "url"), hidden))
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
		(redact.Secret(name, value) || ownName().MatchString(name) || ownValue().MatchString(value))
}

// always hides a text unless it holds a reference.
func (c concealer) always(name, text string) string {
	if value := config.Literal(text); value != "" && config.Escape(value) == text {
		return c.hide(name, value)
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

// settings hides the secrets that are named within a text.
func (c concealer) settings(text string) string {
	text = jsonMember().ReplaceAllStringFunc(text, func(part string) string {
		m := jsonMember().FindStringSubmatch(part)
		return m[1] + c.whole(m[2], m[3])
	})
	return setting().ReplaceAllStringFunc(text, func(part string) string {
		m := setting().FindStringSubmatch(part)
		return m[1] + c.whole(m[2]+m[3], m[4])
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

// Script returns, with its secrets masked, a script that goes to the vault whole. Nobody should agree to run it unread.
func (s *Source) Script() string {
	args := s.Server.Args
	for _, item := range s.Secrets {
		i := slices.IndexFunc(args, func(arg string) bool { return strings.HasSuffix(arg, "${secret:"+Vault+"/"+item.Name+"}") })
		if i > 0 && slices.Contains([]string{"-c", "-lc", "-ic", "/c", "-command", "-e"}, strings.ToLower(args[i-1])) {
			if masked, masks := redact.New(nil).Text([]byte(item.Value)); masks > 0 {
				return blank.settings(blank.url("", string(masked)))
			}
		}
	}
	return ""
}

// StoreSecrets puts the sources' secrets in the vault.
func (p *Plan) StoreSecrets(v *secret.Vault, by secret.Actor) error {
	var items []secret.Item
	for _, s := range p.Sources {
		items = append(items, s.Secrets...)
	}
	if len(items) == 0 {
		return nil
	}
	// An agent that may make vaults could have made this one first.
	shares, err := v.Shares()
	if i := slices.IndexFunc(shares, func(s *secret.Share) bool { return s.Vault == Vault && s.Key == "" }); i >= 0 {
		return fmt.Errorf("%s can read the whole vault %q, where these secrets would go; end that with `sluice secret revoke %[2]s %[1]s`", shares[i].Holder, Vault)
	}
	if err == nil {
		_, err = v.Set(by, items...)
	}
	return err
}

// DropSecrets takes those of the sources that failed out again.
func (p *Plan) DropSecrets(v *secret.Vault, by secret.Actor) (err error) {
	for _, s := range p.Sources {
		for _, item := range s.Secrets {
			if s.New && !s.kept() {
				err = errors.Join(err, v.Remove(by, item.Vault+"/"+item.Name))
			}
		}
	}
	return err
}
