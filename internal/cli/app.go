package cli

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"sluice/internal/config"
	"sluice/internal/home"
	"sluice/internal/oauth"
	"sluice/internal/secret"
)

// app is what commands share. It opens each part on first use, and closes them after the command.
type app struct {
	in       *os.File
	out, err io.Writer

	// Both are set by load. A command that needs another home sets home first.
	home   home.Home
	config *config.Config
	// state is set by open.
	state *home.State
	// secrets and logins are set by vault, and sources by gate.
	secrets *secret.Vault
	logins  *oauth.Logins
	sources *sources
	// listening is the URL of `sluice serve`, once it is up on loopback with all its pages.
	listening atomic.Pointer[string]

	// adjust, if set, edits each configuration as it is loaded.
	adjust func(*config.Config)

	closers []func() error
}

// load finds the home and reads sluice.yaml. It makes nothing.
func (a *app) load() (err error) {
	if a.home == (home.Home{}) {
		if a.home, err = home.Find(); err != nil {
			return err
		}
	}
	if a.config == nil {
		a.config, err = a.readConfig()
	}
	return err
}

func (a *app) readConfig() (*config.Config, error) {
	cfg, err := config.Load(a.home.Config())
	if err == nil && a.adjust != nil {
		a.adjust(cfg)
	}
	return cfg, err
}

// open is load, and then opens the keys, the store and the ledger.
func (a *app) open() (*home.State, error) {
	if a.state != nil {
		return a.state, nil
	}
	if err := a.load(); err != nil {
		return nil, err
	}
	state, err := a.home.Open(a.config)
	if err != nil {
		return nil, err
	}
	a.state = state
	a.onClose(state.Close)
	state.Maintain()
	return state, nil
}

// onClose runs f after the command, before whatever was opened earlier is closed.
func (a *app) onClose(f func() error) { a.closers = append(a.closers, f) }

func (a *app) close() (err error) {
	for _, f := range slices.Backward(a.closers) {
		err = errors.Join(err, f())
	}
	a.closers = nil
	return err
}
