package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// Each file runs once, in the order of the names. A released file never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

func (s *Store) migrate() error {
	// Most starts find nothing to do, and need not wait for the write lock.
	if pending, err := pendingMigrations(s); err == nil && len(pending) == 0 || errors.Is(err, ErrAway) {
		return err
	}
	return s.transact(true, func(tx *Tx) error {
		if err := tx.Exec(`CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)`); err != nil {
			return err
		}
		pending, err := pendingMigrations(tx)
		if err != nil {
			return err
		}
		for _, name := range pending {
			script, err := migrations.ReadFile("migrations/" + name)
			if err != nil {
				return err
			}
			if _, err := tx.w.conn.ExecContext(context.Background(), s.engine.schema(string(script))); err != nil {
				return fmt.Errorf("migration %s: %w", name, err)
			}
			if err := tx.Exec(`INSERT INTO migrations (name) VALUES ($1)`, name); err != nil {
				return err
			}
		}
		return nil
	})
}

func pendingMigrations(r Reader) ([]string, error) {
	files, err := fs.ReadDir(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	var pending []string
	for _, f := range files {
		pending = append(pending, f.Name())
	}
	err = r.Each(func(row Row) error {
		var name string
		if err := row.Scan(&name); err != nil {
			return err
		}
		i := slices.Index(pending, name)
		if i < 0 {
			return fmt.Errorf("a newer Sluice wrote this store (migration %s); upgrade this one", name)
		}
		pending = slices.Delete(pending, i, i+1)
		return nil
	}, `SELECT name FROM migrations`)
	return pending, err
}
