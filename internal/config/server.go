package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"sluice/internal/web"
)

// Builtins are the names of the built-in sources.
var Builtins = []string{"vault", "code", "ops", "evidence"}

// Servers are the user's own sources, by name.
type Servers map[string]*Server

func (Servers) checkKey(name string) error { return CheckName(name) }

// CheckName reports why name cannot be a server's.
func CheckName(name string) error {
	switch {
	case slices.Contains(Builtins, name) || name == "sluice":
		return fmt.Errorf("%q is the name of a built-in source; give this server another", name)
	case name == "" || len(name) > 100 || name != strings.TrimSpace(name) || name[0] == '-' ||
		strings.ContainsFunc(name, func(r rune) bool { return strings.ContainsRune(`/\*`, r) || !unicode.IsPrint(r) }):
		return fmt.Errorf(`%q cannot name a source: use up to 100 bytes of printable text, without / \ * or a leading -`, name)
	}
	return nil
}

// Server is one of the user's sources: a command, a URL or declared operations.
// Its text may hold references, which Expand fills in when it starts.
type Server struct {
	Pos `json:"-"`

	Type    string            `yaml:"type"`
	Command string            `yaml:"command"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env"`
	PassEnv []string          `yaml:"pass_env"`
	Cwd     string            `yaml:"cwd"`
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	// SecretsInArgs lets args hold secrets, for a server that takes its key no other way.
	SecretsInArgs bool `yaml:"secrets_in_args"`
	Disabled      bool `yaml:"disabled"`
	// Project keeps a server out of the merged list, except inside this folder.
	Project Path `yaml:"project"`

	Include Include  `yaml:"include"`
	Exclude []string `yaml:"exclude"`
	// Labels is nil when not given, and empty when given as [].
	Labels []Label `yaml:"labels"`
	// ToolLabels replaces Labels for the tools that match a pattern.
	ToolLabels map[string][]Label `yaml:"tool_labels"`

	Shared       bool     `yaml:"shared"`
	Lazy         bool     `yaml:"lazy"`
	IdleStop     Duration `yaml:"idle_stop"`
	StartTimeout Duration `yaml:"start_timeout"`
	Timeout      Duration `yaml:"timeout"`

	Sandbox    *Sandbox   `yaml:"sandbox"`
	Auth       *Auth      `yaml:"auth"`
	Signing    *Signing   `yaml:"signing"`
	Pass       *Pass      `yaml:"pass"`
	Operations Operations `yaml:"operations"`

	// Wrapped marks the server of `sluice wrap`. Its command line is taken as
	// it stands, and it inherits the host's environment.
	Wrapped bool `yaml:"-"`
}

// NewServer returns a server with the default settings.
func NewServer() *Server {
	s := new(Server)
	s.defaults()
	return s
}

func (s *Server) defaults() {
	s.StartTimeout, s.Timeout = Duration(2*time.Minute), Duration(time.Hour)
}

func (s *Server) check() error {
	kinds := 0
	for _, given := range []bool{s.Command != "", s.URL != "", len(s.Operations) > 0} {
		if given {
			kinds++
		}
	}
	switch {
	case kinds != 1:
		return errors.New("a server needs exactly one of command, url and operations")
	case s.URL != "" && (s.Sandbox != nil || len(s.Args)+len(s.Env) > 0):
		return errors.New("args, env and sandbox are for a command, and this server has a url")
	case s.URL == "" && (len(s.Headers) > 0 || s.Auth != nil):
		return errors.New("headers and auth are for a url, and this server has none")
	case len(s.Args) == 0 && (strings.Contains(s.Command, " -") || strings.Contains(s.Command, " @")):
		return errors.New("command is the program alone; put the rest of the line in args: [...]")
	case s.StartTimeout == 0 || s.Timeout == 0:
		return errors.New("a timeout must be longer than zero")
	case !s.SecretsInArgs && slices.ContainsFunc(s.Args, func(arg string) bool { return strings.Contains(arg, "${secret:") }):
		return errors.New("a secret in args would show in the process list; pass it in env, or add secrets_in_args: true if the server takes it no other way")
	}
	if s.URL != "" && !strings.Contains(s.URL, "${") {
		if _, err := web.ParseURL(s.URL); err != nil {
			return err
		}
	}
	if err := s.checkAuth(); err != nil || s.Type == "" {
		return err
	}
	return oneOf("type", s.Type, "stdio", "http", "streamable-http", "streamable_http", "streamableHttp", "sse")
}

// Under returns a wrapped server with the restrictions of the configured one
// of its name, which may be nil. It gets none of that one's credentials.
func (s *Server) Under(configured *Server) *Server {
	own := *s
	if c := configured; c != nil {
		own.Include, own.Exclude, own.Labels, own.ToolLabels = c.Include, c.Exclude, c.Labels, c.ToolLabels
		own.StartTimeout, own.Timeout, own.Signing = c.StartTimeout, c.Timeout, c.Signing
		if s.URL == "" {
			own.Sandbox = c.Sandbox
		}
	}
	return &own
}

// Argv returns the command and its arguments, with their references as written.
func (s *Server) Argv() []string { return append([]string{s.Command}, s.Args...) }

// Include holds the patterns of the tools to offer. nil offers all.
type Include []string

// check keeps a list whose items are all commented out from offering everything.
func (i *Include) check() error {
	if *i == nil {
		return errors.New("include has no value; name the tools, write [] for none, or leave the key out for all")
	}
	return nil
}

// Offers reports whether include and exclude let a tool through.
func (s *Server) Offers(tool string) bool {
	matches := func(pattern string) bool { return Match(pattern, tool) }
	return (s.Include == nil || slices.ContainsFunc(s.Include, matches)) && !slices.ContainsFunc(s.Exclude, matches)
}

// Match reports whether name fits a pattern in which * stands for any text.
func Match(pattern, name string) bool {
	prefix, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, prefix)
	for ok {
		var part string
		if part, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

// Label tells data-flow rules what a source or tool touches.
type Label string

// The labels.
const (
	Private   Label = "private"
	Untrusted Label = "untrusted"
	Outbound  Label = "outbound"
)

func (l *Label) check() error { return oneOf("label", *l, "private", "untrusted", "outbound") }
