package keys

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"filippo.io/age"

	"sluice/internal/textfile"
)

// scryptCost takes 64 MiB and about a tenth of a second, which every start pays.
const scryptCost = 16

var (
	// ErrNoPassphrase reports that none is set, and that there is no terminal to ask on.
	ErrNoPassphrase = errors.New("the keys need a passphrase: set SLUICE_PASSPHRASE, or SLUICE_PASSPHRASE_FILE to a file that holds it (for a host, in the env of its entry for Sluice)")
	// ErrWrongPassphrase reports a passphrase that does not open the keys.
	ErrWrongPassphrase = errors.New("the passphrase is wrong; try again, or run `sluice keys recover` if it is lost")
)

// Wrap returns the ring as an age file under the passphrase in
// SLUICE_PASSPHRASE, or in the file that SLUICE_PASSPHRASE_FILE names.
func (r *Ring) Wrap() ([]byte, error) {
	passphrase, err := envPassphrase()
	if err != nil {
		return nil, err
	}
	return r.WrapWith(passphrase)
}

// WrapWith is Wrap with a given passphrase.
func (r *Ring) WrapWith(passphrase string) ([]byte, error) {
	to, err := age.NewScryptRecipient(passphrase)
	if err != nil {
		return nil, ErrNoPassphrase
	}
	to.SetWorkFactor(scryptCost)
	defer debug.FreeOSMemory()
	return r.EncryptTo(to)
}

// Unwrap reverses Wrap. With no passphrase in the environment, it asks at the terminal.
func Unwrap(wrapped []byte) (*Ring, error) {
	passphrase, err := envPassphrase()
	if err == nil && passphrase == "" {
		passphrase, err = Prompt("Passphrase for Sluice's keys:")
	}
	if err != nil && !errors.Is(err, ErrNoTerminal) {
		return nil, err
	}
	with, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, ErrNoPassphrase
	}
	with.SetMaxWorkFactor(scryptCost + 2)
	defer debug.FreeOSMemory()
	root, err := decrypt(wrapped, with)
	if errors.Is(err, errOtherKey) {
		return nil, ErrWrongPassphrase
	} else if err != nil {
		return nil, err
	}
	return fromRoot(root, Passphrase)
}

func envPassphrase() (string, error) {
	passphrase, path := os.Getenv("SLUICE_PASSPHRASE"), os.Getenv("SLUICE_PASSPHRASE_FILE")
	if passphrase != "" || path == "" {
		return passphrase, nil
	}
	data, err := textfile.Read(path, 64<<10)
	if err != nil {
		return "", fmt.Errorf("SLUICE_PASSPHRASE_FILE: %w", err)
	}
	if passphrase = strings.TrimRight(string(data), "\r\n"); passphrase == "" {
		return "", fmt.Errorf("SLUICE_PASSPHRASE_FILE: %s is empty", path)
	}
	return passphrase, nil
}
