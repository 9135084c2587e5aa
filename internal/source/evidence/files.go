package evidence

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"sluice/internal/durable"
	"sluice/internal/evidence/haidaa"
	"sluice/internal/jws"
	"sluice/internal/rawjson"
	"sluice/internal/textfile"
)

const maxOutbox = 1000

// checkPrivate refuses a link, and a file or folder that is not this user's alone.
func checkPrivate(path string, want fs.FileMode) (fs.FileInfo, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, fmt.Errorf("%s is a symbolic link; name what it points to", path)
	case info.Mode().Type() != want.Type():
		return nil, fmt.Errorf("%s is not a %s", path, map[bool]string{true: "folder", false: "plain file"}[want.IsDir()])
	}
	return info, checkOwner(path, info, want.Perm())
}

// readPrivate reads the very file that it checked.
func readPrivate(path string) ([]byte, error) {
	checked, err := checkPrivate(path, 0o600)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // it was only read
	if opened, err := f.Stat(); err != nil || !os.SameFile(checked, opened) {
		return nil, cmp.Or(err, fmt.Errorf("%s was replaced while it was being read", path))
	}
	return textfile.ReadFrom(f, path, 2*haidaa.MaxRequest)
}

func readKey(path string) (ed25519.PrivateKey, error) {
	text, err := readPrivate(path)
	if err != nil {
		return nil, fmt.Errorf("the signing key: %w", err)
	}
	if key, ok := jws.ParsePrivate(text).(ed25519.PrivateKey); ok {
		return key, nil
	}
	return nil, fmt.Errorf("%s is not an unencrypted Ed25519 key in PEM; `openssl genpkey -algorithm ed25519` makes one", path)
}

// outbox is a folder that keeps each signed event from before it is sent. Nothing in it is ever removed.
type outbox string

// letter is one file of the outbox.
type letter struct {
	Caller      string        `json:"caller"`
	Destination destination   `json:"destination"`
	Envelope    rawjson.Value `json:"envelope"`
}

func (o outbox) path(id string) string { return filepath.Join(string(o), id+".json") }

func (o outbox) prepare() error {
	err := os.MkdirAll(string(o), 0o700)
	if err == nil {
		_, err = checkPrivate(filepath.Clean(string(o)), fs.ModeDir|0o700)
	}
	if err != nil {
		return fmt.Errorf("the outbox: %w", err)
	}
	return nil
}

// get returns nil if there is no such letter.
func (o outbox) get(id string) (*letter, error) {
	if err := o.prepare(); err != nil {
		return nil, err
	}
	text, err := readPrivate(o.path(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the outbox: %w", err)
	}
	l := new(letter)
	if err = json.Unmarshal(text, l); err == nil {
		_, err = haidaa.ParseEvent(l.Envelope)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged, so it is not sent: %w", o.path(id), err)
	}
	return l, nil
}

// put returns once the letter is on disk.
func (o outbox) put(id string, l *letter) error {
	entries, err := os.ReadDir(string(o))
	if err != nil {
		return err
	} else if len(entries) >= maxOutbox {
		return fmt.Errorf("the outbox is full, so nothing was sent; a person must move delivered entries out of %s, which holds at most %d", o, maxOutbox)
	}
	return durable.WriteFile(o.path(id), rawjson.From(l), 0o600)
}
