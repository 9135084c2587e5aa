package cli

import (
	"context"

	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/pin"
	"sluice/internal/policy"
	"sluice/internal/source/command"
	"sluice/internal/source/upstream"
)

// expand fills in the variables and secrets in a setting.
func (a *app) expand(text string) (string, error) {
	vault, err := a.vault()
	if err != nil {
		return "", err
	}
	return config.Expand(text, vault.Value)
}

// hiddenFiles are those outside the home that no server may read.
func hiddenFiles(cfg *config.Config) []string {
	if cfg.HTTP.TLS == nil {
		return nil
	}
	return []string{string(cfg.HTTP.TLS.Key)}
}

func (a *app) upstream(g *gate.Gate, cfg *config.Config, name string, server *config.Server) *upstream.Source {
	return upstream.New(a.upstreamOptions(g, cfg, name, server))
}

func (a *app) upstreamOptions(g *gate.Gate, cfg *config.Config, name string, server *config.Server) upstream.Options {
	credentials := a.credentials(name, server)
	o := upstream.Options{Name: name, Server: server, Limit: cfg.Limits.Message, Home: a.home, Hide: hiddenFiles(cfg), Outlet: g.Outlet(name)}
	if o.Outlet.Personal = credentials.Key; server.SignsIn() {
		o.Credentials = credentials
	}
	if server.Wrapped { // a host shows its server's stderr
		o.Echo = a.err
	}
	return o
}

// describe returns a server as policy and approvals see it.
func (a *app) describe(name string, server *config.Server) (policy.Source, error) {
	if len(server.Operations) > 0 {
		return policy.Source{Name: name, Target: command.Target(server)}, nil
	}
	vault, err := a.vault()
	if err != nil {
		return policy.Source{}, err
	}
	// People put keys in command lines and URLs.
	upstream.EachSetting(server, vault.Watch)
	redactor, err := vault.Redactor()
	if err != nil {
		return policy.Source{}, err
	}
	target, _ := redactor.Text([]byte(upstream.Target(server, a.state.Keys.Seed("server settings"))))
	return policy.Source{Name: name, Target: string(target), Remote: server.URL != ""}, nil
}

// listLive lists a server as a client of a profile, and leaves the pins alone.
func (a *app) listLive(ctx context.Context, name string, server *config.Server, profile string) ([]pin.Item, error) {
	vault, err := a.vault()
	if err != nil {
		return nil, err
	}
	source := a.upstream(gate.New(a.state, vault), a.config, name, server)
	defer source.Close() //nolint:errcheck // only its log file can fail to close
	defer context.AfterFunc(ctx, func() { _ = source.Close() })()
	catalog, err := source.Probe(&policy.Caller{Name: "local", Front: "cli"}, profile)
	if err != nil {
		return nil, err
	}
	return catalog.Items(), nil
}
