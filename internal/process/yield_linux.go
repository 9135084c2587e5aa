package process

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

var (
	started = time.Now()
	// busyTill is the time since started until which the processor is not offered to others.
	busyTill atomic.Int64
)

// Yield lets whatever is ready to run go first: other goroutines, and on Linux
// the hosts and servers that share this processor. With none, it returns at once.
func Yield() {
	if before := time.Since(started); int64(before) >= busyTill.Load() {
		_, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0)
		// A program that computes takes a whole time slice, and would again.
		if after := time.Since(started); after-before > time.Millisecond {
			busyTill.Store(int64(after + 50*(after-before)))
		}
	}
	runtime.Gosched()
}
