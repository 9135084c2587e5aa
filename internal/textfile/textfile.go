// Package textfile reads the files that people save.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sluice/internal/visible"
)

// Open returns a file's text as UTF-8. A byte order mark selects UTF-16, and is dropped.
func Open(path string) (io.ReadCloser, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{Decode(f), f}, nil
}

// Read returns all that Open gives, unless it is over limit bytes.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close() //nolint:errcheck // it was only read
	var size int64
	if info, err := f.Stat(); err == nil {
		size = min(info.Size(), limit)
	}
	return read(f, path, size, limit)
}

// ReadFrom is Read for a stream, which an error calls name.
func ReadFrom(r io.Reader, name string, limit int64) ([]byte, error) { return read(r, name, 0, limit) }

// read makes room for size bytes at once, so that a large file is not copied as it grows.
func read(r io.Reader, name string, size, limit int64) ([]byte, error) {
	text := bytes.NewBuffer(make([]byte, 0, size+2*bytes.MinRead))
	n, err := text.ReadFrom(io.LimitReader(Decode(r), limit+1))
	if n > limit {
		return nil, fmt.Errorf("%s is over the limit of %s", name, visible.Size(limit))
	}
	return text.Bytes(), err
}

// Decode returns r as UTF-8, obeying and dropping a byte order mark.
func Decode(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }
