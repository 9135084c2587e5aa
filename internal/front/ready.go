package front

import (
	"context"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// probeMemory is how long after a request for /readyz a load balancer is taken to be there.
const probeMemory = 2 * time.Minute

// readiness is what a load balancer is told.
type readiness struct {
	leaving atomic.Bool
	probed  atomic.Int64       // Unix seconds
	checks  singleflight.Group // anyone may ask, so they share one query
}

// Unready says why calls should go to another replica, or returns "".
func (h *HTTP) Unready() string {
	if h.ready.leaving.Load() {
		return "shutting down"
	}
	if _, err, _ := h.ready.checks.Do("", func() (any, error) { return nil, h.Gate.CheckStore() }); err != nil {
		return "the store cannot be reached"
	}
	return ""
}

func (h *HTTP) serveReady(x *exchange) {
	h.ready.probed.Store(time.Now().Unix())
	x.SuccessString("text/plain", "ok\n")
	if why := h.Unready(); why != "" {
		x.Error(why+"\n", http.StatusServiceUnavailable)
	}
}

// linger returns a context that ends after ctx, once a load balancer has had time to see /readyz fail.
func (h *HTTP) linger(ctx context.Context) context.Context {
	lingering, end := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		defer end()
		h.ready.leaving.Store(true)
		if wait := h.Gate.Config().HTTP.Linger; wait > 0 && time.Since(time.Unix(h.ready.probed.Load(), 0)) < probeMemory {
			slog.Info("no longer ready; serving on while the load balancer notices", "for", wait.String())
			time.Sleep(wait.D())
		}
	})
	return lingering
}
