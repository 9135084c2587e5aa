//go:build !linux

package process

import "runtime"

// Yield lets the goroutines that are ready to run go first.
func Yield() { runtime.Gosched() }
