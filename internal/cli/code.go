package cli

import (
	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/source/code"
	"sluice/internal/source/code/js"
)

func init() {
	builtins[code.Name] = builtin{open: openCode, needsOthers: true}
	workers[js.WorkerName] = js.Worker
}

func openCode(a *app, cfg *config.Config, alone bool) (gate.Source, error) {
	settings := cfg.CodeOrDefault()
	relay, err := a.hostRelay(settings, alone)
	if err != nil {
		return nil, err
	}
	if relay != nil {
		vault, err := a.vault()
		if err != nil {
			return nil, err
		}
		vault.Watch(code.TokenVariable, relay.Token)
	}
	return code.Open(code.Options{Home: a.home, Settings: settings, Relay: relay, Gate: func() *gate.Gate { return a.sources.gate }}), nil
}

// hostRelay returns the settings of the execution hosts' relay, or nil if it is off.
func (a *app) hostRelay(settings *config.Code, variables bool) (*config.HostRelay, error) {
	return code.RelaySettings(settings.Relay, variables, func(ref string) (string, error) {
		vault, err := a.vault() // only now, since `sluice host` seldom needs a store
		if err != nil {
			return "", err
		}
		return vault.Value(ref)
	})
}
