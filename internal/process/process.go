// Package process tunes Sluice's own process for a long life as a gateway.
package process

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Settle sets the garbage collector for steady traffic,
// and gives back what starting needed. It returns a function that calls that off.
func Settle() (cancel func() bool) {
	if os.Getenv("GOGC") == "" {
		pace(0)
	}
	return time.AfterFunc(100*time.Millisecond, shedStartup).Stop
}

// pace lets a small live heap triple between collections, which spares the
// processor, and a large one grow less. It runs again after each collection.
func pace(last int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := 200
	if size := live[0].Value.Uint64(); size > 48<<20 {
		percent = 50
	} else if size > 24<<20 {
		percent = 100
	}
	if percent != last {
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new([32]byte), pace, percent)
}
