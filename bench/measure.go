package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// report prints one figure beside its target, which may be empty.
func report(what, figure, target string) { fmt.Printf("%-58s %14s   %s\n", what, figure, target) }

// goal words a target, and whether it was met.
func goal(met bool, format string, args ...any) string {
	return map[bool]string{true: "met: ", false: "MISSED: "}[met] + fmt.Sprintf(format, args...)
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// short gives a duration three digits.
func short(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

// medianTime runs f n times, and returns its median time.
func medianTime(n int, f func() error) (time.Duration, error) {
	times := make([]time.Duration, n)
	for i := range times {
		start := time.Now()
		if err := f(); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	return median(times), nil
}

// load is the outcome of one round of calls.
type load struct {
	calls   int
	rate    float64 // a second
	latency time.Duration
}

// drive keeps inFlight calls going for a time, and at least three each.
func drive(inFlight int, d time.Duration, call func(worker, n int) error) (load, error) {
	times, errs := make([][]time.Duration, inFlight), make([]error, inFlight)
	var wg sync.WaitGroup
	start := time.Now()
	for w := range inFlight {
		wg.Go(func() {
			for n, now := 0, start; errs[w] == nil && (n < 3 || now.Sub(start) < d); n++ {
				sent := time.Now()
				errs[w] = call(w, n)
				now = time.Now()
				times[w] = append(times[w], now.Sub(sent))
			}
		})
	}
	wg.Wait()
	all := slices.Concat(times...)
	return load{len(all), float64(len(all)) / time.Since(start).Seconds(), median(all)}, cmp.Or(errs...)
}

// syncTime is the reference for the disk: a small append with fsync.
func (e *env) syncTime() (time.Duration, error) {
	f, err := os.Create(filepath.Join(e.dir, "sync"))
	if err != nil {
		return 0, err
	}
	t, err := medianTime(500, func() error {
		_, err := f.Write(make([]byte, 200))
		return errors.Join(err, f.Sync())
	})
	return t, errors.Join(err, f.Close())
}
