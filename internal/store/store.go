// Package store holds all of Sluice's state in one SQL database, which any
// number of processes share: SQLite on one machine, or PostgreSQL.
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
	"time"
)

var (
	// ErrNoRows is what Row.Scan returns when a query finds nothing.
	ErrNoRows = sql.ErrNoRows
	// ErrAway reports a database that cannot be reached. The store recovers by itself when it can be.
	ErrAway = errors.New("the database is unreachable")
)

// Bytes is a destination for Scan that copies nothing. It is for Each only, and valid until f returns.
type Bytes = sql.RawBytes

// engine is all that differs between the databases.
type engine interface {
	// schema, query and args translate from what the two share.
	schema(script string) string
	query(query string) string
	args(args []any) []any
	// limit bounds the wait for one statement.
	limit() (context.Context, context.CancelFunc)
	// begin starts a transaction, in which to change the schema or else to read the state.
	begin(migrating bool) (begin, lock string)
	// send runs statements in order, as cheaply as it can, and stops at the first failure.
	send(w *writer, batch []statement) error
	// explain adds what to do about an error.
	explain(err error) error
	// lost reports a database whose writes would succeed and yet not last.
	lost() error
}

// Store is an open database. It is safe for concurrent use.
type Store struct {
	db     *sql.DB
	engine engine

	writing  sync.Mutex
	writer   *writer // nil until first use, and after its connection fails
	away     error   // what writers get until awayTill, so that they do not each wait out a timeout in turn
	awayTill time.Time
	lost     atomic.Pointer[error]

	reading sync.Mutex
	reads   map[string]*sql.Stmt

	epoch   atomic.Int64
	changed atomic.Pointer[chan struct{}]
	stop    context.CancelFunc
	stopped chan struct{}
}

const connections = 8

func open(db *sql.DB, e engine) (*Store, error) {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	db.SetConnMaxIdleTime(30 * time.Second)
	s := &Store{db: db, engine: e, reads: map[string]*sql.Stmt{}}
	s.changed.Store(new(make(chan struct{})))
	err := s.migrate()
	if err == nil {
		err = s.Refresh()
	}
	if err != nil {
		_ = s.close() // the first error is the one that explains
		return nil, err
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

// dropIdle closes the pooled connections, which would otherwise each be found dead in turn.
func (s *Store) dropIdle() {
	s.db.SetMaxIdleConns(0)
	s.db.SetMaxIdleConns(connections)
}

// Head returns what Tx.SetHead last stored, or nil in a new store.
func (s *Store) Head() (head []byte, err error) {
	if err := s.Row(`SELECT head FROM state`).Scan(&head); err != nil {
		return nil, fmt.Errorf("read the ledger's checkpoint: %w", err)
	}
	return head, nil
}
