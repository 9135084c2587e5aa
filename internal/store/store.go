// Package store holds all of Sluice's state in one SQL database, which any
// number of processes share.
//
// Writers take turns, in this process and across processes, and a write is on
// disk when it returns. A write that changes who may do what calls Tx.Touch,
// which advances the epoch: caches follow the epoch, and the ledger refuses a
// decision that was made in an earlier one.
//
// Queries use $1, $2… and the SQL that SQLite and PostgreSQL share.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// ErrNoRows is what Row.Scan returns when a query finds nothing.
var ErrNoRows = sql.ErrNoRows

// Bytes is a destination for Scan that copies nothing. It is for Each only, and valid until f returns.
type Bytes = sql.RawBytes

// Store is an open database. It is safe for concurrent use.
type Store struct {
	db *sql.DB

	writing sync.Mutex
	writer  *writer // nil until first use, and after its connection fails

	reading sync.Mutex
	reads   map[string]*sql.Stmt

	epoch   atomic.Int64
	changed atomic.Pointer[chan struct{}]
	stop    context.CancelFunc
	stopped chan struct{}
}

// Row is one row of a result.
type Row interface {
	Scan(dest ...any) error
}

// Reader is what a Store and a Tx have in common.
type Reader interface {
	// Row runs a query for at most one row.
	Row(query string, args ...any) Row
	// Each calls f for every row, until f fails. Inside a Tx, f must not query.
	Each(f func(Row) error, query string, args ...any) error
}

// All returns what scan makes of every row of a query.
func All[T any](r Reader, scan func(Row) (T, error), query string, args ...any) ([]T, error) {
	var all []T
	err := r.Each(func(row Row) error {
		v, err := scan(row)
		all = append(all, v)
		return err
	}, query, args...)
	return all, err
}

// Open opens the SQLite database at path, making and migrating it as needed.
func Open(path string) (*Store, error) {
	db, err := openSQLite(path)
	if err != nil {
		return nil, fmt.Errorf("open store %s: %w", path, err)
	}
	s := &Store{db: db, reads: map[string]*sql.Stmt{}}
	s.changed.Store(new(make(chan struct{})))
	if err := errors.Join(s.migrate(), s.Refresh()); err != nil {
		_ = s.close() // the first error is the one that explains
		return nil, fmt.Errorf("open store %s: %w", path, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop, s.stopped = stop, make(chan struct{})
	go s.watch(ctx)
	return s, nil
}

// Close waits for a write in progress and closes the database.
func (s *Store) Close() error {
	s.stop()
	<-s.stopped
	return s.close()
}

func (s *Store) close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.dropWriter()
	return s.db.Close()
}

// Row implements Reader.
func (s *Store) Row(query string, args ...any) Row { return queryRow(s.prepare, query, args) }

// Each implements Reader.
func (s *Store) Each(f func(Row) error, query string, args ...any) error {
	return queryEach(s.prepare, f, query, args)
}

func (s *Store) prepare(query string) (*sql.Stmt, error) {
	s.reading.Lock()
	stmt := s.reads[query]
	s.reading.Unlock()
	if stmt != nil {
		return stmt, nil
	}
	stmt, err := s.db.Prepare(sqliteQuery(query))
	if err != nil {
		return nil, err
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	s.reads[query] = stmt
	return stmt, nil
}

type preparer func(query string) (*sql.Stmt, error)

type failedRow struct{ err error }

func (r failedRow) Scan(...any) error { return r.err }

func queryRow(prepare preparer, query string, args []any) Row {
	stmt, err := prepare(query)
	if err != nil {
		return failedRow{err}
	}
	return stmt.QueryRow(args...)
}

func queryEach(prepare preparer, f func(Row) error, query string, args []any) error {
	stmt, err := prepare(query)
	if err != nil {
		return err
	}
	rows, err := stmt.Query(args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := f(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
