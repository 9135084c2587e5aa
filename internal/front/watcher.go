package front

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"sluice/internal/gate"
	"sluice/internal/process"
)

// watcher tells hosts when a list that they hold has changed at the gate: a
// server came up, a pin was accepted, or the configuration was edited.
type watcher struct {
	gate *gate.Gate

	mu    sync.Mutex
	lists map[heldList]heldMark
}

type heldList struct {
	host   gate.Listening
	method string
}

type heldMark struct {
	peer *gate.Peer
	mark uint64
}

// settle lets a burst of changes pass before lists are compared.
const settle = 30 * time.Millisecond

func newWatcher(ctx context.Context, g *gate.Gate) *watcher {
	w := &watcher{gate: g, lists: map[heldList]heldMark{}}
	changes := g.Changes(ctx)
	go func() {
		for range changes {
			time.Sleep(settle)
			w.compare(ctx)
		}
	}()
	return w
}

// served notes the mark of a list that a host now holds.
func (w *watcher) served(peer *gate.Peer, method string, mark uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if method != "resources/templates/list" && !process.Closed(peer.Done) { // or forget may have come already
		w.lists[heldList{peer.Host, method}] = heldMark{peer, mark}
	}
}

// told notes that a legacy host has heard of a change, and need not again until it has listed.
func (w *watcher) told(host gate.Listening, notification string) {
	if kind, ok := strings.CutSuffix(strings.TrimPrefix(notification, "notifications/"), "/list_changed"); ok {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.lists, heldList{host, kind + "/list"})
	}
}

func (w *watcher) forget(host gate.Listening) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, kind := range listKinds {
		delete(w.lists, heldList{host, kind + "/list"})
	}
}

func (w *watcher) compare(ctx context.Context) {
	w.mu.Lock()
	lists := maps.Clone(w.lists)
	w.mu.Unlock()
	for list, held := range lists {
		mark := w.gate.Mark(ctx, held.peer, list.method)
		w.mu.Lock()
		changed := mark != held.mark && w.lists[list] == held
		if changed {
			w.lists[list] = heldMark{held.peer, mark}
		}
		w.mu.Unlock()
		if changed {
			list.host.Notify("notifications/"+list.method+"_changed", nil)
		}
	}
}
