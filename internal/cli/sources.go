package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/policy"
	"sluice/internal/source/command"
	"sluice/internal/source/upstream"
)

// sources keeps a gate's sources in step with the configuration.
type sources struct {
	app  *app
	gate *gate.Gate
	// only, if not nil, names the sources to mount, in place of all that are configured.
	only []string

	mu       sync.Mutex
	running  map[string]*running
	retiring map[*running]struct{}
}

type running struct {
	gate.Source
	settings string // it is restarted when these change
}

// gate opens the gate on the named sources, or on all that are configured.
func (a *app) gate(ctx context.Context, names ...string) (*gate.Gate, error) {
	if err := a.load(); err != nil {
		return nil, err
	}
	s := &sources{app: a, only: names, running: map[string]*running{}, retiring: map[*running]struct{}{}}
	a.sources = s
	for _, name := range names {
		if b, ok := builtins[name]; ok {
			source, err := b.open(a, a.config, true) // first, because it may choose another home
			if err != nil {
				return nil, err
			}
			settings, _ := section(a.config, name)
			s.running[name] = &running{source, settings}
		} else if server := a.config.Servers[name]; server == nil {
			return nil, fmt.Errorf("unknown source %q in %s; %s", name, a.home.Config(), config.Suggest(name, sourceNames(a.config)))
		} else if server.Disabled {
			return nil, server.Errorf("the source %q is disabled", name)
		}
	}
	vault, err := a.vault()
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.gate = gate.New(a.state, vault)
	s.gate.Command = sync.OnceValue(selfCommand)
	a.onClose(s.gate.Close)
	a.onClose(s.close)
	if err := s.apply(a.config); err != nil {
		return nil, err
	}
	watching, stop := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { s.watch(watching) })
	a.onClose(func() error { stop(); watcher.Wait(); return nil })
	return s.gate, nil
}

// settings returns the configuration in force, which follows the file once the gate is open.
func (a *app) settings() *config.Config {
	if a.sources != nil && a.sources.gate != nil && a.sources.gate.Config() != nil {
		return a.sources.gate.Config()
	}
	return a.config
}

func sourceNames(cfg *config.Config) []string {
	return slices.Concat(slices.Sorted(maps.Keys(cfg.Servers)), config.Builtins)
}

func (s *sources) wanted(cfg *config.Config, name string) bool {
	if slices.Contains(s.only, name) {
		return true
	}
	_, configured := section(cfg, name)
	all := s.only == nil || slices.ContainsFunc(s.only, func(name string) bool { return builtins[name].needsOthers })
	return all && (configured || cfg.Servers[name] != nil)
}

// apply mounts the sources of cfg, keeping those whose settings are unchanged.
func (s *sources) apply(cfg *config.Config) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := map[string]*running{}
	defer func() { // whichever set lost
		lost, kept := s.running, next
		if err != nil {
			lost, kept = next, s.running
		}
		for name, r := range lost {
			if kept[name] != r {
				s.retire(r)
			}
		}
		s.running = kept
	}()
	var mounts []*gate.Mount
	for _, name := range sourceNames(cfg) {
		server := cfg.Servers[name]
		if !s.wanted(cfg, name) || server != nil && server.Disabled {
			continue
		}
		if next[name], err = s.start(cfg, name); err != nil {
			delete(next, name)
			return err
		}
		m := &gate.Mount{Source: policy.Source{Name: name, Target: "built in", Builtin: true}, Tools: next[name].Source, Foreign: builtins[name].foreign}
		if far, ok := next[name].Source.(interface{ Destination() string }); ok {
			m.Target = far.Destination()
		}
		if server != nil {
			m.Server, m.Apart = server, !inProject(server)
			if m.Source, err = s.app.describe(name, server); err != nil {
				return err
			}
		}
		mounts = append(mounts, m)
	}
	return s.gate.Configure(cfg, mounts)
}

func (s *sources) start(cfg *config.Config, name string) (*running, error) {
	settings, _ := section(cfg, name)
	server := cfg.Servers[name]
	if server != nil {
		process := *server // without what only the gate reads
		process.Include, process.Exclude, process.Labels, process.ToolLabels, process.Signing, process.Pass, process.Project = nil, nil, nil, nil, nil, nil, ""
		settings = asYAML(&process) + cfg.Limits.Message.String()
	}
	if r := s.running[name]; r != nil && r.settings == settings {
		return r, nil
	}
	a, r := s.app, &running{settings: settings}
	var err error
	switch {
	case server == nil:
		r.Source, err = builtins[name].open(a, cfg, slices.Contains(s.only, name))
	case len(server.Operations) > 0:
		o := a.upstreamOptions(s.gate, cfg, name, server)
		r.Source, err = command.New(command.Options{Name: name, Server: server, Home: o.Home, Hide: o.Hide, Outlet: o.Outlet})
	default:
		heir := a.upstream(s.gate, cfg, name, server)
		if r.Source = heir; s.running[name] != nil {
			if old, ok := s.running[name].Source.(*upstream.Source); ok {
				heir.Inherit(old)
			}
		}
	}
	return r, err
}

func inProject(server *config.Server) bool {
	dir, err := os.Getwd()
	separator := string(filepath.Separator)
	return server.Project == "" || err == nil && strings.HasPrefix(dir+separator, filepath.Clean(string(server.Project))+separator)
}

// retire stops a source in the background, once its calls are done. The caller holds mu.
func (s *sources) retire(r *running) {
	stop := r.Close
	if server, ok := r.Source.(*upstream.Source); ok {
		stop = server.Drain
	}
	s.retiring[r] = struct{}{}
	go func() {
		if err := stop(); err != nil {
			slog.Warn("a source did not stop cleanly", "error", err)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.retiring, r)
	}()
}

func (s *sources) close() error {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.running))
	for r := range s.retiring {
		if _, drains := r.Source.(*upstream.Source); drains {
			all = append(all, r)
		}
	}
	s.mu.Unlock()
	errs := make([]error, len(all))
	var wg sync.WaitGroup
	for i, r := range all {
		wg.Go(func() { errs[i] = r.Close() })
	}
	wg.Wait()
	return errors.Join(errs...)
}
