package telemetry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/config"
	"sluice/internal/web"
)

const (
	maxQueued     = 8192
	maxBatch      = 1024
	flushInterval = time.Second
	sendTimeout   = 5 * time.Second
	// lastSend is how long a collector can hold up the end of the process.
	lastSend = 2 * time.Second
)

// traceContext is a W3C traceparent. The zero value is none.
type traceContext struct {
	trace, span string // in hex
	sampled     bool
}

var traceparent = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]([0-9a-f])(-.*)?$`)
})

func parseContext(text string) traceContext {
	m := traceparent().FindStringSubmatch(text)
	if m == nil || m[1] == "ff" || m[1] == "00" && m[5] != "" || strings.Trim(m[2], "0") == "" || strings.Trim(m[3], "0") == "" {
		return traceContext{}
	}
	return traceContext{strings.Clone(m[2]), strings.Clone(m[3]), strings.ContainsAny(m[4], "13579bdf")}
}

func (c traceContext) String() string {
	if c.sampled {
		return "00-" + c.trace + "-" + c.span + "-01"
	}
	return "00-" + c.trace + "-" + c.span + "-00"
}

// Traces sends spans to a collector. A call never waits for it: spans that do not fit, or that it does not take, are dropped.
type Traces struct {
	// Dropped counts those.
	Dropped atomic.Int64

	url     string
	headers http.Header
	sample  float64

	queue   chan *span
	closing chan struct{}
	closed  chan struct{}
	abort   context.CancelFunc
	failing bool
}

// StartTraces starts sending. expand fills in the variables and secrets of a setting.
func StartTraces(cfg *config.Traces, expand func(string) (string, error)) (*Traces, error) {
	address, err := expand(cfg.URL)
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("url is not an http:// or https:// address")
	}
	// Collectors inside a cluster mostly speak plain HTTP, which will do for spans but not for keys.
	if _, err := web.ParseURL(address); err != nil && (len(cfg.Headers) > 0 || u.User != nil) {
		return nil, err
	}
	if strings.Trim(u.Path, "/") == "" {
		u.Path = "/v1/traces"
	}
	t := &Traces{
		url: u.String(), headers: http.Header{"Content-Type": {"application/json"}}, sample: cfg.Sample,
		queue: make(chan *span, maxQueued), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	for name, value := range cfg.Headers {
		if value, err = expand(value); err != nil {
			return nil, err
		}
		t.headers.Set(name, value)
	}
	ctx, abort := context.WithCancel(context.Background())
	t.abort = abort
	go t.run(ctx)
	return t, nil
}

// child continues the caller's trace and its choice to sample, or else begins one.
func (t *Traces) child(c traceContext) traceContext {
	if c.trace == "" {
		c = traceContext{trace: fmt.Sprintf("%016x%016x", rand.Uint64()|1, rand.Uint64()), sampled: rand.Float64() < t.sample}
	}
	c.span = fmt.Sprintf("%016x", rand.Uint64()|1)
	return c
}

func (t *Traces) add(s *span) {
	select {
	case t.queue <- s:
	default:
		t.Dropped.Add(1)
	}
}

// Close sends the spans that are left.
func (t *Traces) Close() error {
	defer t.abort()
	defer time.AfterFunc(lastSend, t.abort).Stop()
	close(t.closing)
	<-t.closed
	return nil
}

func (t *Traces) run(ctx context.Context) {
	defer close(t.closed)
	var batch []*span
	for tick, last := time.Tick(flushInterval), false; !last; {
		select {
		case s := <-t.queue:
			if batch = append(batch, s); len(batch) < maxBatch {
				continue
			}
		case <-tick:
		case <-t.closing:
			for last = true; len(t.queue) > 0; {
				batch = append(batch, <-t.queue)
			}
		}
		if len(batch) == 0 {
			continue
		}
		err := t.send(ctx, batch)
		if err != nil {
			if t.Dropped.Add(int64(len(batch))); !t.failing {
				slog.Warn("spans are dropped until the collector takes them again", "error", err)
			}
		}
		t.failing, batch = err != nil, nil
	}
}

func (t *Traces) send(ctx context.Context, batch []*span) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(encode(batch)))
	if err != nil {
		return err
	}
	req.Header = t.headers
	reply, err := web.Fetch(web.Client(sendTimeout), req, 64<<10)
	if err == nil && reply.Status/100 != 2 {
		return fmt.Errorf("it answered %d", reply.Status)
	}
	return err
}
