package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
)

// writer is the one connection that writes, with its prepared statements.
type writer struct {
	conn  *sql.Conn
	stmts map[string]*sql.Stmt
}

func (w *writer) prepare(query string) (*sql.Stmt, error) {
	if stmt := w.stmts[query]; stmt != nil {
		return stmt, nil
	}
	stmt, err := w.conn.PrepareContext(context.Background(), sqliteQuery(query))
	if err == nil {
		w.stmts[query] = stmt
	}
	return stmt, err
}

// dropWriter discards the writer's connection, which ends any transaction on it.
func (s *Store) dropWriter() {
	if s.writer == nil {
		return
	}
	for _, stmt := range s.writer.stmts {
		_ = stmt.Close()
	}
	_ = s.writer.conn.Raw(func(any) error { return driver.ErrBadConn })
	s.writer = nil
}

// Tx is a write transaction. No other writer runs while it is open.
type Tx struct {
	w     *writer
	epoch int64
}

// Write runs f in a transaction, and commits and syncs it unless f fails.
// f must not call Write, or anything that appends to the ledger.
func (s *Store) Write(f func(*Tx) error) error {
	return s.transact(func(tx *Tx) error {
		if err := tx.Row(`SELECT epoch FROM state`).Scan(&tx.epoch); err != nil {
			return err
		}
		s.advance(tx.epoch)
		return f(tx)
	})
}

func (s *Store) transact(f func(*Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.writer == nil {
		conn, err := s.db.Conn(context.Background())
		if err != nil {
			return err
		}
		s.writer = &writer{conn, map[string]*sql.Stmt{}}
	}
	tx := &Tx{w: s.writer}
	err := tx.Exec(`BEGIN IMMEDIATE`)
	if err == nil {
		err = f(tx)
	}
	if err == nil {
		err = tx.Exec(`COMMIT`)
	}
	if err == nil {
		s.advance(tx.epoch)
	} else if tx.Exec(`ROLLBACK`) != nil {
		s.dropWriter()
	}
	return err
}

// Row implements Reader.
func (tx *Tx) Row(query string, args ...any) Row { return queryRow(tx.w.prepare, query, args) }

// Each implements Reader.
func (tx *Tx) Each(f func(Row) error, query string, args ...any) error {
	return queryEach(tx.w.prepare, f, query, args)
}

// Exec runs a statement.
func (tx *Tx) Exec(query string, args ...any) error {
	_, err := tx.Count(query, args...)
	return err
}

// Count runs a statement and returns how many rows it changed.
func (tx *Tx) Count(query string, args ...any) (int64, error) {
	stmt, err := tx.w.prepare(query)
	if err != nil {
		return 0, err
	}
	result, err := stmt.Exec(args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Insert adds many rows in few statements. into is "table (a, b)", and values
// holds one row of that many columns after another.
func (tx *Tx) Insert(into string, columns int, values []any) error {
	const mostRows = 32 // also bounds how many statements stay prepared
	for len(values) > 0 {
		n := min(len(values), mostRows*columns)
		key := fmt.Sprint(into, n)
		if tx.w.stmts[key] == nil {
			stmt, err := tx.w.prepare(insertQuery(into, columns, n))
			if err != nil {
				return err
			}
			tx.w.stmts[key] = stmt
		}
		if err := tx.Exec(key, values[:n]...); err != nil {
			return err
		}
		values = values[n:]
	}
	return nil
}

func insertQuery(into string, columns, values int) string {
	var b strings.Builder
	b.WriteString("INSERT INTO " + into + " VALUES ($1")
	for i := 1; i < values; i++ {
		if i%columns == 0 {
			b.WriteString("), (")
		} else {
			b.WriteString(", ")
		}
		fmt.Fprintf(&b, "$%d", i+1)
	}
	return b.String() + ")"
}

// ErrAborted wraps a failure that the transaction cannot go on from.
var ErrAborted = errors.New("the transaction was aborted")

// Try runs f and undoes its writes if it fails. The transaction stays usable
// unless the error is ErrAborted.
func (tx *Tx) Try(f func(*Tx) error) error {
	if err := tx.Exec(`SAVEPOINT try`); err != nil {
		return fmt.Errorf("%w: %w", ErrAborted, err)
	}
	epoch := tx.epoch
	failure := f(tx)
	var err error
	if failure != nil {
		tx.epoch = epoch
		err = tx.Exec(`ROLLBACK TO try`)
	}
	if err == nil {
		err = tx.Exec(`RELEASE try`)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrAborted, errors.Join(failure, err))
	}
	return failure
}
