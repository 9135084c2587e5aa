package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"sync"
	"time"

	"sluice/internal/config"
)

// EventReader splits a stream of server-sent events.
type EventReader struct {
	r     *bufio.Reader
	limit config.Size

	// LastID and Retry are the latest that the server has sent, for resuming.
	LastID string
	Retry  time.Duration
}

var eventBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 16<<10) }}

// NewEventReader returns an EventReader for events of up to limit bytes.
func NewEventReader(r io.Reader, limit config.Size) *EventReader {
	buffered := eventBuffers.Get().(*bufio.Reader)
	buffered.Reset(r)
	return &EventReader{r: buffered, limit: limit}
}

// Release gives the buffer back. Next must not be called afterwards.
func (e *EventReader) Release() {
	e.r.Reset(nil)
	eventBuffers.Put(e.r)
	e.r = nil
}

// Next returns the next event that has data. Bare JSON, which some servers
// label as an event stream, counts as an event.
func (e *EventReader) Next() (name string, data []byte, err error) {
	bare := false
	for {
		line, err := readLine(e.r, e.limit, len("data: "))
		if errors.Is(err, io.EOF) && bare {
			return name, data, nil
		} else if err != nil {
			return "", nil, err
		}
		line = bytes.TrimPrefix(line, byteOrderMark)
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		if bare = bare || bytes.HasPrefix(line, []byte("{")); bare {
			field, value = []byte("data"), line
		}
		switch {
		case len(line) == 0 && len(bytes.TrimSpace(data)) > 0:
			return name, data, nil
		case len(line) == 0:
			name, data = "", nil
		case string(field) == "data" && data == nil:
			data = value
		case string(field) == "data":
			if data = append(append(data, '\n'), value...); len(data) > int(e.limit) {
				return "", nil, tooLarge(e.limit, data, nil)
			}
		case string(field) == "event":
			name = string(value)
		case string(field) == "id":
			e.LastID = string(value)
		case string(field) == "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				e.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}
