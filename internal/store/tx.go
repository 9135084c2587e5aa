package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Tx is a write transaction. No other writer runs while it is open.
// After a statement fails, it is good only for giving up, unless that was inside Try.
type Tx struct {
	engine engine
	w      *writer
	failed error

	epoch int64
	head  []byte
	moved bool
}

// Row implements Reader.
func (tx *Tx) Row(query string, args ...any) Row { return &oneRow{tx.engine, tx, query, args} }

// Each implements Reader.
func (tx *Tx) Each(f func(Row) error, query string, args ...any) error {
	return each(tx.engine, tx, f, query, args)
}

// Exec runs a statement.
func (tx *Tx) Exec(query string, args ...any) error {
	_, err := tx.Count(query, args...)
	return err
}

// Count runs a statement and returns how many rows it changed.
func (tx *Tx) Count(query string, args ...any) (int64, error) {
	ctx, cancel := tx.engine.limit()
	defer cancel()
	stmt, err := tx.prepare(ctx, query)
	if err != nil {
		return 0, tx.engine.explain(err)
	}
	result, err := stmt.ExecContext(ctx, tx.engine.args(args)...)
	if err != nil {
		return 0, tx.engine.explain(err)
	}
	return result.RowsAffected()
}

// Queue is Exec without a round trip of its own: the statement goes with the
// next, or with the commit, and its failure fails the whole transaction.
// Each argument is an int64, a string, a []byte or nil.
func (tx *Tx) Queue(query string, args ...any) {
	tx.w.queue = append(tx.w.queue, statement{query: query, args: args})
}

// Head returns the ledger's checkpoint, which comes with the transaction at no cost.
func (tx *Tx) Head() []byte { return tx.head }

// SetHead replaces it. It is not for use inside Try.
func (tx *Tx) SetHead(head []byte) {
	tx.head = head
	tx.Queue(`UPDATE state SET head = $1`, head)
}

type insert struct {
	into   string
	values int
}

// Insert adds many rows in few statements. into is "table (a, b)", and values
// holds one row of that many columns after another.
func (tx *Tx) Insert(into string, columns int, values []any) error {
	tx.QueueInsert(into, columns, values)
	return tx.flush()
}

// QueueInsert is to Insert what Queue is to Exec.
func (tx *Tx) QueueInsert(into string, columns int, values []any) {
	const mostRows = 32 // also bounds how many statements stay prepared
	for some := range slices.Chunk(values, mostRows*columns) {
		key := insert{into, len(some)}
		if tx.w.inserts[key] == "" {
			tx.w.inserts[key] = insertQuery(into, columns, len(some))
		}
		tx.Queue(tx.w.inserts[key], some...)
	}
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
	tx.Queue(`SAVEPOINT try`)
	epoch := tx.epoch
	failure := f(tx)
	if failure != nil {
		tx.epoch = epoch
		tx.Queue(`ROLLBACK TO try`)
		// An I/O error makes SQLite undo everything, and what followed would run outside any transaction.
		if err := tx.flush(); err != nil {
			return fmt.Errorf("%w: %w", ErrAborted, failure)
		}
	}
	tx.Queue(`RELEASE try`)
	return failure
}
