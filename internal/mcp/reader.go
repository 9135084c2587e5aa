package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"

	"sluice/internal/config"
	"sluice/internal/rawjson"
)

// TooLarge reports a message over the limit. The reader has skipped it, and can go on.
type TooLarge struct {
	Limit config.Size
	// Message has the id and method, if they could be found.
	Message Message
}

func (e *TooLarge) Error() string {
	return fmt.Sprintf("the message is over the limit of %s; raise limits.message in sluice.yaml if that is meant", e.Limit)
}

// keptEnds is how much of each end of an oversized message is searched for its id.
const keptEnds = 512

// Some SDKs write the id after the payload.
var trailingID = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`,\s*"id"\s*:\s*(-?\d+|"[^"\\]*")\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$`)
})

func tooLarge(limit config.Size, head, tail []byte) *TooLarge {
	m := Salvage(bytes.Clone(head[:min(len(head), keptEnds)]))
	if found := trailingID().FindSubmatch(tail); m.ID == nil && found != nil && rawjson.Check(found[1]) == nil {
		m.ID = bytes.Clone(found[1])
	}
	return &TooLarge{limit, m}
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// readLine returns the next line without its ending, in memory of its own.
// slack is how far past the limit the line may go.
func readLine(r *bufio.Reader, limit config.Size, slack int) ([]byte, error) {
	part, err := r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		buffer := buffers.Get().(*[]byte)
		defer buffers.Put(buffer)
		line, over := append((*buffer)[:0], part...), false
		for errors.Is(err, bufio.ErrBufferFull) {
			if over = over || len(line) > int(limit)+slack+len("\r"); over {
				line = append(line[:keptEnds], line[len(line)-keptEnds:]...)
			}
			part, err = r.ReadSlice('\n')
			if len(line)+len(part) > cap(line) {
				line = slices.Grow(line, min(len(line), int(limit)-len(line)/2)+len(part))
			}
			line = append(line, part...)
		}
		*buffer, part = line, line
		if over && err == nil {
			return nil, tooLarge(limit, part[slackOf(part, slack):], part[len(part)-keptEnds:])
		} else if over {
			return nil, err
		}
	}
	if err != nil && (len(part) == 0 || !errors.Is(err, io.EOF)) {
		return nil, err
	}
	part = bytes.TrimSuffix(bytes.TrimSuffix(part, []byte("\n")), []byte("\r"))
	if len(part) > int(limit)+slack {
		return nil, tooLarge(limit, part[slackOf(part, slack):], part[max(0, len(part)-keptEnds):])
	}
	return bytes.Clone(part), nil
}

// slackOf is how much of a line comes before its JSON.
func slackOf(line []byte, slack int) int {
	return max(0, bytes.IndexByte(line[:min(len(line), slack+1)], '{'))
}

var byteOrderMark = []byte("\uFEFF")

// LineReader splits a stream into messages, one a line.
type LineReader struct {
	r     *bufio.Reader
	limit config.Size
}

// NewLineReader returns a LineReader for messages of up to limit bytes.
func NewLineReader(r io.Reader, limit config.Size) *LineReader {
	return &LineReader{bufio.NewReaderSize(r, 64<<10), limit}
}

// Next returns the next line that is not blank. After a *TooLarge error it can be called again.
func (l *LineReader) Next() ([]byte, error) {
	for {
		line, err := readLine(l.r, l.limit, 0)
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark)); err != nil || len(line) > 0 {
			return line, err
		}
	}
}
