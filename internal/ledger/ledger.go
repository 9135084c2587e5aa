// Package ledger is the signed, append-only record of what Sluice decided and
// what ran: a Merkle log (RFC 6962) in the store, whose head is signed with
// every commit.
//
// Callers that wait at the same time share one transaction, one signature and
// one sync. The first to arrive commits for all, so no call waits on a timer.
package ledger

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"sluice/internal/keys"
	"sluice/internal/store"
)

// ErrStale reports that pins, grants or revocations changed after a decision
// was made. The decision has to be made again.
var ErrStale = errors.New("the store changed while the call was being decided")

// laterDelay is how long an entry that nobody waits for may wait for a ride.
const laterDelay = 40 * time.Millisecond

// Ledger appends to and reads the log. It is safe for concurrent use, also
// with other processes.
type Ledger struct {
	store  *store.Store
	box    keys.Box
	signer *signer
	head   head // touched only inside a store transaction

	mu      sync.Mutex
	queue   []*Record
	leading bool
	timed   bool // a flush is scheduled
	closed  bool
}

// Create starts an empty log in a new store.
func Create(s *store.Store, ring *keys.Ring) error {
	checkpoint, err := newSigner(ring).sign(&tree{})
	if err != nil {
		return err
	}
	return s.Write(func(tx *store.Tx) error {
		return tx.Exec(`INSERT INTO ledger_head (checkpoint) VALUES ($1)`, checkpoint)
	})
}

// Open returns the log in s. Damage shows when it is appended to or verified.
func Open(s *store.Store, ring *keys.Ring) *Ledger {
	return &Ledger{store: s, box: ring.Box("ledger arguments"), signer: newSigner(ring)}
}

// Append returns once r is synced to disk.
func (l *Ledger) Append(r *Record) error {
	l.encode(r)
	return l.wait(r)
}

// Later appends r within 100 ms, with the next commit if there is one.
// If the store is failing, it keeps trying.
func (l *Ledger) Later(r *Record) {
	l.encode(r)
	r.Payload, r.Keep = nil, nil
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, r)
	l.schedule(laterDelay)
}

// Change runs f and appends the entries that it returns in one transaction, so
// that no state changes unrecorded. It returns them with their positions.
func (l *Ledger) Change(f func(*store.Tx) ([]Entry, error)) ([]*Record, error) {
	var records []*Record
	err := l.store.Write(func(tx *store.Tx) error {
		entries, err := f(tx)
		if err != nil {
			return err
		}
		for _, e := range entries {
			r := &Record{Entry: e}
			l.encode(r)
			records = append(records, r)
		}
		return l.write(tx, records)
	})
	return records, err
}

// Flush returns once everything given to Later is on disk.
func (l *Ledger) Flush() error { return l.wait(&Record{}) }

// Close flushes the log, and stops retrying if that fails.
func (l *Ledger) Close() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return l.Flush()
}

func (l *Ledger) schedule(delay time.Duration) {
	if l.timed || l.closed {
		return
	}
	l.timed = true
	time.AfterFunc(delay, func() {
		l.mu.Lock()
		l.timed = false
		closed := l.closed
		l.mu.Unlock()
		if closed {
			return
		}
		if err := l.Flush(); err != nil {
			slog.Error("outcomes are waiting to be recorded", "error", err)
		}
	})
}

// wait queues r, and either leads a commit or is served by one.
func (l *Ledger) wait(r *Record) error {
	r.err, r.turn = nil, make(chan bool, 1)
	l.mu.Lock()
	l.queue = append(l.queue, r)
	follow := l.leading
	l.leading = true
	l.mu.Unlock()
	if !follow || <-r.turn {
		l.lead()
	}
	return r.err
}

func (l *Ledger) lead() {
	l.mu.Lock()
	batch := l.queue
	l.queue = make([]*Record, 0, len(batch))
	l.mu.Unlock()

	err := l.commit(batch)

	var unwritten []*Record
	for _, r := range batch {
		if err != nil {
			r.err = fmt.Errorf("the ledger cannot be written: %w", err)
		}
		if r.turn != nil {
			r.turn <- false
		} else if err != nil {
			unwritten = append(unwritten, r)
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if unwritten != nil {
		l.queue = append(unwritten, l.queue...)
		l.schedule(time.Second)
	}
	for _, r := range l.queue {
		if r.turn != nil {
			r.turn <- true
			return
		}
	}
	l.leading = false
}

func (l *Ledger) commit(batch []*Record) error {
	if len(batch) == 1 && batch[0].leaf == nil {
		return nil // a flush with nothing to write
	}
	return l.store.Write(func(tx *store.Tx) error {
		admitted := make([]*Record, 0, len(batch))
		for _, r := range batch {
			switch r.err = nil; {
			case r.leaf == nil:
				continue
			case r.Epoch != 0 && r.Epoch != tx.Epoch():
				r.err = ErrStale
			case r.Check != nil:
				if r.err = tx.Try(r.Check); errors.Is(r.err, store.ErrAborted) {
					return r.err
				}
			}
			if r.err == nil {
				admitted = append(admitted, r)
			}
		}
		return l.write(tx, admitted)
	})
}

// write extends the tree and signs its new head.
func (l *Ledger) write(tx *store.Tx, records []*Record) error {
	if len(records) == 0 {
		return nil
	}
	if err := l.loadHead(tx); err != nil {
		return err
	}
	l.head.checkpoint = nil // so that a failure from here on makes the next write reload
	rows := make([]any, 0, 4*len(records))
	for _, r := range records {
		r.Seq = l.head.size
		var detail any
		if r.detail != nil {
			detail = r.detail
		}
		rows = append(rows, r.Seq, r.leaf, l.head.add(r.hash), detail)
		if err := l.head.index(tx, r); err != nil {
			return err
		}
	}
	if err := tx.Insert("ledger (seq, entry, hashes, detail)", 4, rows); err != nil {
		return err
	}
	checkpoint, err := l.signer.sign(&l.head.tree)
	if err != nil {
		return err
	}
	l.head.checkpoint = checkpoint
	return tx.Exec(`UPDATE ledger_head SET checkpoint = $1`, checkpoint)
}
