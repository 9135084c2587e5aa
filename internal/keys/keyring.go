package keys

import (
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"time"

	"github.com/zalando/go-keyring"
)

const (
	keyringService = "sluice"
	// keyringWait leaves a person time to answer the keyring's own dialog.
	keyringWait = 25 * time.Second
)

// keyringSuits reports whether a new key file at path should depend on the
// keyring. A home on a volume must open on other machines, and a throwaway
// one must leave no entry behind.
func keyringSuits(path string) bool {
	account, err := user.Current()
	if err != nil || within(os.TempDir(), path) || !within(account.HomeDir, path) {
		return false
	}
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		return true
	}
	// Hosts strip the environment, so only a bus that is found without it will do.
	_, err = os.Stat(fmt.Sprintf("/run/user/%d/bus", os.Getuid()))
	return err == nil
}

func within(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// keyringSet reads the entry back, since nothing else will open the file.
func keyringSet(account string, key []byte) error {
	_, err := askKeyring(func() (string, error) {
		if err := keyring.Set(keyringService, account, hex.EncodeToString(key)); err != nil {
			return "", err
		}
		return keyring.Get(keyringService, account)
	})
	if err != nil {
		return fmt.Errorf("the OS keyring cannot be used: %w", err)
	}
	return nil
}

func keyringGet(account string) (*Ring, error) {
	text, err := askKeyring(func() (string, error) { return keyring.Get(keyringService, account) })
	if err != nil {
		return nil, err
	}
	key, err := hex.DecodeString(text)
	if err != nil || len(key) != rootSize {
		return nil, errors.New("its entry is damaged")
	}
	return &Ring{root: key}, nil
}

// askKeyring gives up on a locked keyring whose dialog nobody sees.
func askKeyring(ask func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = ask()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-time.After(keyringWait):
		return "", fmt.Errorf("it gave no answer in %s", keyringWait)
	}
}
