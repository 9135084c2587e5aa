package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"sluice/internal/config"
	"sluice/internal/hostconfig"
	"sluice/internal/secret"
)

// Source is a server as sluice.yaml will have it. Several entries may share one.
type Source struct {
	Name   string
	Server *config.Server
	// New is unset if sluice.yaml has it already.
	New bool
	// Secrets are those that its references need in the vault.
	Secrets []secret.Item
	// Err says why it failed its trial.
	Err error
	// SignIn is set if all that it lacks is a login. It is saved, so that `sluice login` knows it.
	SignIn bool

	translation *hostconfig.Translation
}

// Plan is what an import will do.
type Plan struct {
	Items   []*Item
	Sources []*Source

	config *config.Config
	// held is the vault's Value.
	held    func(ref string) (string, error)
	pending map[string]string
}

// NewPlan returns an empty plan on top of a configuration. held is the vault's Value.
func NewPlan(cfg *config.Config, held func(ref string) (string, error)) *Plan {
	return &Plan{config: cfg, held: held, pending: map[string]string{}}
}

// Import gives each item that is not left a source. Entries share one only if their servers are the same.
func (p *Plan) Import(items []*Item) {
	p.Items = append(p.Items, items...)
	for _, item := range items {
		for n := 0; !item.Guarded && item.Left == "" && item.Source == nil; n++ {
			name := candidate(item.Entry, n)
			if config.CheckName(name) != nil {
				continue
			}
			var err error
			if item.Source, err = p.place(name, item.translation.Server); err != nil {
				item.Left = err.Error()
			} else if s := item.Source; s != nil {
				s.translation = cmp.Or(s.translation, item.translation)
				item.Notes = append(item.Notes, item.translation.Notes...)
			}
		}
	}
}

// Add plans one server under exactly this name, and an entry for it in each of the hosts.
func (p *Plan) Add(name string, server *config.Server, hosts []*hostconfig.Host) (*Source, error) {
	s, err := p.place(name, server)
	if err != nil {
		return nil, err
	} else if s == nil {
		return nil, fmt.Errorf("another server is called %s; choose another name, or run `sluice remove %[1]s`", name)
	}
	for _, host := range hosts {
		e := host.NewEntry(name)
		f, err := hostconfig.Read(e.Path)
		if err != nil {
			return nil, err
		}
		switch now := f.At(e.Keys); {
		case now == nil:
			p.Items = append(p.Items, &Item{Entry: e, Source: s, target: e, portable: f.Tracked()})
		case hostconfig.ToSluice(now) == nil:
			return nil, fmt.Errorf("%s has its own %s; choose another name, or run `sluice import`", host.Name, name)
		}
	}
	return s, nil
}

// candidate returns an entry's nth choice of name.
func candidate(e *hostconfig.Entry, n int) string {
	plain := func(text string) string {
		words := strings.FieldsFunc(text, func(r rune) bool {
			return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && r != '_' && r != '.' && r != '-'
		})
		text = strings.TrimLeft(strings.Join(words, "-"), "-.")
		return strings.ToValidUTF8(text[:min(len(text), 36)], "")
	}
	name := cmp.Or(plain(e.Name), "server")
	if e.Project != "" {
		name += "-" + cmp.Or(plain(filepath.Base(e.Project)), "project")
	}
	switch n {
	case 0:
		return name
	case 1:
		return name + "-" + e.Host.ID
	}
	return fmt.Sprintf("%s-%d", name, n)
}

// place returns the source of this name for a server, or nil if a different server has the name.
func (p *Plan) place(name string, server *config.Server) (*Source, error) {
	s := &Source{Name: name, New: true}
	if err := p.conceal(s, server); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(p.Sources, func(other *Source) bool { return other.Name == name }); i >= 0 {
		if other := p.Sources[i]; alike(other.Server, s.Server) && (!other.New || slices.Equal(other.Server.Args, s.Server.Args)) {
			return other, nil
		}
		return nil, nil
	}
	if have := p.config.Servers[name]; have != nil {
		if have.Disabled || !alike(have, s.Server) {
			return nil, nil
		}
		s.Server, s.New = have, false
	} else if err := s.check(); err != nil {
		return nil, err
	}
	for _, item := range s.Secrets {
		p.pending[item.Vault+"/"+item.Name] = item.Value
	}
	p.Sources = append(p.Sources, s)
	return s, nil
}

// alike reports whether have, which may be frozen or restricted, starts the same server as s.
func alike(have, s *config.Server) bool {
	sameArg := func(have, arg string) bool {
		pkg, floats := strings.CutSuffix(arg, latest)
		return have == arg || floats && strings.HasPrefix(have, pkg+"@")
	}
	return have.Command == s.Command && slices.EqualFunc(have.Args, s.Args, sameArg) && maps.Equal(have.Env, s.Env) &&
		slices.Equal(have.PassEnv, s.PassEnv) && have.Cwd == s.Cwd && have.Project == s.Project &&
		have.URL == s.URL && maps.Equal(have.Headers, s.Headers) && reflect.DeepEqual(have.Auth, s.Auth)
}

// check reads the source as sluice.yaml would.
func (s *Source) check() error {
	text, err := withServers(nil, []*Source{s})
	if err == nil {
		_, err = config.Parse("", text)
	}
	return err
}

// Trial returns the server as it can be started here, outside its host, and whether that is no different.
func (s *Source) Trial() (server *config.Server, exact bool) {
	if server = s.Server; s.translation != nil {
		server = s.translation.ForTrial(server)
	}
	server = InProject(server)
	return server, reflect.DeepEqual(server, s.Server)
}

// Unknown names the variables that were empty in the trial, since only the host has them.
func (s *Source) Unknown() []string {
	if s.translation == nil {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(s.translation.Unknown)))
}

// InProject returns a project's server as it runs when its host is in that project.
func InProject(server *config.Server) *config.Server {
	s, project := *server, string(server.Project)
	here, _ := os.Getwd() // without one, it is not the project
	if s.Command != "" && project != "" && project != here && !strings.HasPrefix(s.Cwd, "${") && !filepath.IsAbs(config.ExpandHome(s.Cwd)) {
		s.Cwd = filepath.Join(config.Escape(project), s.Cwd)
	}
	return &s
}

// Working returns the sources that have not failed.
func (p *Plan) Working() []*Source {
	return slices.DeleteFunc(slices.Clone(p.Sources), func(s *Source) bool { return s.Err != nil })
}

func (s *Source) kept() bool { return s.Err == nil || s.SignIn }

// Save adds the new sources to sluice.yaml, except those that failed.
func (p *Plan) Save(path string) error {
	sources := slices.DeleteFunc(slices.Clone(p.Sources), func(s *Source) bool { return !s.New || !s.kept() })
	if len(sources) == 0 {
		return nil
	}
	return editConfig(path, func(text []byte) ([]byte, error) { return withServers(text, sources) })
}

// Switch points the entries whose sources work at Sluice, one file at a time, through write.
// The items of a file that fails are left.
func (p *Plan) Switch(l hostconfig.Launcher, write func(*hostconfig.Change) error) (failures error) {
	files := map[string][]*Item{}
	for _, item := range p.Items {
		if item.Source != nil && item.Source.Err != nil {
			item.Left = item.Source.Err.Error()
		} else if item.Source != nil {
			files[item.target.Path] = append(files[item.target.Path], item)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		var edits []hostconfig.Edit
		for _, item := range files[path] {
			launcher := l
			if item.portable {
				launcher = hostconfig.Launcher{Command: "sluice", Forward: slices.Concat(l.Forward, slices.Sorted(maps.Keys(l.Env)))}
			}
			after := item.Redirected(launcher, item.Source.Name, item.translation)
			edits = append(edits, hostconfig.Edit{Path: item.target.Keys, Before: item.target.Value, After: after})
		}
		change, err := hostconfig.Prepare(path, edits...)
		if err == nil {
			err = write(change)
		}
		for _, item := range files[path] {
			if item.Guarded = err == nil; err != nil {
				item.Left = err.Error()
			}
		}
		failures = errors.Join(failures, err)
	}
	return failures
}
