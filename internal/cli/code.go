package cli

import (
	"sluice/internal/config"
	"sluice/internal/source/code"
)

// hostRelay returns the settings of the execution hosts' relay, or nil if it is off.
func (a *app) hostRelay(variables bool) (*config.HostRelay, error) {
	if err := a.load(); err != nil {
		return nil, err
	}
	return code.RelaySettings(a.config.CodeOrDefault().Relay, variables, func(ref string) (string, error) {
		vault, err := a.vault()
		if err != nil {
			return "", err
		}
		return vault.Value(ref)
	})
}
