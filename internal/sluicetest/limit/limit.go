// Package limit tries a limit of docs/limits.md from both sides, under a cap on memory and time.
package limit

import (
	"fmt"
	"runtime/metrics"
	"strings"
	"testing"
	"time"
)

// The caps stop a runaway. They leave room for the race detector and for tests that run alongside.
const (
	MemoryCap = 1536 << 20
	timeCap   = 2 * time.Minute
)

// Refuses checks that try passes at the limit, and fails one past it with an error that holds says.
// name is the limit's row in docs/limits.md, where a test looks for it.
func Refuses(t *testing.T, name string, at int, says string, try func(n int) error) {
	t.Helper()
	Holds(t, name, func() {
		if err := try(at); err != nil {
			t.Errorf("%s: refused at the limit of %d: %v", name, at, err)
		}
		if err := try(at + 1); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: one past the limit of %d gave %v, want a refusal with %q", name, at, err, says)
		}
	})
}

// Holds runs a check of both sides of a limit past which Sluice cuts, evicts or waits instead of refusing.
func Holds(t *testing.T, name string, check func()) {
	t.Helper()
	done := make(chan struct{})
	defer close(done)
	go watch(name, done)
	check()
}

// watch panics, since nothing else stops a test that runs away.
func watch(name string, done <-chan struct{}) {
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	deadline := time.After(timeCap)
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case <-done:
			return
		case <-deadline:
			panic(fmt.Sprintf("%s: no end within %v", name, timeCap))
		case <-tick:
			if metrics.Read(heap); heap[0].Value.Uint64() > MemoryCap {
				panic(fmt.Sprintf("%s: the heap passed %d MiB", name, MemoryCap>>20))
			}
		}
	}
}
