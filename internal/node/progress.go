package node

import (
	"fmt"
	"sync"
	"time"

	"sluice/internal/nostr/operation"
	"sluice/internal/rawjson"
)

// reporter publishes an operation's progress, at a pace that a relay can keep.
type reporter struct {
	node *Node
	job  *job

	mu      sync.Mutex
	timer   *time.Timer
	last    time.Time
	sent    int
	stopped bool
}

const reportPause = 200 * time.Millisecond

// start sees that a slow operation reports at least once. A quick one is spared the cost.
func (r *reporter) start() {
	r.timer = time.AfterFunc(reportPause, func() {
		r.mu.Lock()
		quiet := r.sent == 0
		r.mu.Unlock()
		if quiet {
			r.report(0, 1, "")
		}
	})
}

func (r *reporter) report(done, total float64, message string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The first few go as they come, and later ones ever more rarely.
	if r.stopped || r.sent >= 10 && time.Since(r.last) < reportPause*time.Duration(r.sent/10) {
		return
	}
	r.last, r.sent = time.Now(), r.sent+1
	content := struct {
		Operation string   `json:"operation"`
		Stage     string   `json:"stage"`
		Progress  *float64 `json:"progress,omitzero"`
		Message   string   `json:"message,omitzero"`
	}{Operation: r.job.request.ID, Stage: "executing", Message: fmt.Sprintf("%.1000s", message)}
	if total > 0 {
		content.Progress = new(min(max(done/total, 0), 1))
	}
	_ = r.node.emit(r.node.step(r.job, operation.Progress, rawjson.From(content))) // nothing depends on progress
}

func (r *reporter) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped = true; r.timer != nil {
		r.timer.Stop()
	}
}
