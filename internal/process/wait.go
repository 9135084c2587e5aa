package process

import (
	"context"
	"time"
)

// Sleep waits for d or until ctx ends, and returns why ctx has ended, if it has.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Closed reports whether a channel that only ever closes has done so.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
