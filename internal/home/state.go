package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/lockedfile"

	"sluice/internal/config"
	"sluice/internal/durable"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/store"
)

// State is a home's keys, store and ledger, open.
type State struct {
	Home   Home
	Keys   *keys.Ring
	Store  *store.Store
	Ledger *ledger.Ledger
}

// Open opens the state. First use makes it, but only if neither the keys nor
// the store exist: a fresh start must never hide a loss.
func (h Home) Open(_ *config.Config) (*State, error) {
	if !exists(h.Keys()) || !exists(h.Store()) {
		if err := h.create(); err != nil {
			return nil, err
		}
	}
	ring, err := keys.Load(h.Keys())
	if err != nil {
		return nil, err
	}
	db, err := store.Open(h.Store())
	if err != nil {
		return nil, err
	}
	return &State{h, ring, db, ledger.Open(db, ring)}, nil
}

// Close flushes the ledger and closes the store.
func (s *State) Close() error { return errors.Join(s.Ledger.Close(), s.Store.Close()) }

func (h Home) create() error {
	if err := errors.Join(os.MkdirAll(h.StateDir, 0o700), os.MkdirAll(h.ConfigDir, 0o700)); err != nil {
		return err
	}
	unlock, err := lockedfile.MutexAt(filepath.Join(h.StateDir, "lock")).Lock()
	if err != nil {
		return err
	}
	defer unlock()

	// The store gets its name last, so a crash on the way is told apart from a loss.
	draft := h.Store() + ".new"
	switch hasKeys, hasStore := exists(h.Keys()), exists(h.Store()); {
	case hasKeys && hasStore:
		return nil
	case hasStore:
		return fmt.Errorf("the keys at %s are missing: restore them from a backup, or move %s away to start afresh", h.Keys(), h.Store())
	case hasKeys && !exists(draft):
		return fmt.Errorf("the store at %s is missing: restore it from a backup, or move %s away to start afresh", h.Store(), h.Keys())
	case !hasKeys:
		if err := h.draftState(draft); err != nil {
			return err
		}
	}
	return durable.Rename(draft, h.Store())
}

func (h Home) draftState(draft string) error {
	// A journal left by an earlier store would be replayed into the new one.
	for _, stale := range []string{draft, draft + "-wal", draft + "-shm", h.Store() + "-wal", h.Store() + "-shm"} {
		if err := os.Remove(stale); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if !exists(h.Config()) {
		if err := durable.WriteFile(h.Config(), config.FirstUse, 0o600); err != nil {
			return err
		}
	}
	db, err := store.Open(draft)
	if err != nil {
		return err
	}
	ring := keys.New()
	if err := errors.Join(ledger.Create(db, ring), db.Close()); err != nil {
		return err
	}
	return ring.Save(h.Keys())
}

// exists counts a file that cannot be examined as present, so that opening it reports why.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
