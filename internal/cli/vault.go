package cli

import (
	"sync"

	"sluice/internal/home"
	"sluice/internal/secret"
)

// vaults holds one vault for each open state, because a vault remembers what it was told to watch.
var vaults sync.Map

// vault is open, and returns the state's vault.
func (a *app) vault() (*secret.Vault, error) {
	state, err := a.open()
	if err != nil {
		return nil, err
	}
	return vaultOf(state), nil
}

func vaultOf(state *home.State) *secret.Vault {
	v, _ := vaults.LoadOrStore(state, secret.Open(state.Store, state.Ledger, state.Keys))
	return v.(*secret.Vault)
}
