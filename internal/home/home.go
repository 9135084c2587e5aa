// Package home finds Sluice's folders and opens the state in them.
package home

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// Home is where the configuration and the state live. The two may be one folder.
type Home struct {
	ConfigDir string
	StateDir  string
}

// At returns the home that keeps everything in dir.
func At(dir string) Home { return Home{dir, dir} }

// Find returns the home in SLUICE_HOME, or else the platform's usual folders.
func Find() (Home, error) {
	if dir := os.Getenv("SLUICE_HOME"); dir != "" {
		dir, err := filepath.Abs(dir)
		return At(dir), err
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return Home{}, fmt.Errorf("%w; set SLUICE_HOME to a folder for Sluice's files", err)
	}
	config, err := os.UserConfigDir()
	if err != nil {
		return Home{}, err
	}
	state := config
	switch runtime.GOOS {
	case "darwin":
	case "windows":
		state = cmp.Or(os.Getenv("LocalAppData"), config)
	default: // people publish ~/.config, so the keys stay out of it
		state = cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(user, ".local", "state"))
	}
	return Home{filepath.Join(config, "sluice"), filepath.Join(state, "sluice")}, nil
}

// Config is the path of sluice.yaml.
func (h Home) Config() string { return filepath.Join(h.ConfigDir, "sluice.yaml") }

// Keys is the path of the key file.
func (h Home) Keys() string { return filepath.Join(h.StateDir, "keys.json") }

// Store is the path of the SQLite database.
func (h Home) Store() string { return filepath.Join(h.StateDir, "sluice.db") }

// PublicKey is the path of the ledger's first public key.
func (h Home) PublicKey() string { return filepath.Join(h.StateDir, "ledger.pub") }

// Checkpoint is the path of the last checkpoint that verified.
func (h Home) Checkpoint() string { return filepath.Join(h.StateDir, "ledger.checkpoint") }

// Logs is the folder of the servers' logs.
func (h Home) Logs() string { return filepath.Join(h.StateDir, "logs") }
