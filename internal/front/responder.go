package front

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"sluice/internal/mcp"
)

const (
	// watchAfter spares quick requests the cost of watching for a hang-up.
	watchAfter = 20 * time.Millisecond
	// keepAlive is the longest silence, before the headers and after them.
	keepAlive = 10 * time.Second
)

// responder answers one HTTP request: as plain JSON if it can, and as an event
// stream once there is something to say before the reply, or it takes long.
type responder struct {
	x    *exchange
	gone func() // called if the host hangs up

	mu       sync.Mutex
	timer    *time.Timer
	unwatch  func()
	writer   *mcp.Writer
	finished bool
}

func (r *responder) start(gone func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.gone, r.timer = gone, time.AfterFunc(watchAfter, r.tick)
}

func (r *responder) tick() {
	r.mu.Lock()
	first := r.unwatch == nil
	if !r.finished {
		if r.timer.Reset(keepAlive); first {
			r.unwatch = r.x.conn.watch(r.gone)
		}
	}
	r.mu.Unlock()
	if first {
		return
	}
	if w, err := r.events(); err == nil {
		ctx, cancel := context.WithTimeout(context.Background(), keepAlive)
		defer cancel()
		_ = w.SendRaw(ctx, []byte(": waiting\n\n")) // a dead connection shows in watch
	}
}

// events turns the response into an event stream. It writes to the connection
// itself, because fasthttp sends nothing until its handler returns.
func (r *responder) events() (*mcp.Writer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished {
		return nil, errors.New("the request has been answered")
	} else if r.writer != nil {
		return r.writer, nil
	}
	if accept := r.x.Request.Header.Peek("Accept"); !bytes.Contains(accept, []byte("text/event-stream")) && !bytes.Contains(accept, []byte("*/*")) {
		return nil, errors.New("the host does not accept text/event-stream")
	}
	head := []byte("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nCache-Control: no-store\r\nX-Accel-Buffering: no\r\nConnection: close\r\n")
	for name, value := range r.x.Response.Header.All() {
		head = slices.Concat(head, name, []byte(": "), value, []byte("\r\n"))
	}
	r.writer = mcp.NewEventWriter(timedWriter{r.x.conn})
	return r.writer, r.writer.SendRaw(context.Background(), append(head, "\r\n"...))
}

// timedWriter gives up on a host that has stopped reading.
type timedWriter struct{ net.Conn }

func (w timedWriter) Write(b []byte) (int, error) {
	if err := w.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return 0, err
	}
	return w.Conn.Write(b)
}

// Send implements stream.
func (r *responder) Send(ctx context.Context, m *mcp.Message) error {
	w, err := r.events()
	if err != nil {
		return err
	}
	return w.Send(ctx, m)
}

// Offer implements stream.
func (r *responder) Offer(m *mcp.Message) error {
	w, err := r.events()
	if err != nil {
		return err
	}
	return w.Offer(m)
}

// stop ends the watching, and returns the event stream if one was begun.
func (r *responder) stop() *mcp.Writer {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finished = true
	if r.timer.Stop(); r.unwatch != nil {
		r.unwatch()
	}
	return r.writer
}

// finish sends the response, which is nil if there is none.
func (r *responder) finish(m *mcp.Message) {
	switch w := r.stop(); {
	case w != nil:
		if m != nil {
			_ = w.Send(context.Background(), m) // it waits for writeTimeout at most, and then the host is gone
		}
		r.endStream(w)
	case m != nil:
		r.x.reply(r.status(m), m)
	case r.x.IsPost():
		r.x.SetContentType("text/event-stream") // a stream that ends with no reply
	}
}

// finishRaw is finish for the reply to a batch.
func (r *responder) finishRaw(reply []byte) {
	switch w := r.stop(); {
	case w != nil:
		_ = w.SendRaw(context.Background(), slices.Concat([]byte("data: "), reply, []byte("\n\n"))) // as in finish
		r.endStream(w)
	case reply != nil:
		r.x.SetContentType("application/json")
		r.x.Response.SetBodyRaw(reply)
	default:
		r.x.SetStatusCode(http.StatusAccepted)
	}
}

func (r *responder) endStream(w *mcp.Writer) {
	w.Close()
	<-w.Done()
	r.x.HijackSetNoResponse(true)
	r.x.Hijack(func(net.Conn) {})
}

func (r *responder) status(m *mcp.Message) int {
	if m.Error == nil || !r.x.modern {
		return http.StatusOK
	}
	switch _, err := m.Outcome(); mcp.Code(err) {
	case mcp.MethodNotFound:
		return http.StatusNotFound
	case mcp.HeaderMismatch, mcp.MissingCapability, mcp.UnsupportedVersion:
		return http.StatusBadRequest
	}
	return http.StatusOK
}
