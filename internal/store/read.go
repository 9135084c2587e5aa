package store

import (
	"context"
	"database/sql"
)

// Row is one row of a result.
type Row interface {
	Scan(dest ...any) error
}

// Reader is what a Store and a Tx have in common.
type Reader interface {
	// Row is a query for at most one row, which Scan runs.
	Row(query string, args ...any) Row
	// Each calls f for every row, until f fails. f must be quick, and inside a Tx it must not query.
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

// Row implements Reader.
func (s *Store) Row(query string, args ...any) Row { return &oneRow{s.engine, s, query, args} }

// Each implements Reader.
func (s *Store) Each(f func(Row) error, query string, args ...any) error {
	return each(s.engine, s, f, query, args)
}

type preparer interface {
	prepare(ctx context.Context, query string) (*sql.Stmt, error)
}

func (s *Store) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	s.reading.Lock()
	stmt := s.reads[query]
	s.reading.Unlock()
	if stmt != nil {
		return stmt, nil
	}
	stmt, err := s.db.PrepareContext(ctx, s.engine.query(query))
	if err != nil {
		return nil, err
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	s.reads[query] = stmt
	return stmt, nil
}

type oneRow struct {
	engine engine
	from   preparer
	query  string
	args   []any
}

func (r *oneRow) Scan(dest ...any) error {
	ctx, cancel := r.engine.limit()
	defer cancel()
	stmt, err := r.from.prepare(ctx, r.query)
	if err == nil {
		err = stmt.QueryRowContext(ctx, r.engine.args(r.args)...).Scan(dest...)
	}
	return r.engine.explain(err)
}

func each(e engine, from preparer, f func(Row) error, query string, args []any) error {
	ctx, cancel := e.limit()
	defer cancel()
	stmt, err := from.prepare(ctx, query)
	if err != nil {
		return e.explain(err)
	}
	rows, err := stmt.QueryContext(ctx, e.args(args)...)
	if err != nil {
		return e.explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := f(rows); err != nil {
			return err
		}
	}
	return e.explain(rows.Err())
}
