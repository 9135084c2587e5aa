package upstream

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"sluice/internal/gate"
	"sluice/internal/mcp"
	"sluice/internal/process"
	"sluice/internal/rawjson"
)

// maxWatches bounds the resources and tasks that one host follows.
const maxWatches = 1024

// listener is a host that hears an instance's events.
type listener struct {
	peer     *gate.Peer
	watching []string // resource URIs, and task ids after taskMark
}

// taskMark cannot begin a URI.
const taskMark = " "

func (l *listener) watches(uri string) bool {
	// A server may report a change below what was subscribed to.
	return slices.ContainsFunc(l.watching, func(w string) bool { return strings.HasPrefix(uri, w) })
}

// WatchTask implements gate.Listener.
func (s *Source) WatchTask(ctx context.Context, p *gate.Peer, id string) error {
	_, c, err := s.connect(ctx, p, gate.ToCall)
	if err != nil {
		return err
	}
	return c.watchResource(ctx, p, taskMark+id, true)
}

func (c *conn) watchResource(ctx context.Context, p *gate.Peer, uri string, on bool) error {
	set := func(on bool) error {
		c.source.mu.Lock()
		defer c.source.mu.Unlock()
		l := c.in.hosts[p.Host]
		if l == nil || on && len(l.watching) >= maxWatches {
			return mcp.Errorf(mcp.OverLimit, "a subscription needs an open connection, which may hold %d", maxWatches)
		}
		if l.watching = slices.DeleteFunc(l.watching, func(w string) bool { return w == uri }); on {
			l.watching = append(l.watching, uri)
		}
		return nil
	}
	if err := set(on); err != nil {
		return err
	}
	err := c.syncWatches(ctx)
	if err != nil && on {
		_ = set(false) // the listener may have left meanwhile
	}
	return unlost(err)
}

// watch keeps a channel open on which the server can report changes.
func (c *conn) watch() {
	if h, ok := c.link.(*httpLink); ok && !c.modern {
		go h.listen()
	}
	if err := c.syncWatches(c.ctx); err != nil && c.ctx.Err() == nil {
		c.source.log.notef("could not subscribe to changes: %v", err)
	}
}

// syncWatches makes the server's subscriptions the union of its hosts'.
func (c *conn) syncWatches(ctx context.Context) error {
	c.watchMu.Lock()
	defer c.watchMu.Unlock()
	var want []string
	c.source.mu.Lock()
	for _, l := range c.in.hosts {
		want = append(want, l.watching...)
	}
	c.source.mu.Unlock()
	slices.Sort(want)
	want = slices.Compact(want)
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	if c.modern {
		return c.relisten(ctx, want)
	}
	for _, uri := range slices.Concat(want, c.watched) {
		method := "resources/subscribe"
		at, watched := slices.BinarySearch(c.watched, uri)
		if _, wanted := slices.BinarySearch(want, uri); wanted == watched || strings.HasPrefix(uri, taskMark) {
			continue
		} else if !wanted {
			method, c.watched = "resources/unsubscribe", slices.Delete(c.watched, at, at+1)
		}
		if _, err := c.ask(ctx, nil, method, rawjson.Set(nil, rawjson.Quote(uri), "uri")); err != nil {
			return err
		}
		if !watched {
			c.watched = slices.Insert(c.watched, at, uri)
		}
	}
	return nil
}

// relisten replaces the modern subscription. The old one ends only when the new one stands.
func (c *conn) relisten(ctx context.Context, want []string) error {
	if c.unwatch != nil && slices.Equal(want, c.watched) {
		return nil
	}
	filter, capabilities := mcp.Empty, c.in.client.Capabilities
	for _, kind := range []string{"tools", "prompts", "resources"} {
		if c.has(kind, "listChanged") {
			filter = rawjson.Set(filter, rawjson.Value("true"), kind+"ListChanged")
		}
	}
	lists := map[string][]string{}
	for _, w := range want {
		if id, task := strings.CutPrefix(w, taskMark); task {
			lists["taskIds"] = append(lists["taskIds"], id)
			capabilities = rawjson.Set(capabilities, mcp.Empty, "extensions", mcp.ExtensionTasks)
		} else {
			lists["resourceSubscriptions"] = append(lists["resourceSubscriptions"], w)
		}
	}
	for name, list := range lists {
		filter = rawjson.Set(filter, rawjson.From(list), name)
	}
	listening, stop := context.WithCancel(c.ctx)
	if !rawjson.IsEmpty(filter) {
		first := make(chan error, 1)
		go c.listen(listening, stamp(rawjson.Set(nil, filter, "notifications"), capabilities, ""), first)
		select {
		case err := <-first:
			if err != nil {
				stop()
				return err
			}
		case <-ctx.Done():
			stop()
			return errors.New("it did not acknowledge the subscription")
		}
	}
	if c.unwatch != nil {
		c.unwatch()
	}
	c.watched, c.unwatch = want, stop
	return nil
}

// listen holds a modern subscription open. first hears how the first attempt went.
func (c *conn) listen(ctx context.Context, params rawjson.Value, first chan<- error) {
	c.reconnecting(ctx, func(opened func()) bool {
		x, ended := &exchange{modern: true, acknowledged: make(chan struct{})}, make(chan error, 1)
		go func() {
			_, err := c.request(ctx, "subscriptions/listen", params, x)
			ended <- err
		}()
		report := func(err error) {
			if first != nil {
				first <- err
				first = nil
			}
		}
		select {
		case <-x.acknowledged:
			opened()
			report(nil)
			<-ended
		case err := <-ended:
			report(err)
		}
		return true
	})
}

// reconnecting runs stream again and again, with back-off, until it returns
// false or ctx ends. stream calls opened once events can arrive.
func (c *conn) reconnecting(ctx context.Context, stream func(opened func()) bool) {
	push := func(delta int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.pushing += delta
	}
	for pause, gap := time.Duration(0), false; process.Sleep(ctx, pause) == nil; gap = true {
		began, open := time.Now(), false
		again := stream(func() {
			open = true
			push(1)
			if gap { // events in the gap are lost, so list again
				c.in.invalidate()
				c.in.relist(c)
			}
		})
		if open {
			push(-1)
		}
		if !again {
			return
		}
		if pause = min(max(2*pause, time.Second), maxBackoff); time.Since(began) > steady {
			pause = firstBackoff
		}
	}
}

// relist fetches every list again, so that hosts hear of any difference.
func (in *instance) relist(c *conn) {
	in.source.mu.Lock()
	defer in.source.mu.Unlock()
	for key, l := range in.lists {
		if l.conn == c {
			l.refresh(key, mcp.ClientOf(key.modern, key.profile))
		}
	}
}
