package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"time"
)

// writer is the one connection that writes, with its prepared statements.
type writer struct {
	conn    *sql.Conn
	stmts   map[string]*sql.Stmt
	native  map[string]io.Closer // those that the engine prepared itself
	inserts map[insert]string
	queue   []statement
}

// statement is one of a batch. If it has a dest, it gives one row.
type statement struct {
	query      string
	args, dest []any
}

// ErrMoved reports a write to a store that has been moved to another.
var ErrMoved = errors.New("this store was moved to PostgreSQL; set `store:` in sluice.yaml to its URL, and restart")

// Write runs f in a transaction, and commits and syncs it unless f fails.
// f must not call Write, append to the ledger, or wait for anything slow.
// After an error, the transaction may still turn out to have been committed.
func (s *Store) Write(f func(*Tx) error) error {
	return s.transact(false, func(tx *Tx) error {
		if tx.moved {
			return ErrMoved
		}
		s.advance(tx.epoch)
		return f(tx)
	})
}

func (s *Store) transact(migrating bool, f func(*Tx) error) (err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if lost := s.lost.Load(); lost != nil {
		return *lost
	}
	if s.away != nil && time.Now().Before(s.awayTill) {
		return s.away
	}
	tx, err := s.begin(migrating)
	committed := false
	defer func() { // also on a panic, or the lock would be held for ever
		if s.away = nil; errors.Is(err, ErrAway) {
			s.away, s.awayTill = err, time.Now().Add(PollInterval)
			s.dropWriter()
			s.dropIdle()
		} else if !committed {
			s.rollBack()
		}
	}()
	if err != nil {
		return err
	}
	if err := f(tx); err != nil {
		return err
	}
	tx.Queue(`COMMIT`)
	if err := tx.flush(); err != nil {
		return err
	}
	committed = true
	s.advance(tx.epoch)
	return nil
}

func (s *Store) begin(migrating bool) (*Tx, error) {
	reused := s.writer != nil
	if !reused {
		ctx, cancel := s.engine.limit()
		defer cancel()
		conn, err := s.db.Conn(ctx)
		if err != nil {
			return nil, s.engine.explain(err)
		}
		s.writer = &writer{conn, map[string]*sql.Stmt{}, map[string]io.Closer{}, map[insert]string{}, nil}
	}
	tx := &Tx{engine: s.engine, w: s.writer}
	begin, lock := s.engine.begin(migrating)
	tx.Queue(begin)
	var moved int64
	if migrating {
		tx.Queue(lock)
	} else {
		tx.w.queue = append(tx.w.queue, statement{query: lock, dest: []any{&tx.epoch, &moved, &tx.head}})
	}
	err := tx.flush()
	if reused && errors.Is(err, ErrAway) && !errors.Is(err, context.DeadlineExceeded) {
		// The connection ended while it was idle, and nothing has been written yet.
		s.dropWriter()
		s.dropIdle()
		return s.begin(migrating)
	}
	tx.moved = moved != 0
	return tx, err
}

func (s *Store) rollBack() {
	if s.writer == nil {
		return
	}
	s.writer.queue = nil
	if s.engine.send(s.writer, []statement{{query: `ROLLBACK`}}) != nil {
		s.dropWriter()
	}
}

// dropWriter discards the writer's connection, which ends any transaction on it.
func (s *Store) dropWriter() {
	if s.writer == nil {
		return
	}
	for _, stmt := range s.writer.native {
		_ = stmt.Close()
	}
	for _, stmt := range s.writer.stmts { // SQLite will not close a connection that has any
		_ = stmt.Close()
	}
	_ = s.writer.conn.Raw(func(any) error { return driver.ErrBadConn })
	s.writer = nil
}

func (tx *Tx) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	if tx.flush() != nil {
		return nil, tx.failed // which the caller explains
	}
	if stmt := tx.w.stmts[query]; stmt != nil {
		return stmt, nil
	}
	stmt, err := tx.w.conn.PrepareContext(ctx, tx.engine.query(query))
	if err == nil {
		tx.w.stmts[query] = stmt
	}
	return stmt, err
}

// flush sends what is queued. Its failure is final, since it may have surfaced far from its cause.
func (tx *Tx) flush() error {
	if tx.failed == nil && len(tx.w.queue) > 0 {
		tx.failed = tx.engine.send(tx.w, tx.w.queue)
		clear(tx.w.queue)
		tx.w.queue = tx.w.queue[:0]
	}
	return tx.engine.explain(tx.failed)
}
