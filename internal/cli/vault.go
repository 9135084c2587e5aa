package cli

import (
	"fmt"
	"os"

	"sluice/internal/chat"
	"sluice/internal/config"
	"sluice/internal/gate"
	"sluice/internal/oauth"
	"sluice/internal/secret"
	"sluice/internal/source/vault"
)

func init() { builtins["vault"] = builtin{open: openVaultSource} }

// vault is open, and returns the vault.
func (a *app) vault() (*secret.Vault, error) {
	if a.secrets == nil {
		state, err := a.open()
		if err != nil {
			return nil, err
		}
		a.secrets = secret.Open(state.Store, state.Ledger, state.Keys)
		a.logins = oauth.Open(state.Store, a.secrets, state.Keys)
		a.onClose(a.logins.Close)
	}
	return a.secrets, nil
}

func openVaultSource(a *app, _ *config.Config, alone bool) (gate.Source, error) {
	o := vault.Options{
		Permissions: func() []config.Permission { return a.settings().Vault.Granted() },
		Refers:      func(ref string) (bool, error) { return config.Refers(a.home.Config(), ref) },
	}
	if list, set := os.LookupEnv("CHATBOARD_MCP_PERMISSIONS"); set && alone {
		fixed, err := config.ParsePermissions(list)
		if err != nil {
			return nil, fmt.Errorf("CHATBOARD_MCP_PERMISSIONS: %w", err)
		}
		o.Permissions = func() []config.Permission { return fixed }
	}
	mode := os.Getenv("CHATBOARD_MCP_MODE")
	if alone && mode != "" && mode != "live" && mode != "demo" {
		return nil, fmt.Errorf("CHATBOARD_MCP_MODE is %q; set it to demo for sample data, or unset it", mode)
	}
	var err error
	if o.Vault, err = a.vault(); err != nil {
		return nil, err
	}
	if o.Ledger = a.state.Ledger; alone && mode == "demo" {
		return vault.NewDemo(o)
	}
	o.Chats = chat.Open(a.state.Store, o.Ledger, o.Vault)
	return vault.New(o), nil
}
