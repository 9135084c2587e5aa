package front

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"sluice/internal/config"
	"sluice/internal/mcp"
)

const (
	// bufferedBody is the most that is read of a body before its sender is known.
	bufferedBody = 64 << 10
	// maxBodies is how much one caller's larger bodies may hold together, unless there is only one.
	maxBodies config.Size = 256 << 20
)

var errCrowded = fmt.Errorf("%s of large requests in flight", maxBodies)

// bodies counts the bytes that each sender's open requests hold.
type bodies struct {
	mu   sync.Mutex
	held map[string]int
}

// hold makes n bytes the share of a request, and reports whether there is room for them.
func (x *exchange) hold(n int) bool {
	if n == x.holds {
		return true
	}
	b := x.bodies
	b.mu.Lock()
	defer b.mu.Unlock()
	others := b.held[x.holder] - x.holds
	if n > x.holds && others > 0 && others+n > int(maxBodies) {
		return false
	}
	if b.held[x.holder], x.holds = others+n, n; others+n == 0 {
		delete(b.held, x.holder)
	}
	return true
}

// body reads the body, once, into memory that outlasts the request. sender is "" while it is unknown.
func (x *exchange) body(sender string, limit config.Size) ([]byte, error) {
	if x.wasRead {
		return x.read, x.readErr
	}
	x.holder = sender
	stream, length := x.RequestBodyStream(), x.Request.Header.ContentLength()
	switch {
	case length > int(limit):
		return nil, &mcp.TooLarge{Limit: limit}
	case length > bufferedBody && !x.hold(length):
		return nil, errCrowded
	case stream == nil:
		x.read = bytes.Clone(x.Request.Body())
	case length >= 0:
		x.read = make([]byte, length)
		_, x.readErr = io.ReadFull(stream, x.read)
	default:
		if x.read, x.readErr = io.ReadAll(io.LimitReader(&metered{Reader: stream, x: x}, int64(limit)+1)); errors.Is(x.readErr, errCrowded) {
			return nil, errCrowded
		} else if len(x.read) > int(limit) {
			return nil, &mcp.TooLarge{Limit: limit}
		}
	}
	if x.wasRead = true; x.readErr != nil {
		x.SetConnectionClose()
	}
	x.Request.SetBodyRaw(x.read)
	return x.read, x.readErr
}

// metered counts a body of unknown length as it arrives.
type metered struct {
	io.Reader
	x     *exchange
	total int
}

func (m *metered) Read(b []byte) (int, error) {
	n, err := m.Reader.Read(b)
	if m.total += n; m.total > bufferedBody && !m.x.hold(m.total) {
		return n, errCrowded
	}
	return n, err
}

// skipBody reads past the body of a refused request, for a moment: a client
// that is still writing would see a reset instead of the refusal.
func (x *exchange) skipBody() {
	stream := x.RequestBodyStream()
	if x.wasRead || stream == nil || x.Request.Header.ContentLength() == 0 || x.Hijacked() {
		return
	}
	_ = x.conn.SetReadDeadline(time.Now().Add(time.Second))
	if _, err := io.Copy(io.Discard, stream); err != nil {
		x.SetConnectionClose()
	}
}
