// Package process tunes Sluice's own process for a long life as a gateway.
package process

import (
	"os"
	"runtime/debug"
	"time"
)

// Settle sets the garbage collector for a small live heap under steady traffic,
// and gives back what starting needed. It returns a function that calls that off.
func Settle() (cancel func() bool) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
	return time.AfterFunc(100*time.Millisecond, shedStartup).Stop
}
