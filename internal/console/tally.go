package console

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"sluice/internal/ledger"
)

const (
	// The tally reaches back this far, in time and in entries.
	tallySpan    = 7 * 24 * time.Hour
	tallyEntries = 1 << 20
	// maxRoutes bounds the names kept, since a caller can make tool names up.
	maxRoutes = 1 << 16
	// tallyWait is how long a page waits for the newest entries, and tallyIdle how long the tally outlives its last page.
	tallyWait = 20 * time.Millisecond
	tallyIdle = 15 * time.Minute
)

// tally holds 24 bytes for each recent call, so that a chart reads no ledger. It
// costs calls nothing: it is filled in the background, and only while someone looks.
type tally struct {
	ledger *ledger.Ledger

	mu      sync.Mutex
	counts  *counts
	reading chan struct{} // closed when the read in progress ends; nil if there is none
	err     error
	idle    *time.Timer
	closed  bool
}

// counts is the ledger from one position up to next.
type counts struct {
	from, next int64
	// cutAt is the time of the entry at from, if the tally could hold none before it.
	cutAt uint32
	// ready is set once it has caught up.
	ready  bool
	calls  []counted
	routes []route
	index  map[route]uint32
}

type route struct{ caller, owner, source, tool string }

type counted struct {
	seq                 int64
	time, micros, route uint32
	result              result
}

type result uint8

const (
	unended result = iota
	succeeded
	failed
	held
	refused
)

// progress is how much of the ledger has been read.
type progress struct{ Done, Total int }

// each calls f, oldest first, for the calls since a time whose route is wanted. Until the
// first read is done it reports progress instead. cut says that older calls are out of reach.
func (t *tally) each(since time.Time, want func(*route) bool, f func(*route, *counted)) (_ *progress, cut bool, err error) {
	size, err := t.ledger.Size()
	if err != nil {
		return nil, false, err
	}
	c, read := t.catchUp(size)
	select {
	case <-read:
	case <-time.After(tallyWait):
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	first := uint32(since.Unix())
	if !c.ready || t.err != nil {
		return &progress{int(c.next - c.from), int(size - c.from)}, false, t.err
	}
	wanted := make([]bool, len(c.routes))
	for i := range c.routes {
		wanted[i] = want(&c.routes[i])
	}
	for i := range c.calls {
		if call := &c.calls[i]; call.time >= first && wanted[call.route] {
			f(&c.routes[call.route], call)
		}
	}
	return nil, c.cutAt > first, nil
}

// callers returns the names that were seen acting for p.
func (t *tally) callers(p *Person) (names []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts != nil {
		for _, r := range t.counts.routes {
			if p.named(r.owner) {
				names = append(names, r.caller)
			}
		}
	}
	return names
}

func (t *tally) catchUp(size int64) (*counts, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.idle == nil {
		t.idle = time.AfterFunc(tallyIdle, t.forget)
	}
	t.idle.Reset(tallyIdle)
	if t.counts == nil || size-t.counts.from > 2*tallyEntries {
		from := max(0, size-tallyEntries)
		t.counts = &counts{from: from, next: from, index: map[route]uint32{}}
	}
	if t.reading == nil {
		t.reading = make(chan struct{})
		go t.read(t.counts, size)
	}
	return t.counts, t.reading
}

func (t *tally) read(c *counts, size int64) {
	var err error
	for row, rowErr := range t.ledger.Rows(ledger.Query{From: c.next, Before: &size, Since: time.Now().Add(-tallySpan), Oldest: true, Raw: true}) {
		t.mu.Lock()
		if err = rowErr; err == nil {
			c.add(row)
		}
		closed := t.closed
		t.mu.Unlock()
		if closed {
			break
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err = err; err == nil {
		c.next, c.ready = max(c.next, size), true
	}
	close(t.reading)
	t.reading = nil
}

func (c *counts) add(row *ledger.Row) {
	if c.next = row.Seq + 1; row.Seq == c.from && c.from > 0 {
		c.cutAt = uint32(row.Time / 1e6)
	}
	switch {
	case row.Kind == ledger.KindCall:
		call := counted{seq: row.Seq, time: uint32(row.Time / 1e6), route: c.intern(route{row.Caller, ownerOf(&row.Entry), row.Source, row.Tool})}
		if row.Status == ledger.ApprovalRequired {
			call.result = held
		} else if row.Status != ledger.Allowed {
			call.result = refused
		}
		c.calls = append(c.calls, call)
	case row.Kind == ledger.KindOutcome && row.Call != nil:
		i, found := slices.BinarySearchFunc(c.calls, *row.Call, func(c counted, seq int64) int { return cmp.Compare(c.seq, seq) })
		if !found || row.Status == ledger.Cancelled {
			return
		}
		c.calls[i].micros, c.calls[i].result = uint32(min(max(row.Micros, 0), math.MaxUint32)), failed
		if row.Status == ledger.OK {
			c.calls[i].result = succeeded
		}
	}
}

func (c *counts) intern(r route) uint32 {
	if _, known := c.index[r]; !known && len(c.routes) >= maxRoutes {
		r.source, r.tool = "", ""
	}
	i, known := c.index[r]
	if !known {
		i, c.routes = uint32(len(c.routes)), append(c.routes, r)
		c.index[r] = i
	}
	return i
}

func (t *tally) forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts = nil
}

func (t *tally) close() {
	t.mu.Lock()
	reading := t.reading
	if t.closed = true; t.idle != nil {
		t.idle.Stop()
	}
	t.mu.Unlock()
	if reading != nil {
		<-reading
	}
}
