package store_test

import (
	"sync"
	"testing"
	"time"

	"sluice/internal/sluicetest/limit"
	"sluice/internal/store"
)

func TestLimitOfConnections(t *testing.T) {
	onBoth(t, func(t *testing.T, open func() *store.Store) {
		s := open()
		limit.Holds(t, "Connections to the store, for each process", func() {
			reading, release := make(chan struct{}), make(chan struct{})
			var readers sync.WaitGroup
			for range 9 {
				readers.Go(func() {
					if err := s.Each(func(store.Row) error { reading <- struct{}{}; <-release; return nil }, `SELECT 1`); err != nil {
						t.Error(err)
					}
				})
			}
			most := 0
			for waiting := true; waiting; {
				select {
				case <-reading:
					most++
				case <-time.After(300 * time.Millisecond):
					waiting = most < 8
				}
			}
			if most != 8 {
				t.Errorf("%d were reading at once", most)
			}
			close(release)
			for range 9 - most {
				<-reading
			}
			readers.Wait()
		})
	})
}
