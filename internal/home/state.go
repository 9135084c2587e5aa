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

	stopMaintenance func()
}

// Open opens the state. First use makes it, but only if neither the keys nor
// the store exist: a fresh start must never hide a loss.
func (h Home) Open(cfg *config.Config) (*State, error) {
	if cfg.Store != "" {
		return h.openShared(cfg.Store)
	}
	if !exists(h.Keys()) || !exists(h.Store()) {
		if err := h.create(); err != nil {
			return nil, err
		}
	}
	ring, err := keys.Load(h.Keys())
	if err != nil {
		return nil, err
	}
	db, err := h.OpenStore(cfg)
	if err != nil {
		return nil, err
	}
	return h.state(db, ring)
}

// OpenStore opens a store that exists, without its keys.
func (h Home) OpenStore(cfg *config.Config) (*store.Store, error) {
	if cfg.Store != "" {
		return openPostgres(cfg.Store)
	}
	return OpenFile(h.Store())
}

// OpenFile opens a SQLite store that exists.
func OpenFile(path string) (*store.Store, error) {
	// SQLite would take an empty file for a new database.
	if file, err := os.Stat(path); err != nil {
		return nil, err
	} else if file.Size() == 0 {
		return nil, fmt.Errorf("the store at %s is an empty file; restore it from a backup", path)
	}
	return store.Open(path)
}

// state ties the home to its ledger by the public key, so that a swapped store shows.
func (h Home) state(db *store.Store, ring *keys.Ring) (*State, error) {
	s := &State{Home: h, Keys: ring, Store: db, Ledger: ledger.Open(db, ring)}
	known, err := h.LedgerKey()
	if errors.Is(err, fs.ErrNotExist) {
		err = h.saveLedgerKey(s.Ledger.FirstKey())
	} else if err == nil && known != s.Ledger.FirstKey() {
		err = fmt.Errorf("these keys are not for the ledger that this home has been using: restore the right keys and store, or move %s away to use these", h.PublicKey())
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

// Close flushes the ledger and closes the store.
func (s *State) Close() error {
	if s.stopMaintenance != nil {
		s.stopMaintenance()
	}
	return errors.Join(s.Ledger.Close(), s.Store.Close())
}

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
		return fmt.Errorf("the keys at %s are missing: restore them from a backup, run `sluice keys recover`, or move %s away to start afresh", h.Keys(), h.Store())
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
	for _, stale := range []string{draft, draft + "-wal", draft + "-shm", h.Store() + "-wal", h.Store() + "-shm", h.PublicKey()} {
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
	if exists(draft + "-wal") { // closing says nothing if it could not fold that in
		return fmt.Errorf("the store could not be written; check the free space in %s", h.StateDir)
	}
	return ring.Save(h.Keys())
}

// exists counts a file that cannot be examined as present, so that opening it reports why.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
