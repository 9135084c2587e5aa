package evidence

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"sluice/internal/config"
	"sluice/internal/evidence/haidaa"
	"sluice/internal/web"
)

// Resolve returns the settings in force, with the token filled in: the section,
// which may be nil, and over it the HAIDAA_* variables if they count.
func Resolve(section *config.Evidence, variables bool, expand func(string) (string, error)) (s config.Evidence, err error) {
	if section != nil {
		s = *section
	}
	env := func(name string) string {
		if !variables {
			return ""
		}
		return strings.TrimSpace(os.Getenv("HAIDAA_" + name))
	}
	if s.Origin != "" {
		if s.Origin, err = web.ParseOrigin(s.Origin); err != nil {
			return s, fmt.Errorf("evidence.origin: %w", err)
		}
	}
	if address := env("API_ORIGIN"); address != "" {
		origin, err := web.ParseOrigin(address)
		if err != nil {
			return s, fmt.Errorf("HAIDAA_API_ORIGIN: %w", err)
		} else if s.Origin != "" && origin != s.Origin { // these belong to the other service
			s.Token, s.Namespace, s.Schema = "", "", ""
		}
		s.Origin = origin
	}
	switch mode := env("MODE"); mode {
	case "":
	case "read", "anonymous":
		s.Contribute = false
	case "contribute":
		s.Contribute, s.Outbox = true, cmp.Or(s.Outbox, config.Path(config.ExpandHome("~/.haidaa-mcp/outbox")))
	default:
		return s, fmt.Errorf("HAIDAA_MODE is %q; set it to contribute, or unset it to only read", mode)
	}
	path := func(name string) config.Path { return config.Path(config.ExpandHome(env(name))) }
	s.Key, s.Outbox = cmp.Or(path("SIGNING_KEY_FILE"), s.Key), cmp.Or(path("OUTBOX_DIR"), s.Outbox)
	s.Actor, s.Namespace = cmp.Or(env("ACTOR_ID"), s.Actor), cmp.Or(env("NAMESPACE_ID"), s.Namespace)
	if token := env("TOKEN"); token != "" {
		s.Token = token
	} else if s.Token, err = expand(s.Token); err != nil {
		return s, fmt.Errorf("evidence.token: %w", err)
	}
	switch {
	case s.Token != "" && s.Origin == "":
		err = errors.New("HAIDAA_TOKEN is set but no origin is, so contributions would go to the local notebook; " +
			"set HAIDAA_API_ORIGIN to the token's service, or unset the token")
	case s.Contribute && s.Origin != "" && s.Token == "":
		err = fmt.Errorf("contributing to %s needs its bearer token, in HAIDAA_TOKEN or evidence.token", s.Origin)
	case s.Actor != "" && !haidaa.IsActor(s.Actor):
		err = errors.New("the actor (HAIDAA_ACTOR_ID, evidence.actor) must be dsm:actor:sha256: and 64 lowercase hex digits")
	case s.Namespace != "" && !haidaa.IsUUID(s.Namespace):
		err = errors.New("the namespace (HAIDAA_NAMESPACE_ID, evidence.namespace) must be a UUID")
	}
	return s, err
}

// Anonymous is the read-only HTTP mode that HAIDAA_TRANSPORT=http asks for.
type Anonymous struct {
	Listen         string
	hosts, origins []string
}

// AnonymousMode reads the variables, and returns nil if they ask for stdio.
func AnonymousMode() (*Anonymous, error) {
	switch transport := os.Getenv("HAIDAA_TRANSPORT"); transport {
	case "", "stdio":
		return nil, nil
	case "http":
	default:
		return nil, fmt.Errorf("HAIDAA_TRANSPORT is %q; set it to stdio or http", transport)
	}
	for _, name := range []string{"HAIDAA_TOKEN", "HAIDAA_SIGNING_KEY_FILE", "HAIDAA_ACTOR_ID", "HAIDAA_MODE"} {
		if value := strings.TrimSpace(os.Getenv(name)); value != "" && (name != "HAIDAA_MODE" || value == "contribute") {
			return nil, fmt.Errorf("the HTTP mode is anonymous and read-only, and does not start with contribution credentials present; unset %s", name)
		}
	}
	port := cmp.Or(os.Getenv("PORT"), "3000")
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return nil, fmt.Errorf("PORT is %q; set it to a number from 1 to 65535", port)
	}
	m := &Anonymous{Listen: net.JoinHostPort("127.0.0.1", port)}
	hosts, origins := cmp.Or(os.Getenv("HAIDAA_HTTP_HOSTS"), m.Listen+",localhost:"+port), os.Getenv("HAIDAA_HTTP_ORIGINS")
	if strings.Contains(hosts+origins, "*") {
		return nil, errors.New("HAIDAA_HTTP_HOSTS and HAIDAA_HTTP_ORIGINS are exact lists, without wildcards")
	}
	separator := func(r rune) bool { return r == ',' || r == ' ' }
	m.hosts, m.origins = strings.FieldsFunc(hosts, separator), strings.FieldsFunc(origins, separator)
	return m, nil
}

// Adjust gives a configuration the mode's limits, and takes its credentials away.
func (m *Anonymous) Adjust(cfg *config.Config) {
	h := &cfg.HTTP
	h.Anonymous, h.Hosts, h.Origins, h.TLS = []string{Name}, m.hosts, m.origins, nil
	h.Rate, h.InFlight, cfg.Limits.Message = 60, 8, 128<<10
	if cfg.Evidence != nil {
		cfg.Evidence = &config.Evidence{Origin: cfg.Evidence.Origin}
	}
}
