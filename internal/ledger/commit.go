package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"sluice/internal/process"
	"sluice/internal/store"
)

const (
	// laterDelay is how long an entry that nobody waits for may wait for a ride.
	laterDelay = 40 * time.Millisecond
	retryDelay = time.Second
)

// Later appends r within 100 ms, with the next commit if there is one.
// If the store is failing, it keeps trying.
func (l *Ledger) Later(r *Record) {
	if err := l.encode(r); err != nil {
		slog.Error("an outcome cannot be recorded", "error", err)
		return
	}
	r.Payload, r.Keep = nil, nil
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, r)
	l.flushWithin(laterDelay)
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

func (l *Ledger) flushWithin(delay time.Duration) {
	if l.due.IsZero() {
		l.due = time.Now().Add(delay)
	}
	if !l.timed {
		l.timed = true
		time.AfterFunc(laterDelay, l.flushIfDue)
	}
}

// flushIfDue costs no sync while calls keep coming, since entries ride with those.
func (l *Ledger) flushIfDue() {
	l.mu.Lock()
	idle, left := l.closed || l.due.IsZero(), time.Until(l.due)
	if l.timed = !idle && left > 0; l.timed {
		time.AfterFunc(min(left, laterDelay), l.flushIfDue)
	}
	l.mu.Unlock()
	if idle || left > 0 {
		return
	}
	if err := l.Flush(); err != nil {
		slog.Error("outcomes are waiting to be recorded", "error", err)
	}
}

// wait queues r, and either leads a commit or is served by one.
func (l *Ledger) wait(r *Record) error {
	r.err, r.placed, r.turn = nil, false, make(chan bool, 1)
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
	// Under load, calls that are ready to run join first. With few processors, nothing else would make a batch.
	for yields := 0; l.crowded && yields < 4; yields++ {
		l.mu.Unlock()
		process.Yield()
		l.mu.Lock()
	}
	batch := l.queue
	l.crowded = len(batch) > 2 // more than a call and the outcome of the one before
	l.queue, l.due = make([]*Record, 0, len(batch)), time.Time{}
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
		l.flushWithin(retryDelay)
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
	if !slices.ContainsFunc(batch, func(r *Record) bool { return r.leaf != nil }) {
		return nil // a flush with nothing to write
	}
	var size int64
	err := l.store.Write(func(tx *store.Tx) error {
		if err := l.loadHead(tx); err != nil {
			return err
		}
		admitted := make([]*Record, 0, len(batch))
		for _, r := range batch {
			if ok, err := l.admit(tx, r); err != nil {
				return err
			} else if ok {
				admitted = append(admitted, r)
			}
		}
		if size = l.head.size + int64(len(admitted)); len(admitted) == 0 {
			return nil
		}
		return l.write(tx, admitted)
	})
	if err == nil {
		l.durable.Store(size)
	}
	return err
}

// admit reports whether to append r. An error is one for the whole batch.
func (l *Ledger) admit(tx *store.Tx, r *Record) (bool, error) {
	switch r.err = nil; {
	case r.leaf == nil:
		return false, nil
	case r.placed && r.Seq < l.head.size:
		var hashes []byte
		if err := tx.Row(`SELECT hashes FROM ledger WHERE seq = $1`, r.Seq).Scan(&hashes); err != nil || bytes.HasPrefix(hashes, r.hash[:]) {
			return false, err
		}
	}
	if r.Epoch != 0 && r.Epoch != tx.Epoch() {
		r.err = ErrStale
	} else if r.Check != nil {
		if r.err = tx.Try(r.check); errors.Is(r.err, store.ErrAborted) {
			return false, r.err
		}
	}
	return r.err == nil, nil
}

// check keeps a panic from stranding everyone who waits on this commit.
func (r *Record) check(tx *store.Tx) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("a check panicked: %v", p)
		}
	}()
	return r.Check(tx)
}
