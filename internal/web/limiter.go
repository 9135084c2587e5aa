package web

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Limiter bounds the rate of requests per key, within one process.
type Limiter struct {
	limit rate.Limit
	burst int

	mu      sync.Mutex
	buckets map[string]*rate.Limiter
	sweepAt int
}

// NewLimiter allows each key n requests per period, all at once if it likes.
func NewLimiter(n int, period time.Duration) *Limiter {
	return &Limiter{limit: rate.Limit(float64(n) / period.Seconds()), burst: n, buckets: map[string]*rate.Limiter{}}
}

// Allow counts a request, and reports whether it is within the limit.
func (l *Limiter) Allow(key string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket := l.buckets[key]
	if bucket == nil {
		if len(l.buckets) >= l.sweepAt {
			// A full bucket is the same as none.
			maps.DeleteFunc(l.buckets, func(_ string, b *rate.Limiter) bool { return b.Tokens() >= float64(l.burst) })
			l.sweepAt = max(1024, 2*len(l.buckets))
		}
		bucket = rate.NewLimiter(l.limit, l.burst)
		l.buckets[key] = bucket
	}
	return bucket.Allow()
}
