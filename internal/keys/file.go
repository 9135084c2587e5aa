package keys

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"github.com/go-json-experiment/json"

	"sluice/internal/durable"
	"sluice/internal/rawjson"
)

// Protection is what stands between the key file and the root.
type Protection string

// The protections.
const (
	Keyring    Protection = "keyring"    // the file opens only with a key in the OS keyring
	Passphrase Protection = "passphrase" // the file opens only with a passphrase
	File       Protection = "file"       // only the file's mode, 0600
)

// Describe completes "The keys are protected by".
func (p Protection) Describe() string {
	return map[Protection]string{Keyring: "the OS keyring", Passphrase: "a passphrase", File: "the mode of their file (0600) alone"}[p]
}

// Protection says how the ring was kept when it was loaded or last saved.
func (r *Ring) Protection() Protection { return r.protection }

type file struct {
	Version    int        `json:"version"`
	Protection Protection `json:"protection"`
	// Account names the keyring's entry.
	Account string `json:"account,omitzero"`
	// Root is encrypted, except under File.
	Root []byte `json:"root"`
}

// Save writes the ring under the best protection at hand: the passphrase in
// the environment, or else the OS keyring, or else the file's mode. It never prompts.
func (r *Ring) Save(path string) error {
	switch passphrase, err := envPassphrase(); {
	case err != nil:
		return err
	case passphrase != "":
		return r.SaveAs(path, Passphrase, passphrase)
	case keyringSuits(path) && r.SaveAs(path, Keyring, "") == nil:
		return nil
	}
	return r.SaveAs(path, File, "")
}

// SaveAs writes the ring under one protection. Only Passphrase uses passphrase.
func (r *Ring) SaveAs(path string, p Protection, passphrase string) (err error) {
	f := file{Version: 1, Protection: p, Root: r.root}
	switch p {
	case Passphrase:
		f.Root, err = r.WrapWith(passphrase)
	case Keyring:
		// The keyring holds a key to the file and not the root, so that neither is enough alone.
		outer := New()
		f.Account, f.Root = rand.Text(), outer.Box("key file").Seal(r.root, nil)
		err = keyringSet(f.Account, outer.root)
	}
	if err != nil {
		return err
	}
	if err := durable.WriteFile(path, rawjson.From(f), 0o600); err != nil {
		return err
	}
	r.protection = p
	return nil
}

// Load reads a ring that Save wrote. It prompts for a passphrase only at a terminal.
func Load(path string) (*Ring, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var f file
	if json.Unmarshal(data, &f) != nil || f.Version != 1 {
		f = file{}
	}
	ring, err := f.open()
	if errors.Is(err, ErrDamaged) {
		return nil, fmt.Errorf("the key file %s is damaged; restore it from a backup, or run `sluice keys recover`", path)
	}
	return ring, err
}

// BareIn reports whether the text of a key file holds this ring's root, unencrypted.
func (r *Ring) BareIn(data []byte) bool {
	var f file
	return json.Unmarshal(data, &f) == nil && bytes.Equal(f.Root, r.root)
}

func (f *file) open() (*Ring, error) {
	switch f.Protection {
	case File:
		return fromRoot(f.Root, File)
	case Passphrase:
		return Unwrap(f.Root)
	case Keyring:
		outer, err := keyringGet(f.Account)
		if err != nil {
			return nil, fmt.Errorf("the keys are locked by the OS keyring: %w; unlock it, or run `sluice keys recover`", err)
		}
		root, err := outer.Box("key file").Open(f.Root, nil)
		if err != nil {
			return nil, err
		}
		return fromRoot(root, Keyring)
	}
	return nil, ErrDamaged
}

func fromRoot(root []byte, p Protection) (*Ring, error) {
	if len(root) != rootSize {
		return nil, ErrDamaged
	}
	return &Ring{root, p}, nil
}
