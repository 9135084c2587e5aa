package mcp

import (
	"context"
	"io"
	"runtime"
	"slices"
	"sync"
)

// maxBacklog is how much may wait for a slow reader before senders have to wait too.
const maxBacklog = 1 << 20

// Writer frames messages from many goroutines onto one stream. Those that
// arrive together leave in one write, and no sender is stuck in a blocked one.
type Writer struct {
	out            io.Writer
	prefix, suffix string

	mu      sync.Mutex
	backlog *[]byte
	room    chan struct{} // closed when the backlog is next taken
	err     error
	wake    chan struct{}
	done    chan struct{}
}

// NewLineWriter writes one message a line.
func NewLineWriter(out io.Writer) *Writer { return newWriter(out, "", "\n") }

// NewEventWriter writes server-sent events.
func NewEventWriter(out io.Writer) *Writer { return newWriter(out, "event: message\ndata: ", "\n\n") }

func newWriter(out io.Writer, prefix, suffix string) *Writer {
	w := &Writer{out: out, prefix: prefix, suffix: suffix, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go w.run()
	return w
}

// Send queues m, waiting for room until ctx ends. After an error, none of m was written.
func (w *Writer) Send(ctx context.Context, m *Message) error {
	return w.queue(ctx, func(b []byte) []byte {
		b = append(slices.Grow(b, m.Size()+len(w.prefix)), w.prefix...)
		return append(m.AppendTo(b), w.suffix...)
	})
}

var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// Offer is Send, but fails instead of waiting.
func (w *Writer) Offer(m *Message) error { return w.Send(noWait, m) }

// SendRaw is Send for bytes that are already framed.
func (w *Writer) SendRaw(ctx context.Context, frame []byte) error {
	return w.queue(ctx, func(b []byte) []byte { return append(b, frame...) })
}

func (w *Writer) queue(ctx context.Context, add func([]byte) []byte) error {
	w.mu.Lock()
	for w.err == nil && w.backlog != nil && len(*w.backlog) > maxBacklog {
		if w.room == nil {
			w.room = make(chan struct{})
		}
		room := w.room
		w.mu.Unlock()
		select {
		case <-room:
		case <-w.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		w.mu.Lock()
	}
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	if w.backlog == nil {
		w.backlog = buffers.Get().(*[]byte)
		*w.backlog = (*w.backlog)[:0]
		w.signal()
	}
	*w.backlog = add(*w.backlog)
	return nil
}

func (w *Writer) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *Writer) run() {
	defer close(w.done)
	for range w.wake {
		runtime.Gosched() // so that senders who are ready to run share this write
		w.mu.Lock()
		batch, closed := w.backlog, w.err != nil
		w.backlog = nil
		if w.room != nil {
			close(w.room)
			w.room = nil
		}
		w.mu.Unlock()
		if batch != nil {
			_, err := w.out.Write(*batch)
			buffers.Put(batch)
			if err != nil {
				w.stop(err)
				return
			}
		}
		if closed {
			return
		}
	}
}

func (w *Writer) stop(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = err
	}
	w.signal()
}

// Close refuses further messages. Done tells when the queued ones are out.
func (w *Writer) Close() { w.stop(io.ErrClosedPipe) }

// Done is closed once the Writer has failed, or was closed and has written all.
func (w *Writer) Done() <-chan struct{} { return w.done }
