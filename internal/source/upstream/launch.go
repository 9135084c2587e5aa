package upstream

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"sluice/internal/config"
	"sluice/internal/policy"
	"sluice/internal/sandbox"
	"sluice/internal/web"
)

// launch is a server's settings with every reference filled in.
type launch struct {
	argv, env []string
	dir       string
	url       *url.URL
	headers   string // as they go on the wire
	grant     string // names the login

	epoch int64 // of the store, when the secrets were last compared
}

// granted is Credentials that tell one login from the next, so that no session or stream outlasts its login.
type granted interface {
	Grant(*policy.Caller) (string, error)
}

func (s *Source) prepare(caller *policy.Caller) (*launch, error) {
	l, server := &launch{epoch: s.Outlet.Epoch()}, s.Server
	withSecrets := func(text string) (string, error) {
		return config.Expand(text, func(ref string) (string, error) { return s.Outlet.Secret(caller, ref) })
	}
	var err error
	word := func(text string, secrets bool) string {
		switch {
		case server.Wrapped || err != nil:
			return text
		case secrets:
			text, err = withSecrets(text)
		default:
			text, err = config.Expand(text, nil)
		}
		return config.ExpandHome(text)
	}
	if server.URL == "" {
		for i, text := range server.Argv() {
			l.argv = append(l.argv, word(text, i > 0 && server.SecretsInArgs))
		}
		if l.dir = word(server.Cwd, false); err != nil {
			return nil, err
		}
		if l.env, err = sandbox.Environment(server, withSecrets); err != nil {
			return nil, err
		}
		for _, variable := range l.env {
			name, value, _ := strings.Cut(variable, "=")
			s.Outlet.Watch(name, value)
		}
		return l, nil
	}

	address := server.URL
	if !server.Wrapped {
		if address, err = withSecrets(address); err != nil {
			return nil, err
		}
	}
	if l.url, err = web.ParseURL(address); err != nil {
		return nil, err
	}
	if credentials, ok := s.Credentials.(granted); ok {
		if l.grant, err = credentials.Grant(caller); err != nil {
			return nil, err
		}
	}
	for name, values := range l.url.Query() {
		s.Outlet.Watch(name, values[0])
	}
	headers := maps.Clone(server.Headers)
	for name, value := range headers {
		if headers[name], err = withSecrets(value); err != nil {
			return nil, err
		}
	}
	if l.url.User != nil {
		headers = withBasicAuth(headers, l.url.User)
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		value := strings.TrimSpace(headers[name])
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("the header %q has a character that HTTP does not allow", name)
		}
		s.Outlet.Watch(name, value)
		if !slices.Contains(ownHeaders, strings.ToLower(name)) {
			l.headers += name + ": " + value + "\r\n"
		}
	}
	return l, nil
}

// ownHeaders are written by the transport, whatever the configuration says.
var ownHeaders = []string{"host", "accept", "accept-encoding", "content-type", "content-length", "transfer-encoding", "connection"}

// outdated reports whether a secret or login has been rotated or removed since the launch.
func (l *launch) outdated(s *Source, caller *policy.Caller) bool {
	if l.epoch == s.Outlet.Epoch() {
		return false
	}
	now, err := s.prepare(caller)
	if err != nil {
		return true
	}
	l.epoch = now.epoch
	return !slices.Equal(l.argv, now.argv) || !slices.Equal(l.env, now.env) || l.grant != now.grant || l.headers != now.headers || fmt.Sprint(l.url) != fmt.Sprint(now.url)
}
