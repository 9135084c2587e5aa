package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
)

// MoveTo copies everything to a store that has never been used, in one
// transaction that also runs finish. From then on this store refuses writes, in
// every process, so that the ledger cannot fork. A move that was killed can be
// made again.
func (s *Store) MoveTo(ctx context.Context, to *Store, finish func(*Tx) error) error {
	tables, err := tableNames()
	if err != nil {
		return err
	}
	var epoch int64
	var head []byte
	var wasMoved bool
	err = s.transact(false, func(tx *Tx) error {
		epoch, head, wasMoved = tx.epoch, tx.head, tx.moved
		return tx.Exec(`UPDATE state SET moved = 1`)
	})
	if err != nil {
		return err
	}
	committing := false
	err = to.Write(func(tx *Tx) error {
		if tx.head != nil {
			return errors.New("that database already holds a ledger; two cannot be merged, so name an empty one")
		}
		for _, table := range slices.Backward(tables) {
			tx.Queue(`DELETE FROM ` + table) // what its migration put there
		}
		for _, table := range tables {
			if err := s.copyTable(ctx, tx, table); err != nil {
				return fmt.Errorf("copy %s: %w", table, err)
			}
		}
		tx.epoch = epoch
		tx.SetHead(head)
		err := errors.Join(tx.Touch(), finish(tx))
		committing = err == nil
		return err
	})
	switch {
	case err == nil || wasMoved:
		return err
	case committing:
		return fmt.Errorf("%w; the copy may have been made, so the old store stays closed: run this again to find out", err)
	}
	return errors.Join(err, s.transact(false, func(tx *Tx) error { return tx.Exec(`UPDATE state SET moved = 0`) }))
}

// tableNames lists the tables in the order of their making, which suits their references.
func tableNames() (names []string, err error) {
	files, err := fs.Glob(migrations, "migrations/*")
	create := regexp.MustCompile(`(?im)^\s*CREATE TABLE (?:IF NOT EXISTS )?(\w+)`)
	for _, file := range files {
		script, err := migrations.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for _, m := range create.FindAllSubmatch(script, -1) {
			if name := string(m[1]); name != "state" {
				names = append(names, name)
			}
		}
	}
	return names, err
}

func (s *Store) copyTable(ctx context.Context, to *Tx, table string) error {
	rows, err := s.db.QueryContext(ctx, `SELECT * FROM `+table)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	var values []any
	for size := 0; rows.Next(); {
		row := make([]any, len(columns))
		for i, column := range columns { // SQLite lets any column hold any type
			switch column.DatabaseTypeName() {
			case "BLOB":
				row[i] = new(sql.Null[[]byte])
			case "TEXT":
				row[i] = new(sql.Null[string])
			default:
				row[i] = new(sql.Null[int64])
			}
		}
		if err := rows.Scan(row...); err != nil {
			return err
		}
		for _, value := range to.engine.args(row) {
			blob, ok := value.([]byte)
			if ok && blob == nil {
				value = []byte{} // empty, which is not NULL
			}
			values, size = append(values, value), size+len(blob)+100
		}
		if size > 1<<20 {
			if err := to.Insert(table, len(columns), values); err != nil {
				return err
			}
			values, size = nil, 0
		}
	}
	return errors.Join(rows.Err(), to.Insert(table, len(columns), values))
}
