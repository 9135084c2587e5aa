// Package ledger is the signed, append-only record of what Sluice decided and
// what ran: a Merkle log (RFC 6962) in the store, whose head is signed with
// every commit.
//
// Callers that wait at the same time share one transaction, one signature and
// one sync. The first to arrive commits for all, so no call waits on a timer.
package ledger

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/keys"
	"sluice/internal/store"
)

// ErrStale reports that pins, grants or revocations changed after a decision
// was made. The decision has to be made again.
var ErrStale = errors.New("the store changed while the call was being decided")

// Ledger appends to and reads the log. It is safe for concurrent use, also
// with other processes.
type Ledger struct {
	store   *store.Store
	ring    *keys.Ring // nil without the keys, as is first
	box     keys.Box
	first   *signer
	head    head         // touched only inside a store transaction
	durable atomic.Int64 // a size that the log is known to have reached

	mu      sync.Mutex
	queue   []*Record
	leading bool
	crowded bool
	due     time.Time // when the queue must be flushed, if it holds an entry that nobody waits for
	timed   bool      // a timer is running
	closed  bool
}

// Create starts an empty log in a new store.
func Create(s *store.Store, ring *keys.Ring) error {
	return s.Write(func(tx *store.Tx) error { return CreateIn(tx, ring) })
}

// CreateIn is Create as a step of a transaction.
func CreateIn(tx *store.Tx, ring *keys.Ring) error {
	checkpoint, err := newSigner(ring, ring).checkpoint(&tree{})
	tx.SetHead(checkpoint)
	return err
}

// Open returns the log in s. Damage shows when it is appended to or verified.
// With a nil ring, the log can be read and verified, but not its arguments.
func Open(s *store.Store, ring *keys.Ring) *Ledger {
	if ring == nil {
		return &Ledger{store: s}
	}
	return &Ledger{store: s, box: ring.Box("ledger arguments"), ring: ring, first: newSigner(ring, ring)}
}

// Append returns once r is synced to disk.
func (l *Ledger) Append(r *Record) error {
	if err := l.encode(r); err != nil {
		return err
	}
	return l.wait(r)
}

// Change runs f and appends the entries that it returns in one transaction, so
// that no state changes unrecorded. It returns them with their positions.
func (l *Ledger) Change(f func(*store.Tx) ([]Entry, error)) ([]*Record, error) {
	var records []*Record
	err := l.store.Write(func(tx *store.Tx) error {
		entries, err := f(tx)
		if err == nil {
			records, err = l.AppendIn(tx, entries...)
		}
		return err
	})
	return records, err
}

// AppendIn appends entries as the last step of a transaction that something else began.
func (l *Ledger) AppendIn(tx *store.Tx, entries ...Entry) ([]*Record, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	records := make([]*Record, len(entries))
	for i, e := range entries {
		records[i] = &Record{Entry: e}
		if err := l.encode(records[i]); err != nil {
			return nil, err
		}
	}
	if err := l.loadHead(tx); err != nil {
		return nil, err
	}
	return records, l.write(tx, records)
}

// write extends the tree, which loadHead has brought up to date, and signs its new head.
func (l *Ledger) write(tx *store.Tx, records []*Record) error {
	l.head.checkpoint = nil // so that a failure from here on makes the next write reload
	rows := make([]any, 0, 4*len(records))
	for _, r := range records {
		r.Seq, r.placed = l.head.size, true
		var detail any
		if r.detail != nil {
			detail = r.detail
		}
		rows = append(rows, r.Seq, r.leaf, l.head.add(r.hash), detail)
		if err := l.head.index(tx, r); err != nil {
			return err
		}
	}
	tx.QueueInsert("ledger (seq, entry, hashes, detail)", 4, rows)
	checkpoint, err := l.head.signer.checkpoint(&l.head.tree)
	l.head.checkpoint = checkpoint
	tx.SetHead(checkpoint)
	return err
}
