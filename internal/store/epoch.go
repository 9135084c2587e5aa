package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// PollInterval is how often a process looks for changes made by the others.
const PollInterval = 100 * time.Millisecond

// Epoch returns the newest epoch that this process has seen.
func (s *Store) Epoch() int64 { return s.epoch.Load() }

// Changed returns a channel that is closed when the epoch next advances.
func (s *Store) Changed() <-chan struct{} { return *s.changed.Load() }

// Refresh reads the epoch now instead of at the next poll.
func (s *Store) Refresh() error {
	var epoch int64
	if err := s.Row(`SELECT epoch FROM state`).Scan(&epoch); err != nil {
		return err
	}
	s.advance(epoch)
	return nil
}

// Epoch returns the store's epoch as this transaction sees it.
func (tx *Tx) Epoch() int64 { return tx.epoch }

// Touch advances the epoch, so that every process drops what it has cached.
// It is for rare changes of authority, not for anything written once a call.
func (tx *Tx) Touch() error {
	tx.epoch++
	return tx.Exec(`UPDATE state SET epoch = $1`, tx.epoch)
}

func (s *Store) advance(epoch int64) {
	for {
		seen := s.epoch.Load()
		if epoch <= seen {
			return
		}
		if s.epoch.CompareAndSwap(seen, epoch) {
			close(*s.changed.Swap(new(make(chan struct{}))))
			return
		}
	}
}

func (s *Store) watch(ctx context.Context) {
	defer close(s.stopped)
	tick := time.NewTicker(PollInterval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			// A failed poll is safe to skip: no call runs without a write, and each write reads the epoch.
			if errors.Is(s.Refresh(), ErrAway) {
				s.dropIdle()
			}
			if err := s.engine.lost(); err != nil {
				s.lost.Store(&err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// Cache keeps something read from the store until the epoch advances.
type Cache[T any] struct {
	store   *Store
	load    func() (T, error)
	loading sync.Mutex
	latest  atomic.Pointer[cached[T]]
}

type cached[T any] struct {
	epoch int64
	value T
}

// NewCache returns a Cache that calls load on first use and after each change.
func NewCache[T any](s *Store, load func() (T, error)) *Cache[T] {
	return &Cache[T]{store: s, load: load}
}

// Get returns a value at least as new as Store.Epoch. It may be shared, so
// callers do not change it.
func (c *Cache[T]) Get() (T, error) {
	if have := c.latest.Load(); have != nil && have.epoch == c.store.Epoch() {
		return have.value, nil
	}
	c.loading.Lock()
	defer c.loading.Unlock()
	epoch := c.store.Epoch()
	if have := c.latest.Load(); have != nil && have.epoch == epoch {
		return have.value, nil
	}
	value, err := c.load()
	if err == nil {
		c.latest.Store(&cached[T]{epoch, value})
	}
	return value, err
}
