package home

import (
	"context"
	"errors"
	"fmt"

	"sluice/internal/config"
	"sluice/internal/keys"
	"sluice/internal/ledger"
	"sluice/internal/store"
)

func openPostgres(setting config.Store) (*store.Store, error) {
	url, err := setting.URL()
	if err != nil {
		return nil, err
	}
	return store.OpenPostgres(url)
}

// openShared opens a store that replicas share, with its keys in it under the passphrase.
func (h Home) openShared(setting config.Store) (*State, error) {
	db, err := openPostgres(setting)
	if err != nil {
		return nil, err
	}
	ring, err := h.sharedKeys(db)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return h.state(db, ring)
}

func (h Home) sharedKeys(db *store.Store) (*keys.Ring, error) {
	// Read before the keys: a replica that starts at the same time saves this file after it has stored them.
	used := exists(h.PublicKey())
	var wrapped []byte
	read := func(r store.Reader) error { return r.Row(`SELECT wrapped FROM shared_keys`).Scan(&wrapped) }
	switch err := read(db); {
	case err == nil:
		return keys.Unwrap(wrapped)
	case !errors.Is(err, store.ErrNoRows):
		return nil, err
	case exists(h.Store()):
		return nil, fmt.Errorf("the database is empty, and this home has a store of its own: run `sluice store migrate` to move it there, or move %s and %s away to start afresh", h.Store(), h.PublicKey())
	case used:
		return nil, fmt.Errorf("the database has lost the keys or the ledger that this home was using: check `store:`, restore a backup, or move %s away to start afresh", h.PublicKey())
	}
	ring := keys.New()
	ours, err := ring.Wrap()
	if err != nil {
		return nil, err
	}
	err = db.Write(func(tx *store.Tx) error {
		if err := read(tx); !errors.Is(err, store.ErrNoRows) {
			return err // or another replica was first
		}
		if tx.Head() != nil {
			return errors.New("the database holds a ledger but not its keys: restore a backup, or run `sluice keys recover`")
		}
		return errors.Join(SaveSharedKeys(tx, ours), ledger.CreateIn(tx, ring))
	})
	if err != nil || wrapped == nil {
		return ring, err
	}
	return keys.Unwrap(wrapped)
}

// SaveSharedKeys replaces the wrapped ring that replicas read from a PostgreSQL store.
func SaveSharedKeys(tx *store.Tx, wrapped []byte) error {
	if err := tx.Exec(`DELETE FROM shared_keys`); err != nil {
		return err
	}
	return tx.Exec(`INSERT INTO shared_keys (wrapped) VALUES ($1)`, wrapped)
}

// Migrate moves the home's SQLite store and keys to an empty PostgreSQL database,
// and verifies the ledger before and after. The old store then refuses writes.
// It calls confirm once it has all that it needs, and before it touches the database.
func (h Home) Migrate(ctx context.Context, to config.Store, by string, confirm func() error, progress func(done, total int64)) (_ *ledger.Report, err error) {
	url, err := to.URL()
	if err != nil {
		return nil, err
	}
	if !exists(h.Store()) {
		return nil, fmt.Errorf("there is no store at %s to move; an empty database is set up on first use", h.Store())
	}
	from, err := h.Open(&config.Config{})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	wrapped, err := from.Keys.Wrap()
	if err != nil {
		return nil, err
	}
	if err := confirm(); err != nil {
		return nil, err
	}
	db, err := store.OpenPostgres(url)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	o := ledger.VerifyOptions{Progress: progress}
	if _, err := h.Verify(ctx, from.Ledger, o); err != nil {
		return nil, fmt.Errorf("nothing was moved: %w", err)
	}
	moved := ledger.Open(db, from.Keys)
	err = from.Store.MoveTo(ctx, db, func(tx *store.Tx) error {
		if err := SaveSharedKeys(tx, wrapped); err != nil {
			return err
		}
		_, err := moved.AppendIn(tx, ledger.Entry{Kind: ledger.KindStore, Caller: by, Status: "moved"})
		return err
	})
	if err != nil {
		return nil, err
	}
	return h.Verify(ctx, moved, o)
}
